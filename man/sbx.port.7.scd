sbx.port(7)

# NAME

sbx.port - reaching a server that runs in a sandbox

# DESCRIPTION

To reach a server in a sandbox for a while, *forward* a local port to it. curl tries again here until
the server has started:

```
box=$(sbxctl create)
sbxctl exec --detach --timeout infinity "$box" -- python3 -m http.server 3000
sbxctl forward "$box" 8080:3000 &
curl --retry 8 --retry-all-errors http://localhost:8080/
```

To have a port of the host lead into a sandbox for as long as that exists, *publish* it:

```
sbxctl create --publish 8081:3000 --on-idle pause
```

sbx carries TCP connections from the host to a port on a guest's loopback. They travel over the
channel between the host and the guest that also carries commands. So the sandbox needs no network
device, and gains no way to reach anything else. Any protocol over TCP works, HTTP and WebSockets
among them. UDP is not carried.

The server in the guest must listen on 127.0.0.1, on ::1, or on all addresses. sbx tries 127.0.0.1
first. To the server, every connection comes from the loopback, so a server that trusts local
connections also trusts everybody who can reach its port on the host.

What a server in a sandbox sends is as hostile as the sandbox's code. A browser sends the cookies of
localhost to every port of localhost, and so to that server too. *sbx-preview*(8) gives each port
an origin of its own, and a token.

# FORWARDING

*sbxctl forward* _NAME_ [[_ADDRESS_:]_LOCAL_:]_PORT_ listens on the local port, prints its address, and
leads each connection to _PORT_ in the sandbox. _LOCAL_ is the same as _PORT_ by default, and 0 takes any
free port. _ADDRESS_ is 127.0.0.1 by default, which also listens on ::1 where that is possible. Write
an IPv6 address in brackets. Every user of the host can connect to the local port.

It runs until it is interrupted, and then exits with 0. It goes on while the sandbox is paused, and
fails once the sandbox has ended. It never leads into a later sandbox that has the same name.

If a connection cannot be made, sbxctl resets it, says why on standard error, and goes on.

# PUBLISHING

*--publish* [_ADDRESS_:]_HOST_:_GUEST_, *Publish=* in a job file, or *publish* in the API has systemd
listen on the port _HOST_ for as long as the sandbox exists. _ADDRESS_ is 127.0.0.1 by default.
0.0.0.0 is every IPv4 address of the host, and [::] every IPv6 address. Nothing checks who connects:
a published port is open to everybody who can reach that address. A sandbox can publish 16 ports,
and *sbxctl status* shows them.

If the port is in use, the start is refused with the reason *port_in_use*.

The listener stays while the sandbox is paused, and through a rollback. It closes a moment after
the sandbox has ended, however it ended. It never leads into a later sandbox that has the same name.
Clones do not inherit it, whether they come from a fork or from a snapshot.

## Who may publish what

Root may publish any port. *MaxPublish=* in *sbx.conf*(5) bounds all other users, and the API. By
default it allows 127.0.0.1 and ::1, with the ports from 1024 up except for 8477 to 8479, which are
kept for sbx's own listeners. The following keeps the default ports on 127.0.0.1, and also lets users
take a range of ports on all IPv4 addresses:

```
[Host]
MaxPublish=1024-8476 8480-65535 0.0.0.0:9000-9099
```

A key of the API may publish nothing, unless it was made with *--max-publish*, which has the same
syntax. Tasks cannot publish ports.

## After a reboot

A reboot closes every listener. *sbx-sleep*(8) then reopens the ports of each sleeping sandbox that
a connection may wake; see *sbx.sleep*(7). The ports of any other paused sandbox are published again
when it is resumed.

If a port has been taken meanwhile, or its address is not up yet, it stays closed and the journal has
a warning. Each later start of sbx-sleep and each resume tries again. If *MaxPublish=* no longer
allows a port, it stays closed, and a resume drops it for good.

## Units

Each published port has the units *sbx-port@*_INSTANCE_*.socket* and *sbx-port@*_INSTANCE_*.service*, where
_INSTANCE_ begins with the sandbox's name. The service runs the relay, *sbx-port*, as the user of that
name. A supervisor lets that user open its published ports and do nothing else, and it can start
no sandbox or task of its own. The relay logs why it refused a connection, with the sandbox's
*SBX_JOB=*. If it is killed, its open connections are reset and new ones wait for its restart.

A drop-in for the template applies to every port. This one, in
/etc/systemd/system/sbx-port@.socket.d/, admits only one network:

```
[Socket]
IPAddressDeny=any
IPAddressAllow=localhost 192.0.2.0/24
```

# THROUGH THE API

The SDKs have *connect*, which gives one connection, and *forward*, which listens on a local port of
the caller's own machine. In Python, where *box* is a sandbox with a server on port 3000:

```
import httpx

with box.forward(3000) as local:
    print(httpx.get(f"http://127.0.0.1:{local.port}/").text)
```

Both use GET /v1/sandboxes/_ID_/ports/_PORT_/stream, which is a WebSocket with the key in its
*Authorization* header. A reverse proxy in front of the API must pass WebSockets. The port is opened
before the handshake is answered, so a refusal is an ordinary error of the API.

Binary messages hold the bytes, and their boundaries mean nothing. An empty binary message ends its
direction. Once both have ended, the API closes with the code 1000. It closes with 1011 for a reset,
with 1002 for text or another breach of the protocol, and with 1008 within 20 seconds after the key
has been revoked. If a caller closes with any code but 1000, or just hangs up, the server in the guest
sees a reset. The API sends a pong every 20 seconds, so that proxies keep a silent connection open.

A key can have 192 such connections at a time, which leaves it 64 for other requests.

# CONNECTIONS

Each direction of a connection ends by itself, so *shutdown*(2) works as it does on any network.
A reset stays a reset. A connection that is cut short for any other reason is reset too, so
neither side can take part of a stream for all of it.

*Nothing listens*
	The connection is refused with the reason *port_closed*.

*Activity*
	A new connection restarts the sandbox's idle time, and so does each byte in either direction.
	A listener that nobody connects to does not, and neither does an open connection that is silent.
	A server that runs as an execution keeps the sandbox awake by itself; see *sbx.sleep*(7).

*A snapshot or a fork*
	Open connections stand still while the sandbox is saved, and then go on with no byte lost. In
	a clone, the server sees them reset. Its listening sockets work as before.

*A pause*
	Open connections are reset. A new connection wakes a sandbox that has paused itself, and is then
	served. It is refused if the sandbox was paused by hand.

*An old sandbox*
	A sandbox that version 0.1.0 has started or saved refuses with the reason *old_agent*.

# LIMITS

A sandbox has up to 256 connections to its ports at a time, and *sbxctl status --json* counts them in
*port_connections*. They are apart from the limit on commands, and a stalled connection holds up
nothing else. A listener that has all 256 leaves further connections waiting. If several share them, a
further connection is refused with the reason *no_resources*.

If the server's own backlog is full, a connection waits for about 30 seconds, and then fails with
*port_closed*.

# SEE ALSO

*sbxctl*(1), *sbx.conf*(5), *sbx.job*(5), *sbx*(7), *sbx.network*(7), *sbx.sleep*(7), *sbx-api*(8),
*sbx-preview*(8)
