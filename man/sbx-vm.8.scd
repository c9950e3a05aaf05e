sbx-vm(8)

# NAME

sbx-vm - the supervisor of one sandbox

# SYNOPSIS

*/usr/libexec/sbx/sbx-vm* _NAME_

# DESCRIPTION

sbx-vm is the main process of *sbx@.service*(8). It starts the VMM in its jail, relays between the
guest and its clients, and enforces the deadlines. It writes the sandbox's output and ending to the
journal and to the run's record, *sbx.run*(5). It is not meant to be run by hand. To see it and the
processes that it has started:

```
systemctl status sbx@report
```

Clients connect to /run/sbx/jobs/_NAME_.job/control, which serves root and the sandbox's owner. The
relay of a published port may connect too, but can only open that port; see *sbx.port*(7).

sbx-vm is root only until it has started the VMM. Before it reads a byte from the guest or a client,
it moves to a private root folder, changes to a uid of its own, drops all capabilities and installs
a seccomp filter. It does not start unless the unit has a network namespace of its own, which hides
the host's abstract Unix sockets.

# THE PRIVATE ROOT

Of the host's file system, sbx-vm and its children see only these, all read-only:

/usr/libexec/sbx/sbx-front, /usr/libexec/sbx/sbx-salvage
	The versions that were installed when the sandbox started. An upgrade of sbx does not
	change them for a running sandbox.

/usr/lib/x86_64-linux-gnu/, or /usr/lib/aarch64-linux-gnu/
	The shared libraries, which those two programs need.

/run/sbx/broker/jobs/, /run/systemd/journal/, /run/systemd/notify
	The sockets of the broker, *sbx-sleep*(8), the journal and systemd. Each of these can be
	restarted while a sandbox runs.

/run/sbx/jobs/_NAME_.job/
	The sandbox's own description.

sbx-vm also holds the sandbox's disks, saved memory, record, cgroup and folder for saves open. To see the root of
a running supervisor:

```
findmnt --task "$(systemctl show --value -p MainPID sbx@report)"
```

# CHILD PROCESSES

*The VMM*
	Runs under a second uid that no other sandbox has, with no capabilities and a seccomp
	filter. It has its own PID, mount, IPC, UTS and cgroup namespaces, and needs no user
	namespace. Its root folder holds no data of the host or of another sandbox.
	Without a network, it has an empty network namespace.
	With one, it shares the unit's namespace, where it can use its TAP device but cannot open a
	network socket.

	The VMM is in the cgroup *vmm*, below the unit's. It is the OOM killer's first choice, so
	that the supervisor survives to report what happened.

	If *VCPUs=* is not a whole number, that cgroup has a CPU quota of its own, and sbx-vm and its
	other children are in the cgroup *supervisor*.

*The results receiver*
	A second sbx-vm process, which writes a job file's *Results=*. It is confined to that
	folder, and has only the file rights of the folder's owner.

*sbx-proxy*(8)
	Started if the sandbox has a network. sbx-vm counts and logs what the proxy and the firewall
	refuse, and writes the hints that *sbx.network*(7) describes.

*sbx-front*
	Started at the guest's first connection to proxy.internal if the sandbox has grants, and
	again if it has died. sbx-vm relays the guest's connections to it without parsing them.
	Before each command, sbx-vm also asks *sbx-broker*(8) for a token, and waits up to a minute
	for it.

*The opener*
	Opens the VMM's *maps*, *pagemap* and *mem* in /proc for sbx-vm, which reads the guest's
	changed pages through them. It has the VMM's uid and CAP_SYS_PTRACE, reads no data, and
	exits before sbx-vm reads anything from the guest. sbx-vm can write to the VMM's memory only
	while Firecracker restores a save, before the guest runs.

*The writer of a save*
	A short-lived child that writes the guest's memory and disks, with the supervisor's uid, root
	and filter.

*The trimmer of a disk*
	A short-lived child that counts the blocks of the guest's deleted files, or punches them out
	of a disk's file. It has the supervisor's uid, root and filter.

*The early writer*
	A short-lived child on XFS and Btrfs. Whenever the guest's disks have grown by 32M, it has the
	kernel write them to the host's disk, so that a save need not wait for that. A sandbox that
	ends with its one command has none. It has the supervisor's uid, root and filter.

*sbx-writeback*
	Started when the unit first reaches its *MemoryHigh=*. Each time that happens, it has the
	kernel write the dirty pages of the disks and of a save to the host's disk. It has the
	supervisor's uid, root and filter.

# ENDING THE VM

sbx-vm ends a VM by killing its cgroup. Apart from the deadlines of *sbx.job*(5), it does so when:

- the guest does not boot or answer in time; see *BootTimeout=* and *AgentTimeout=* in
  *sbx.conf*(5);
- the guest halts, breaks the protocol, or leaves 40M of the supervisor's messages unread;
- the proxy has died;
- a command is still running 10 seconds after its timeout or cancellation;
- the caller that asked for the sandbox has not connected 30 seconds after the boot;
- that caller disconnects before the sandbox is ready or, for *sbxctl run*, before the command has
  started.

sbx-vm then keeps running while results are salvaged, for up to 10 minutes.

# SIGNALS

*SIGTERM*, *SIGINT*
	End the sandbox as vanished. The reason is stopped, or paused if a pause has already stored
	the sandbox.

# EXIT STATUS

See *SUCCESS AND FAILURE* in *sbx@.service*(8).

# SEE ALSO

*sbx*(7), *sbx@.service*(8), *sbx-disk*(8), *sbx-proxy*(8), *sbx-salvage*(8), *sbx-broker*(8)
