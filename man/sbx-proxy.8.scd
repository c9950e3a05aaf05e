sbx-proxy(8)

# NAME

sbx-proxy - a sandbox's name server, and its relay to listed names

# SYNOPSIS

*/usr/libexec/sbx/sbx-proxy* _NAME_

# DESCRIPTION

sbx-proxy answers a guest's DNS queries, and checks the TLS and HTTP connections that the guest
makes to the names in its *Allow=*. *sbx.network*(7) has the rules and the limits. *sbx-vm*(8)
starts it for each sandbox that has a network, and it is not meant to be run by hand. It reports
each refusal to sbx-vm, which logs it:

```
journalctl SBX_JOB=report SBX_EVENT=network_refused
```

sbx-proxy is two processes in the sandbox's unit:

*The proxy*
	Runs in the sandbox's network namespace, and listens on 192.0.0.53. It has a private root
	folder, and cannot open a file, make a Unix socket or change a firewall rule. The sandbox's
	firewall lets it connect only to public addresses, and only on the ports that *Allow=* lists
	for names. On an update, *sbx-net*(8) has it read the lists again.

*The resolver*
	Runs in the host's network namespace, and looks up the allowed names for the proxy. It
	looks in /etc/hosts, and then asks the name servers of /etc/resolv.conf. A change to either
	file takes effect at once. Only the name and the record type are sent to a name server.
	It reads the sandbox's lists for each lookup, so an update does not depend on the proxy.

	The resolver can read the files that every user can, but cannot write a file, run a program
	or make a Unix socket. So it does not use nscd, or the modules of /etc/nsswitch.conf, and it
	reaches systemd-resolved through /etc/resolv.conf. Each lookup runs in a child, which gives
	up opening files before it asks a name server.

sbx-proxy is root only to make the proxy's root folder and to move the resolver into the host's
namespace. Before either process reads a byte from the guest, it changes to the supervisor's uid,
drops all capabilities and installs a seccomp filter.

A stream that the proxy cannot pass on to its end is reset on both sides, also when the sandbox ends
in the middle of it. So neither the server nor the guest takes a part of it for the whole.

If the proxy is killed, or finds that the resolver has died, the sandbox ends as vanished, with the
reason vm_died.

# EXIT STATUS

0 when sbx-vm has gone, 125 on failure.

# SEE ALSO

*sbx.network*(7), *sbx-net*(8), *sbx-vm*(8)
