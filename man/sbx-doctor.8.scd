sbx-doctor(8)

# NAME

sbx-doctor - say whether a host is fit for hostile code

# SYNOPSIS

*sbxctl doctor* [*--json*]

# DESCRIPTION

Run this after installing sbx, and after changing the host:

```
sudo sbxctl doctor
```

It prints a line for each check, with the result, the check's name, what was found and, if something
is wrong, how to fix it. It changes no setting. It boots one sandbox, with a network that reaches
nothing, and inspects each layer of protection while that sandbox runs.

A check has one of these results:

*ok*
	Nothing is wrong.

*warning*
	There is a risk for the admin to weigh, a feature will not work, or sbx is slower than it
	could be.

*failed*
	The host is not fit: jobs would not start, a protection is missing, or the configuration has
	a mistake.

*skipped*
	The check could not be made.

With *--json* it prints one object, with the boolean *fit* and the array *checks*. Each check has
*check*, *result*, *message* and *fix*, which may be null.

# CHECKS

## The host

*systemd*, *cgroups*
	systemd is PID 1, and cgroup v2 has the cpu, memory and pids controllers.

*configuration*, *job-files*, *sources*
	*sbx.conf*(5), each *sbx.job*(5) and each *sbx.source*(5) are valid. *configuration* fails
	for a bad value of any key, even one such as *TaskLease=* that stops no sandbox from
	starting. *job-files* includes each *OnCalendar=* expression.

*modules*, *landlock*
	The kernel has KVM, the modules that a network needs, and Landlock, which confines the
	processes of data sources.

*kvm*, *vmm*
	The CPU is not emulated. The VMM is Firecracker 1.15 or later, but not 1.16.0, or QEMU 7.2
	or later. No sandbox starts on another release. *vmm* warns if *VMM=auto* has passed over
	Firecracker for that reason. It also warns of Firecracker 1.15.0, which lacks security fixes
	that the changelog lists for 1.15.1. This check knows the releases up to 1.16.1.

*nested*, *pmu*
	KVM offers neither nested virtualization nor performance counters. sbx hides both from every
	guest that it boots. But a snapshot that was imported, or saved by a release that did not hide
	them, can keep them. On AMD, KVM also gives each guest four counters whatever its CPUID says.
	To rule all of that out, put these lines in /etc/modprobe.d/kvm.conf and reboot:

	```
	options kvm_intel nested=0
	options kvm_amd nested=0
	options kvm enable_pmu=0
	```

	A saved guest that has these features may then fail to start. *sbxctl snapshot extract* still
	copies its files out.

	On arm64, *nested* checks that the kernel was not started with *kvm-arm.mode=nested*. KVM has
	none of the other switches there, so *pmu* and *nx_huge_pages* are left out.

*favordynmods*
	/sys/fs/cgroup is mounted with this option. Without it, Linux 6.0 and later can make a process
	that moves to another cgroup wait for an RCU grace period, and each start has such moves. With
	it, every fork and exit on the host costs a little more.

*nx_huge_pages*
	If the CPU has the flaw iTLB multihit, KVM guards against it. If it does not, and the kernel
	is between Linux 6.0 and 6.11, the module kvm has *nx_huge_pages=never*. That spares each start
	a kernel thread and its move to the VM's cgroup. Firecracker's docs/prod-host-setup.md
	explains this and *favordynmods*, under "Linux 6.1 boot time regressions".

*smt*, *ksm*, *swap*, *cpu*
	No core runs two threads, the kernel merges no pages, there is no swap, and the kernel
	reports no vulnerability of the CPU.

*console*
	The kernel does not log everything to a serial console.

*mount*, *mount-count*, *space*
	/var/lib/sbx is writable, is on a local disk, and has room. The host has at most 500 mounts.

*reflinks*
	The file system of /var/lib/sbx can share blocks between files, as XFS and Btrfs can. On
	others, such as ext4, each clone, resume and save copies all that the guest has on its disks.

*ownership*
	Only root can change sbx's programs, the VMM's, the configuration, the images and the
	folders above them.

*forwarding*, *firewalls*
	These report whether the host is a router, and whether another firewall drops forwarded
	packets by default. Docker's rules are not reported, because sbx adds its own exceptions to
	them.

*leftovers*
	No disk, device or process is left over from a job that has ended.

*drafts*
	No killed process has left a draft of a snapshot, the saved state of a fork or of an
	unfinished pause, an image build, or a folder for a transfer of the API or the worker.

## The sandbox

*images*
	Each image is intact, and the default image exists.

*network*, *boot*, *workload*
	A network was set up, a guest booted, and a command ran in the guest as a user other than
	root.

*guest-cpu*
	The guest's /proc/cpuinfo has no flag for nested virtualization or for performance counters.
	The check warns if the guest's kernel has found counters all the same; see *pmu*.

*vmm-rights*, *supervisor*, *proxy*
	Each of these processes has one of its job's uids, no capabilities, no way to gain
	privileges, and a seccomp filter.

*supervisor-root*, *proxy-root*
	The process has an empty root folder, and mount and network namespaces that are not the
	host's. No folder that it holds open leads to the host's files.

*vmm-namespaces*
	The VMM does not share its root folder, or its PID, mount, network or IPC namespace, with
	the host.

*vmm-seccomp*
	The seccomp filters of each of the VMM's threads are read back from the kernel, and the
	system calls that they allow, with any arguments, are counted. The check fails if execve,
	ptrace, setuid or bpf is allowed. Firecracker's filter lists the calls that it allows, so
	its count is small. QEMU's lists the calls that it refuses.

*limits*
	The sandbox's cgroup limits memory, swap, CPU and tasks, and the VMM cannot grow a file.

# NOT CHECKED

sbx-doctor does not check whether the kernel, the microcode and the images are up to date, or
whether the memory has ECC and resists Rowhammer.

# PRIVILEGES

sbx-doctor must be started as root, but its checks run in a child with uid 65534. The child keeps
CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE and CAP_NET_ADMIN, so that it can inspect files, processes and
the firewall. It drops CAP_NET_ADMIN before the guest is booted. A seccomp filter refuses it ptrace
and related calls.

The root process only opens /dev/kvm, makes two files with no name for the trial of reflinks, has
*sbx-launch*(8) start and stop the sandbox, connects to the sandbox's supervisor, and copies the
seccomp filters of the VMM's threads. The sandbox's name begins with "doctor-". It belongs to root, so *MaxSandboxesPerUser=*
does not apply to it.

# EXIT STATUS

0 if the host is fit, 1 if it is not, and 125 if the checks could not be made.

# SEE ALSO

*sbx*(7), *sbx.conf*(5), *sbx.network*(7)
