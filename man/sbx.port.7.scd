sbx.port(7)

# NAME

sbx.port - reaching a server that runs in a sandbox

# SYNOPSIS

```
box=$(sbxctl create)
sbxctl exec --detach "$box" -- python3 -m http.server 3000
sbxctl forward "$box" 8080:3000 &
curl http://localhost:8080/
```

# DESCRIPTION

sbx carries TCP connections from the host to a port on a guest's loopback. They travel over the
link that also carries commands. So the sandbox needs no network device, and gains no way to reach
anything else. Any protocol over TCP works, HTTP and WebSockets among them. UDP is not carried.

The server in the guest must listen on 127.0.0.1, on ::1, or on all addresses. sbx tries 127.0.0.1
first. To the server, every connection comes from the loopback, so a server that trusts local
connections also trusts everybody who can reach its port on the host.

What a server in a sandbox sends is as hostile as the sandbox's code. A browser sends the cookies of
localhost to every port of localhost, and so to that server too.

# FORWARDING

*sbxctl forward* _NAME_ [[_ADDRESS_:]_LOCAL_:]_PORT_ listens on the local port, prints its address, and
leads each connection to _PORT_ in the sandbox. _LOCAL_ is the same as _PORT_ by default, and 0 takes any
free port. _ADDRESS_ is 127.0.0.1 by default, which also listens on ::1 where that is possible. Write
an IPv6 address in brackets. Every user of the host can connect to the local port.

It runs until it is interrupted, and then exits with 0. It goes on while the sandbox is paused, and
fails once the sandbox has ended. It never leads into a later sandbox that has the same name.

If a connection cannot be made, sbxctl resets it, says why on standard error, and goes on.

# CONNECTIONS

Each direction of a connection ends by itself, so *shutdown*(2) works as it does on any network.
A reset stays a reset. A connection that is cut short for any other reason is reset too, so
neither side can take part of a stream for all of it.

*Nothing listens*
	The connection is refused with the reason *port_closed*.

*Activity*
	A new connection restarts the sandbox's idle time, and so does each byte in either direction.
	A listener that nobody connects to does not, and neither does an open connection that is silent.

*A snapshot or a fork*
	Open connections stand still while the sandbox is saved, and then go on with no byte lost. In
	a clone, the server sees them reset. Its listening sockets work as before.

*A pause*
	Open connections are reset. A new connection wakes a sandbox that has paused itself, and is then
	served. It is refused if the sandbox was paused by hand.

*An old sandbox*
	A sandbox that release 0.1.0 has started or saved refuses with the reason *old_agent*.

# LIMITS

A sandbox has up to 256 connections to its ports at a time, and *sbxctl status --json* counts them in
*port_connections*. They are apart from the limit on commands, and a stalled connection holds up
nothing else. A listener that has all 256 leaves further connections waiting. If several share them, a
further connection is refused with the reason *no_resources*.

If the server's own backlog is full, a connection waits for about 30 seconds, and then fails with
*port_closed*.

# SEE ALSO

*sbxctl*(1), *sbx*(7), *sbx.network*(7)
