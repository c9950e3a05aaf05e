sbx.network(7)

# NAME

sbx.network - what a sandbox can reach, and how that is enforced

# DESCRIPTION

A sandbox has no network device unless you ask for one, with the options of *sbxctl*(1) or the keys
of *sbx.job*(5). This installs a package, and can reach nothing but PyPI:

```
sbxctl run --allow @pypi -- pip install polars
```

|[ *Asked for*
:< *Reaches*
|  nothing, or --network none
:  nothing; the guest has only its loopback
|  --network public
:  the internet, through NAT
|  --allow LIST
:  only what is listed; status shows this as listed

*public* protects the host and its local network. *It does not stop data from leaving*: the guest
can send what it has read to anybody. A list does stop that, provided that the listed sites accept
no uploads from strangers.

*--deny* takes destinations away from either; see *DENY LISTS*. *sbxctl update* changes both lists
while the sandbox runs; see *UPDATES*.

The guest has the interface eth0, an IPv4 address from *AddressPool=*, and the name server
192.0.0.53. It can send TCP, UDP and pings. Nothing can connect to it over this network. To reach a
server in a sandbox, see *sbx.port*(7).

IPv6 packets, and packets with a forged source, are dropped silently. Anything else that is refused
fails at once, with a TCP reset, an ICMP error, or a DNS answer that the name does not exist. All of
this is enforced on the host, so root in the guest cannot get around it.

# ADDRESSES

These are *closed*, whatever anybody allows:

- the host, on any of its addresses, and the guest's gateway;
- other sandboxes, and all of *AddressPool=*;
- 0.0.0.0/8, 127.0.0.0/8, 192.0.0.0/24 and 224.0.0.0/3, which has multicast and broadcast;
- what the admin lists in *Block=*.

These are *private*, and closed unless the admin opens them:

- 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 and 100.64.0.0/10;
- 169.254.0.0/16 and 168.63.129.16, where clouds have their metadata;
- 192.88.99.0/24 and 198.18.0.0/15.

All other addresses are *public*, including the three ranges that are reserved for documentation.
sbx cannot recognise a LAN that uses public addresses. Nor does it know the public address of a host
behind 1:1 NAT, as in most clouds. Put such addresses in *Block=*.

## Opening a private range

An entry of *Allow=* opens private addresses only if it lies wholly within a private range. A wider
entry, such as 0.0.0.0/0, opens none of them. The admin can open a private range in three ways:

- For one sandbox: put the entry in a job file, or pass it to *--allow* as root.
- For any caller who asks: put the entry in *MaxAllow=*, or in the default *Allow=*, in
  *sbx.conf*(5).
- For every sandbox: put it in *Unblock=*, which makes the range count as public.

Any other request for a private range is refused as not_allowed.

To reach a private host by name, list both its name and its address. The address is not needed if it
is in *Unblock=*. Listing the address opens it for every site that shares it.

# LISTS

Entries are separated by spaces or commas. Case does not matter.

_NAME_
	That host, such as pypi.org. Write other alphabets in their xn-- form.

\*._NAME_
	Every name below _NAME_, at any depth, but not _NAME_ itself.

_ADDRESS_, _ADDRESS_/_PREFIX_
	An IPv4 address or range. Traffic to it is routed without being inspected. Listing an
	address does not make any name resolve.

Each of these may end in :_PORT_ or :_FIRST_-_LAST_. Without a port, every port is open, and a
listed address can also be pinged.

These presets stand for several entries, each on port 443:

*@cargo*
	crates.io, index.crates.io, static.crates.io

*@debian*
	deb.debian.org, security.debian.org; on port 80 too

*@github*
	github.com, api.github.com, codeload.github.com, \*.githubusercontent.com

*@go*
	proxy.golang.org, sum.golang.org

*@npm*
	registry.npmjs.org, registry.yarnpkg.com

*@pypi*
	pypi.org, files.pythonhosted.org

*@public* stands for everything that *--network public* reaches. Use it in a list that also opens a
private range.

*@none* stands for no entry. With *--allow @none*, a sandbox has a device that reaches nothing until
an update opens something.

# NAMES

The guest's name server is *sbx-proxy*(8). It uses the host's /etc/hosts and the name servers of its
/etc/resolv.conf, which may be on the host's loopback. Search domains are not used. For
a name that is not allowed, it answers that the name does not exist, without asking any other
server.

Closed and private addresses are left out of an answer. If no address is left, the answer is that
the name does not exist. Answers have no IPv6 addresses. Other types of record, and reverse lookups
of public addresses, are answered only with *public* or *@public*.

When a listed name resolves to an address, the guest can make TCP connections to that address, but
only for that name. Programs need no proxy setting. sbx-proxy checks the start of each connection
before it passes anything on:

*TLS*
	The ClientHello must have exactly one server name. That name must be listed for the port,
	and must have resolved to the address. Nothing is decrypted.

*HTTP/1*
	The Host header of every request is checked in the same way. CONNECT, chunk extensions,
	trailers, and anything that two servers might read differently are refused. After a request
	with a body, the connection takes no further request. The first request of a connection may
	upgrade it to a WebSocket, and any other Upgrade header is removed.

*Other protocols*
	These need an entry that names the port, such as git.example.org:22, and are never allowed
	on port 80 or 443. They carry no site name, so they reach whatever listens at that address
	and port. A connection that begins like TLS or HTTP is still checked as such, unless the
	server spoke first. If a client's first message is text, it is passed on only once it has a
	complete line, and the connection is reset if it ends before that.

For UDP, QUIC, TLS with no server name, or HTTP/2 without TLS, list the address instead of the name.

## What a list cannot stop

- An allowed site gets whatever the guest sends it. Anybody can push to GitHub, or publish to npm.
- Only the first ClientHello is read. Some servers choose the site by a later name, such as the Host
  header inside TLS (domain fronting) or an Encrypted Client Hello. Through such a server, the guest
  can reach the other sites that it serves.
- With \*._NAME_, the guest can make up names, and these are sent to the name servers of _NAME_.

# DENY LISTS

*--deny* and *Deny=* take a list of the same form as *Allow=*. *A denial always wins*, however
exactly the destination is allowed. A deny list gives no network by itself, and anybody may set one.
It gives no right to ask for more, either. It cannot be a default; the admin has *Block=*.

```
sbxctl run --network public --deny 203.0.113.0/24 \\
    --workspace . -- python3 crawl.py
sbxctl run --allow '*.example.org' --deny admin.example.org \\
    --workspace . -- python3 sync.py
```

A denied *range* is closed, also to an allowed name that resolves into it. Without a port, its
addresses are left out of DNS answers too.

A denied *name* does not resolve, and is refused as the site of a TLS or HTTP connection, even at an
address that an allowed name has resolved to. With a port, the name still resolves, and only that
port is refused.

Traffic to an allowed address is routed without being inspected, so sbx cannot tell which name it is
for. Therefore, *once any name is denied, public and @public reach the internet by name alone*,
under the rules in *NAMES*. UDP, pings and addresses that were not looked up are then refused, and a
protocol other than TLS and HTTP needs an entry with its port. A range that you list yourself is
still routed, with every site in it.

A server may answer to other names than the one that is denied. To close a server for certain, deny
its addresses.

## Lists in which an allowed entry wins

Some interfaces, such as *IPAddressAllow=* and *IPAddressDeny=* of systemd, reach everything that is
not denied, and let an allowed entry win over a denied range. Two such lists translate as follows:

- If they deny 0.0.0.0/0, pass the allowed entries as *Allow=*, or @none if there is none. Leave
  *Deny=* empty.
- Otherwise, use *Network=public*. Pass as *Deny=* what is left of the denied ranges once the allowed
  ranges are taken out.

# UPDATES

This installs a package, closes the network, and then runs code that can send nothing out:

```
box=$(sbxctl create --allow @pypi --workspace .)
sbxctl exec "$box" -- pip install polars
sbxctl update --network none "$box"
sbxctl exec "$box" -- python3 untrusted.py
```

*--allow* or *--network* replaces what is allowed, and *--deny* replaces the deny list. The one that
is left out stays. *--deny @none* empties the deny list. *--network none* leaves the guest a device
that reaches nothing, which status shows as listed. A sandbox that was started with no device cannot
gain one.

An update needs the rights that the sandbox's owner would need to start it with the new list, even
if root asks for it. Closing the network, or only adding denials, needs no right. A change to *Block=*
or *Unblock=* since the sandbox started does not reach its own filter.

When the update returns, what it took away is closed:

- Open connections to it carry nothing more, whether they were routed or relayed. Both ends of a TCP
  connection are sent a reset. For UDP and pings, the next packet is refused.
- Its names no longer resolve. The guest does not get the answer to a lookup that was under way.
- Every later pause, sleep, snapshot and fork has the new lists, and a rollback keeps them. A
  snapshot that was made earlier still starts new sandboxes with the lists that it was made with.

Connections that the new lists allow in the same way go on. The exception is a relayed HTTP
connection that has named several sites, which any update resets.

A sandbox that sleeps is woken first, and runs with its old lists until the update returns. One that
was paused by hand must be resumed first. So update a sandbox before you pause it.

An update that is refused changes nothing. If one fails half way, the sandbox is left able to reach
nothing, and the update fails as no_network. Repeat it then: the new lists are already the ones that
a resume or a clone would get. If even closing the network fails, the sandbox is stopped.

The journal has an *updated* record for all lists that come into force. Updates that arrive together
are applied in turn, and may come into force as one.

# LIMITS

*Bandwidth*
	*NetworkBandwidth=* in each direction, which is 100 Mbit/s by default. A burst may use one
	second's worth.

*Connections*
	*MaxConnections=* at a time, which is 1024 by default. A flow of UDP or of pings counts
	until the kernel's connection tracking forgets it. At most 2000 connections may be to listed
	names.

	A guest may open *MaxConnections=* connections in a burst, and after that 100 a second.

	A guest can keep a closed connection in the kernel's table by continuing to send on it. If
	it does that with more than 15000 plus twice *MaxConnections=*, it can open no connection
	for a minute.

*Lookups*
	200 a second. They may use a twentieth of the bandwidth, on top of the cap. Beyond that
	rate, a query over UDP is dropped, and a query over TCP fails. 16 lookups run at a time, and
	each may take 20 seconds.

	A query may be 1232 bytes long. An answer has up to 15 addresses, with a TTL of 10 seconds,
	or up to 16K of other records. The name server keeps the newest 16 TCP connections.

*Resolved addresses*
	sbx-proxy remembers the newest 4096 pairs of a name and an address. An address stays open
	for an hour after its last lookup or connection, and 16384 addresses may be open at once.

*Inspected data*
	The head of an HTTP request may be 32K, and a ClientHello 16K.

*Lists*
	*Allow=* may have 8K of text, *Deny=* 6K, and each list in *sbx.conf*(5) 32K. Each may
	have 4096 entries.

# REFUSALS

*sbxctl status* shows a sandbox's address, how many bytes it has sent and received, and the last 16
destinations that it was refused. Each has a count, and one of these reasons:

*unlisted*
	The name, address or port is not in the list.

*denied*
	The name, or the address that it resolves to, is in the deny list.

*blocked*
	The address is closed or private.

*blocked_answer*
	The name resolves only to closed or private addresses.

*wrong_address*
	The guest connected to a listed name at an address that the name has not resolved to in this
	run.

*protocol*
	The traffic cannot be checked, is not TCP, UDP or ICMP, or has IP options.

*connections*
	Too many connections are open, or they were opened too fast.

*forged*
	The source address was not the sandbox's.

For each reason, at most 200 refused packets a second are counted. The journal gets a burst of 20
records and then one every 3 seconds, and it gets the same refusal at most once a minute. To find
out what a job needs to reach:

```
journalctl SBX_JOB=report SBX_EVENT=network_refused
```

If a command times out or exits with a code other than 0, it may get a *hint*. That happens if,
while it ran, its sandbox was refused a destination, tried to use a network that it does not have,
or had a packet dropped by another firewall. The hint names up to three destinations, and the option
that would help. sbxctl prints it on standard error, and it is in the execution's record,
*sbx.run*(5). sbx cannot tell which command caused a refusal, so commands that run at the same time
share their refusals.

# CLONES

A snapshot, a fork and a paused sandbox keep their *Network=*, *Allow=*, *Deny=* and
*NetworkBandwidth=*. Each start checks these against the host's current settings, and gets a new address. The list in an
imported snapshot is checked as if an ordinary user had asked for it, even if root imported it.

With *--from*, you can replace the saved list by giving *--allow* or *--network*. But the network
device cannot be added or removed. If the snapshot has no device, asking for a network is refused.
If it has one, *--network none* leaves a device that reaches nothing. The saved deny list always
stays, and *--deny* adds to it.

Open connections and resolved addresses do not survive a pause, and do not pass to a clone. If a
program has cached an address, its connections are refused until the name is looked up again.

# THE HOST

Each sandbox's filter is in the sandbox's own network namespace, so no change to the host's rules
can open it. On the host, each sandbox with a network has a device sbxvm\* and a route. While there
is such a sandbox, *sbx-net*(8) also maintains the table *inet sbx*. If the rules cannot be
installed, the start fails as no_network.

## nftables

The table is owned by sbx-net.service, so no other program can change it. It survives
*nft flush ruleset* and a restart of nftables.service.

If you save the ruleset with *nft list ruleset* while the table exists, the saved file includes it.
Remove the table from that file before you load it again.

## Forwarding

sbx never changes net.ipv4.ip_forward. If that is on, sbx leaves other traffic alone. If it is off,
sbx turns forwarding on for individual devices, and drops any packet that they would forward for
anything but a sandbox. It turns their forwarding off again when the last sandbox has ended.

## Docker

Docker drops forwarded packets that are not its own. So sbx adds two rules to DOCKER-USER, after the
admin's own rules, and puts them back if they are removed. They have the comment sbx, and accept the
traffic of the devices sbxvm\*. sbx's own filters stay in force. A port that the host publishes for
a container stays closed to sandboxes.

## Other firewalls

A packet that sbx's table accepts can still be dropped by another table, and sbx changes no rule
that is not its own. If that happens, the journal's *firewall* record and the command's hint name
the chain. Let sbx's devices through in that chain, for example:

```
iifname "sbxvm*" accept
oifname "sbxvm*" accept
```

To find such a drop, sbx has the kernel trace a few packets a second from each sandbox. These show
up in *nft monitor trace*.

sbx cannot see the rules of iptables-legacy. It does not report their drops, and does not add its
rules to a DOCKER-USER chain there.

# EXAMPLES

A job that reaches one service on the internet and one database on the LAN:

```
[Sandbox]
Workspace=/srv/sync
Exec=python3 sync.py
Allow=api.example.org:443
Allow=db.lan.example.org:5432 10.1.2.3:5432
```

Let callers reach only two package indexes, and close one address to all, in /etc/sbx/sbx.conf:

```
[Host]
MaxAllow=@pypi @npm
Block=203.0.113.7
```

# SEE ALSO

*sbx*(7), *sbx.job*(5), *sbx.conf*(5), *sbxctl*(1), *sbx-net*(8), *sbx-proxy*(8), *nft*(8)
