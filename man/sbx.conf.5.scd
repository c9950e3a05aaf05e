sbx.conf(5)

# NAME

sbx.conf - the host's settings, ceilings and defaults for sandboxes

# SYNOPSIS

/etc/sbx/sbx.conf++
/etc/sbx/sbx.conf.d/\*.conf

# DESCRIPTION

This optional file has two sections. *[Host]* sets the ceilings and the capacity of the host, and
*[Sandbox]* sets the defaults for every sandbox. The syntax is that of *sbx.job*(5). For example:

```
[Host]
MaxMemory=4G
MaxTTL=8h
MaxSandboxesPerUser=10

[Sandbox]
Timeout=10min
Environment=TZ=Europe/Berlin
```

The file is read whenever a sandbox starts, so a change needs no reload. Running sandboxes are not
affected, except as described under *The network*. To check the file, run *sbxctl doctor*; see also
*MISTAKES*.

# [HOST] KEYS

## The VMM

*VMM=*auto|firecracker|qemu
	The default, auto, uses Firecracker if *firecracker* and *jailer* are both installed.
	Otherwise it uses QEMU, which needs *qemu-system-x86_64* or *qemu-system-aarch64*. sbx looks for these
	programs in /usr/local/sbin, /usr/local/bin, /usr/sbin and /usr/bin, and never in PATH.

	sbx refuses Firecracker before 1.15, Firecracker 1.16.0, which can hang a guest's link after
	a restore, and QEMU before 7.2. It also refuses Firecracker on an arm64 host with a GICv2, such
	as a Raspberry Pi, where a restored guest would get no timer interrupts. With auto it then takes
	QEMU in place of Firecracker, and each start logs a warning that says why. Otherwise the start
	fails with *no_vmm*.

*Emulate=*_BOOLEAN_
	Makes QEMU emulate the CPU, whether or not KVM works. Emulation is slow, and is
	*no security boundary*. Each sandbox says so in its status and in the journal. Firecracker
	cannot emulate. The default is no, so a host without KVM starts nothing.

*UIDRange=*_FIRST_-_LAST_
	Each sandbox takes two numbers from this range, each as a uid and a gid. One is for its VMM,
	and the other for its supervisor and proxy. The range must lie within 65536 to 2147483647. A
	start is refused if either number belongs to an account. The default is
	1900000000-1900065535.

*RequireLimits=*_BOOLEAN_
	Whether to refuse a start where the unit's cgroup lacks the cpu, memory or pids controller,
	so that a limit would have no effect. With no, the sandbox starts with a warning. The
	default is yes, but no under *Emulate=yes*.

*BootTimeout=*_TIME_
	How long a guest may take to boot or be restored. It then has the same time again to accept
	its job. The maximum is 1h, and the default is 2min.

*AgentTimeout=*_TIME_
	Roughly how long the guest's agent may stay silent before the VM is ended as vm_died; 1s to
	1h. The same limit applies to freezing the workload before a save, to reseeding a clone, to
	running a clone's hooks, and to writing out the volumes of a sandbox that ends. The default is 30s.

## Ceilings

Each of these limits one key of *sbx.job*(5), for job files and for every caller, including root. A
request above a ceiling is refused as over_limit, and a default above a ceiling is lowered to it.
Each may be *infinity*, except *MaxSleepTTL=*, which is at most 3650d.

|[ *Key*
:[ *Limits*
:[ *Default*
|  *MaxVCPUs=*
:  VCPUs=
:  32
|  *MaxMemory=*
:  Memory=
:  infinity
|  *MaxDisk=*
:  Disk=
:  64G
|  *MaxDiskBandwidth=*
:  DiskBandwidth=
:  1G
|  *MaxDiskIOPS=*
:  DiskIOPS=
:  262144
|  *MaxNetworkBandwidth=*
:  NetworkBandwidth=
:  1G
|  *MaxTimeout=*
:  Timeout=
:  infinity
|  *MaxTTL=*
:  TTL=
:  infinity
|  *MaxSleepTTL=*
:  SleepTTL=
:  30d

*MaxTTL=* is also an absolute limit on a sandbox's lifetime, counted from before its boot. The time
for which the sandbox is paused does not count. Neither *sbxctl extend* nor a long timeout can exceed
it.

## Capacity

A start that would exceed *MaxSandboxes=*, *MaxSandboxesPerUser=* or one of the two factors below is
refused at once, with the reason capacity.

*MaxSandboxes=*_N_
	How many sandboxes may run at a time. The default is 1024. With 0, no more start.

*MaxSandboxesPerUser=*_N_
	How many sandboxes each user other than root may run at a time. The default is 256.

*MemoryOvercommit=*_FACTOR_
	The memory of all guests, with their VMMs' overhead, may add up to _FACTOR_ times the
	available memory. That is the *MemoryMax=* of microvm.slice, or the host's memory if that is
	less; see *sbx@.service*(8). _FACTOR_ is from 1 to 100, and may have a fraction. The default
	is 1. With a higher factor, guests that do use their memory can end as host_oom.

*DiskOvercommit=*_FACTOR_
	A sandbox's two disks are sparse files, which grow as it writes. The full sizes of all
	sandboxes' disks may add up to _FACTOR_ times the free space beyond *KeepFree=*. The disks
	of each single sandbox must also fit in that space. The default is 10. With 1, guests can
	never fill the host's file system.

	*infinity* turns both checks off. It also turns off the check, before a save, that the
	guest's changed memory and its files would fit.

*KeepFree=*_SIZE_
	Space to keep free on the file system of /var/lib/sbx/jails. If less than this is free, a
	start is refused as no_space. The default is 256M.

*RunsMaxUse=*_SIZE_
	The space for the records of ended runs, *sbx.run*(5); at least 1M. The default is 1G.

## The network

*sbx.network*(7) explains these. *Block=*, *Unblock=* and *MaxAllow=* are lists, and each line adds
to the lines before it.

*AddressPool=*_RANGE_
	Each sandbox with a network takes a /30 from this range, which may be from /12 to /30. A
	start is refused if the range overlaps one of the host's routes. Routes shorter than /8 are
	treated as default routes, and do not count. The default is 198.19.192.0/18, which is enough
	for 4096 sandboxes. When the range is used up, a start is refused as capacity.

*Block=*_RANGES_
	Addresses and ranges that no sandbox reaches, whatever else allows them.

*Unblock=*_RANGES_
	Private addresses and ranges that count as public, for every sandbox.

*MaxAllow=*_LIST_
	The destinations that a caller other than root may ask for, in the syntax of *Allow=*. Each
	entry that the caller asks for must lie within an entry of this list, or of the default
	*Allow=* in *[Sandbox]*. Otherwise the start is refused as not_allowed. To permit *--network
	public*, include @public. By default, callers may ask for any public destination.

*MaxPublish=*_LIST_
	The host's ports that a caller other than root may publish, each
	as [_ADDRESS_:]_PORT_[-_PORT_], or *none*. _ADDRESS_ is 127.0.0.1 by default, and \* stands for any. A
	port outside the list is refused as not_allowed. The first line replaces the default, and each
	further one adds to it. The default is 1024-8476 and 8480-65535, on 127.0.0.1 and on [::1].

*MaxConnections=*_N_
	How many connections each sandbox may have; 1 to 65536. The default is 1024.

A change to these keys never lets a running sandbox reach more, but it can restrict one. The next
time that any sandbox with a network starts or ends, the current *Block=*, *Unblock=* and
*MaxConnections=* are also applied to the new connections of running sandboxes.

## The broker

*sbx.broker*(7) explains these. Each applies to one sandbox, across all of its sources.

*TokenLifetime=*_TIME_
	How long a token is valid; 1s to 1h. The default is 10min.

*BrokerRate=*_N_
	Calls a second; at least 1, or *infinity*. A burst may use one second's worth. The default
	is 500.

*BrokerConcurrency=*_N_
	How many calls to sources may run at once, which is also how many connections to sources the
	sandbox can hold; 1 to 64. The default is 16.

*BrokerMaxRequest=*_SIZE_
	The largest request body for an HTTP source, and the limit on the size of a query's
	parameters; at least 1K. The default is 32M.

## The pool

The pool keeps sandboxes ready in advance, which are its members; see *sbx-pool.service*(8).

*Pool=*auto|_N_
	Which sandboxes are kept ready for requests that give no name. The default is *auto*, which
	keeps members like the sandboxes that were recently started more than once. A number up to 1024
	keeps that many, with the default image and size, and 0 keeps none.

*PoolIdle=*_TIME_
	With *Pool=auto*, how long a start counts as recent, and how long a member of the pool waits;
	from 1s to 1d. The default is 2min.

*PoolMaxMembers=*_N_, *PoolMaxMemory=*_SIZE_
	With *Pool=auto*, the most members, up to 1024, and the most memory for all of them with their
	VMMs. The defaults are 16, and a quarter of the memory of microvm.slice.

## Saved sandboxes and disk space

*MaxPauseDelay=*_TIME_
	How long a sandbox that is due to pause itself may run on unused while it cannot be stored;
	at least 1s. It then ends. The default is 1d. See *sbx.sleep*(7).

*MaxForks=*_N_
	How many clones may be forked from one sandbox, and how many sandboxes may start from one
	snapshot. A fork counts even if its clones fail to start. The default is infinity.

	With 0, forks are forbidden, but each snapshot can still be used once, to roll back. To
	forbid snapshots, imports, pauses, volumes and builds as well, set *MaxSnapshotsPerUser=0*.

*MaxSnapshotsPerUser=*_N_
	How many snapshots, paused sandboxes, volumes and built images each user may have together,
	including root. A fork counts as one snapshot while its clones start. The default is 256.

*MaxStoragePerUser=*_SIZE_
	How much one user, including root, may keep on this host in snapshots, paused sandboxes, forks,
	volumes, built images and tasks. *sbx.storage*(7) says what counts, and *sbxctl storage* shows it.
	The default is 256G.

*MaxStoragePerTenant=*_SIZE_
	The same for each tenant of the API. A key that was made with *--max-storage* has that limit
	instead. The default is 256G.

*TemplatesMaxUse=*_SIZE_
	The space for templates, *sbx-template@.service*(8). The default is 4G.

## The API and previews

*APIPlaintext=*_BOOLEAN_
	Whether *sbx-api*(8) and *sbx-e2b*(8) answer clients beyond the loopback without TLS. The
	default is no.

*APIMaxTransfer=*_SIZE_
	The largest file or archive that may pass through the API or *sbx-e2b*(8). The default is 1G.

*APIMaxConnections=*_N_
	How many connections the callers of the API may hold together, from 16 to 2048. The default is
	1024. Connections that have presented no key do not count; see *sbx-api*(8). A change takes
	effect when sbx-api.service is restarted. *sbx-e2b*(8) may have as many requests under way.

*E2BTemplates=*_TEMPLATE_=_IMAGE_...
	Which of the host's images a template of E2B's stands for, as in
	"E2BTemplates=desktop=browser ubuntu:22.04=dev". It also applies to the image that a template is built
	from, which is then not pulled. Each assignment adds to the list, and a later word wins. Unless they
	are listed, base and e2bdev/base are *dev*, and code-interpreter-v1 and e2bdev/code-interpreter are *data*.

*PreviewURL=*_URL_
	The scheme, domain and port at which visitors reach *sbx-preview*(8), such as
	https://preview.example. A preview's host is _PORT_-_ID_ in front of that domain. The default is
	http://localhost:8479. This key does not change where sbx-preview.socket listens.

*PreviewPlaintext=*_BOOLEAN_
	Whether previews are served beyond the loopback without TLS. The default is no.

*PreviewMaxConnections=*_N_
	How many requests to previews may be under way at a time, from 16 to 2048. The default is 1024.
	A change takes effect when sbx-preview.service is restarted.

## Tasks

*TaskStore=*_CONNECTION_
	The PostgreSQL database that holds a fleet's tasks, as a URI or in libpq's keywords, with no
	password; see *sbx.task*(7). By default a host keeps its own tasks, in SQLite.

*TaskSlots=*_N_
	How many tasks this host runs at a time; up to 1024. With 0, it accepts tasks but runs none.
	The default is the number of its CPUs.

*TaskLease=*_TIME_
	How long this host may be silent before other hosts take its tasks back; 3s to 1h. Use the
	same value on all hosts of a fleet. The default is 1min.

*TaskRetention=*_TIME_
	How long a task that finishes on this host is kept, with its output and files. The default
	is 7d.

*TaskMaxFiles=*_SIZE_
	The limit on the size of a task's input files, and separately on its result files; up to
	256M. The default is 64M.

*TaskMaxUse=*_SIZE_
	The space for one tenant's tasks in the store. The default is 10G.

# [SANDBOX] KEYS

A key in this section sets the default for job files and for *sbxctl*(1). Any key of *sbx.job*(5)
can be used, except *Deny=*, *Volume=*, *Publish=*, *Grant=*, *From=*, *Rewrite=*, *Exec=*, *Label=*,
*Workspace=*, *Results=*, *ResultsFrom=*, *ResultsDeletions=* and *OnCalendar=*. Environment
variables that are set here reach the sandboxes of every user.

# MISTAKES

A mistake is reported as bad_config, with the file and the line. A syntax error or an unknown key
refuses every start, because the key may be a misspelt ceiling. The effect of a bad value depends on
its key:

*TokenLifetime=*, and the keys that begin with Broker
	Only sandboxes with a grant are refused.

The keys that begin with Task
	Sandboxes still start. The API's routes for tasks and workers fail, and *sbx-worker*(8)
	leases no tasks.

*E2BTemplates=*, and the keys that begin with API or Preview
	Sandboxes still start with sbxctl and systemctl. All of the API's routes fail, except those
	that manage keys, and so do previews.

Any other key
	Every start is refused.

# SEE ALSO

*sbx*(7), *sbx.job*(5), *sbx.network*(7), *sbx.broker*(7), *sbx.storage*(7), *sbx.task*(7),
*sbx@.service*(8), *sbx-doctor*(8)
