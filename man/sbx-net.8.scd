sbx-net(8)

# NAME

sbx-net, sbx-net.socket, sbx-net.service - wire up the networks of sandboxes

# SYNOPSIS

sbx-net.socket++
sbx-net.service++
*/usr/libexec/sbx/sbx-net up*|*reload*|*down* _NAME_++
*/usr/libexec/sbx/sbx-net keep*|*close*

# DESCRIPTION

sbx-net sets up the devices and the firewall rules that *sbx.network*(7) describes. Units run it,
and it is not meant to be run by hand. To see what it has set up on the host:

```
ip link                    # a sandbox's name is the alias of its device
nft list table inet sbx
journalctl -u sbx-net
```

The kernel needs tun, veth, sch_tbf, and nftables with NAT.

# VERBS

*up* _NAME_
	*sbx-disk*(8) runs this in the *ExecStartPre=* of *sbx@.service*(8), for a sandbox with a
	network. For any other, or if the network exists, it does nothing. Otherwise it:

	. makes a TAP device in the unit's network namespace. For a template, this is the only step;
	. checks *AddressPool=* against the host's routes, and reserves a free /30 by making a veth
	  pair. The host's end is named sbxvm, followed by the subnet in hexadecimal;
	. installs the sandbox's filter and its bandwidth limit in the unit's namespace;
	. waits up to a minute for sbx-net.service to bring the host's end up.

	If a step fails, sbx-net logs the event *refused*, and no VM starts.

*reload* _NAME_
	The *ExecReload=* of the same unit, with which *sbx-launch*(8) puts an update in force. It
	takes the lists from the sandbox's machine.json, which only root can write, and:

	. rewrites the plan that *sbx-proxy*(8) works from, and replaces the lists in the sandbox's
	  filter in one transaction;
	. waits up to 20 seconds for the proxy to reset the connections that the lists forbid;
	. deletes the forbidden connections from the kernel's connection tracking, which cuts them
	  off whatever the proxy does, and has their ends reset.

	If a step fails, it puts an empty list in force in the same way, and succeeds. If it cannot
	do that either, it fails, and sbx-launch stops the sandbox. Running *systemctl reload* by
	hand changes nothing, except that it repeats an update that has failed.

*down* _NAME_
	sbx-disk runs this in the *ExecStopPost=* of the same unit. It deletes the veth pair at
	once. Otherwise the kernel would delete it a little later, with the namespace.

*keep*
	The main process of sbx-net.service, the network service. While any device sbxvm\* exists,
	it maintains the nftables table *inet sbx*, forwarding, the routes, and sbx's rules in
	DOCKER-USER. It repairs them when devices or rules change, and removes them all when the
	last device is gone. It also clears the host's connection tracking entries of a sandbox that
	has ended, and reports any other firewall that drops a sandbox's packets.

*close*
	The *ExecStopPost=* of sbx-net.service. It takes every device sbxvm\* down, turns forwarding
	off where sbx turned it on, and removes sbx's rules from DOCKER-USER. The table stays in
	force until this is done.

# THE NETWORK SERVICE

Each sandbox's unit starts sbx-net.socket. The service starts on demand, and exits after five
minutes with nothing to do.

Stopping the service cuts all sandboxes off from the network. They keep running, and get their
network back when the service is started again, either by hand or by a new sandbox with a network.
If the service is killed, systemd restarts it.

# PRIVILEGES

sbx-net never parses what a guest wrote.

The service runs as the user sbx-net, and refuses to run as root. It has CAP_NET_ADMIN, and
CAP_DAC_READ_SEARCH so that it can read an sbx.conf that only root may read. Its unit hides
/var/lib/sbx, /etc/sbx/jobs, /etc/sbx/sources, /etc/credstore, /etc/credstore.encrypted,
/etc/shadow, /etc/gshadow, /etc/ssh, /etc/ssl/private, /run/sbx/requests and the home folders from
it. So sbx.conf must not be a link into one of those.

The unit runs one script as root, /usr/libexec/sbx/net-upgrade, before the service starts and after
it stops. It takes over the state of version 0.1.0, whose service ran as root. If the unit of version
0.1.0 runs *close* as root, *close* runs that script to cut the sandboxes off.

*up*, *reload* and *down* start as root, but use that only to read the job's settings, to open the
devices, files and sockets that they need, and to record a refusal. Their children do the work, as the user
sbx-net with CAP_NET_ADMIN alone. If that user does not exist, a sandbox with a network is refused
as no_network; run *systemd-sysusers* to create it.

# FILES

/run/sbx/net/socket
	The service's socket, which only root can connect to.

/run/sbx/net/state/forwarding
	The devices on which sbx has turned forwarding on.

# EXIT STATUS

0 on success, 125 on failure.

# SEE ALSO

*sbx.network*(7), *sbx.conf*(5), *sbx-proxy*(8), *sbx@.service*(8)
