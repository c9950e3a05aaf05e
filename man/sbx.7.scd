sbx(7)

# NAME

sbx - run untrusted code in jailed microVMs, as systemd services

# DESCRIPTION

sbx runs untrusted code, such as what an AI agent wrote, in a *sandbox*: a small virtual machine of
its own. To build an image and run a first command, as root:

```
sbxctl image build python
sbxctl run -- python3 -c 'print(6 * 7)'
```

A sandbox sees none of the host's files, except for copies that you give it. It has no network
device unless you ask for one. It can use databases and APIs through a broker, and never holds
their credentials.

Users other than root must be in the group *sbx*. The host needs an x86-64 or arm64 CPU, systemd,
cgroup v2, Linux 5.14 or later, KVM, and a virtual machine monitor (VMM): either QEMU, or
Firecracker with its jailer. *sbxctl doctor* checks all of that.

The next section says which page to read for what. The rest of this page defines the terms, and
describes what all sandboxes have in common.

# WHERE TO READ ON

The guides in /usr/share/doc/sbx/guides each follow one piece of work from start to finish, such as
giving a coding agent a sandbox. The pages below are the reference.

## Using a sandbox

|[ *Page*
:< *Says how to*
|  *sbxctl*(1)
:  run commands and copy files
|  *sbx.job*(5)
:  run a job from systemd, or on a schedule
|  *sbx.shell*(7)
:  keep a shell's state, or send a signal
|  *sbx.eval*(7)
:  run Python as a notebook does
|  *sbx.language*(7)
:  do the same in other languages
|  *sbx.network*(7)
:  give a sandbox a network
|  *sbx.source*(5)
:  define a database or an API for sandboxes
|  *sbx.broker*(7)
:  use one from inside a sandbox
|  *sbx.port*(7)
:  reach a server that runs in a sandbox
|  *sbx-preview*(8)
:  give such a server a URL
|  *sbx.volume*(7)
:  share files between sandboxes, or keep them
|  *sbx.clone*(7)
:  pause, snapshot, fork or roll back a sandbox
|  *sbx.sleep*(7)
:  have an idle sandbox sleep instead of ending
|  *sbx.task*(7)
:  queue work for one host or several
|  *sbx.usage*(7)
:  see what a sandbox uses

## Choosing its software

|[ *Page*
:< *Says how to*
|  *sbx.build*(7)
:  build your own image from a Dockerfile
|  *sbx-image*(8)
:  build or import an image for all users
|  *sbx.recipe*(5)
:  say which packages such an image has

## From a program or an agent

|[ *Page*
:< *Says how to*
|  *sbx.mcp*(7)
:  give an agent a sandbox, over MCP
|  *sbx-api*(8)
:  use sbx over HTTP, as its SDKs do
|  *sbx.files*(7)
:  list, search, edit and watch files
|  *sbx-e2b*(8)
:  run programs that use E2B's SDKs
|  *sbx.e2b-commands*(7)
:  use their commands and files
|  *sbx.e2b-interpreter*(7)
:  use their code interpreter
|  *sbx.e2b-templates*(7)
:  use and build their templates

## Running a host

|[ *Page*
:< *Says how to*
|  *sbx-doctor*(8)
:  check that the host is fit for hostile code
|  *sbx.conf*(5)
:  set the host's limits and defaults
|  *sbx@.service*(8)
:  manage and cap sandboxes with systemctl
|  *sbx.storage*(7)
:  see, free and limit disk space
|  *sbx-pool.service*(8)
:  keep sandboxes ready, for faster starts
|  *sbx-worker*(8)
:  drain a host of its tasks
|  *sbx.snapshot*(5)
:  move a snapshot, and read its files
|  *sbx.run*(5)
:  read the record that a sandbox leaves
|  *sbx.image*(5)
:  read an image's files

## The parts that run by themselves

|[ *Page*
:< *Describes the part that*
|  *sbx-launch*(8)
:  starts and stops sandboxes for users
|  *sbx-disk*(8)
:  admits a sandbox, and makes its disks
|  *sbx-vm*(8)
:  supervises one sandbox
|  *sbx-template@.service*(8)
:  saves a booted guest, for fast starts
|  *sbx-net*(8)
:  sets up a sandbox's network
|  *sbx-proxy*(8)
:  checks the names that a sandbox reaches
|  *sbx-broker*(8)
:  holds the credentials of data sources
|  *sbx-sleep*(8)
:  stores sandboxes that pause themselves
|  *sbx-salvage*(8)
:  recovers files from a VM that has died
|  *sbx-generator*(8)
:  makes units from the configuration

# CONCEPTS

*sandbox*, *job*
	One microVM, which is the unit sbx@_NAME_.service. _NAME_ is 1 to 64 letters,
	digits, '\_', '.' or '-'. *sbxctl*(1) starts a sandbox from a command line, and
	*systemctl start* starts one from a job file, *sbx.job*(5). A sandbox that was started for
	one command ends with that command. Any other sandbox is *held*: it accepts commands until
	it is stopped, has been idle for too long, or reaches its time to live. It can pause at those
	two limits instead; see *sbx.sleep*(7).

*guest*, *agent*, *supervisor*
	The guest is the system inside the microVM. The agent is sbx's program in the guest, which
	starts the commands. The supervisor, *sbx-vm*(8), is the process on the host that controls
	the VM and talks to the agent.

*execution*
	One command in a sandbox. Executions are numbered from 1, may run at the same time, and
	share the sandbox's files and processes. A call to a kept shell, *sbx.shell*(7), is an
	execution too.

*owner*
	The user who started the sandbox with sbxctl, or root if systemctl started it. Only the
	owner and root can use the sandbox or read its record. All users share one set of sandbox
	names, and any user can see which units are running.

*image*
	The guest's kernel and read-only root file system. The *host's images* are the admin's, and
	every user can start from them; see *sbx-image*(8). A *built image* comes from a Dockerfile, and
	only its owner can; see *sbx.build*(7).

*template*, *snapshot*, *clone*
	A template is a guest that was saved just after it booted, and a sandbox is normally
	restored from one. A snapshot is the saved state of a running sandbox. A clone is a sandbox
	that was restored from any saved guest. See *sbx.clone*(7).

*shape*, *pool*, *member*
	A sandbox's shape is what a start says about its machine, such as the image, the sizes and the
	network. The pool keeps sandboxes of the shapes that are in demand ready in advance. Each of
	those is a member of the pool until it is handed out. See *sbx-pool.service*(8).

*workspace*, *results*
	The workspace is the guest's /workspace. It starts empty, or as a copy of a folder on the
	host. The results are the files that the job made or changed there.

*volume*
	A disk that outlives the sandboxes that mount it; see *sbx.volume*(7).

*source*, *grant*, *broker*
	A source is a database or an API that the admin has defined; see *sbx.source*(5). A sandbox
	can use only the sources that it was granted. It sends its requests to the broker, which is the
	service on the host that holds the credentials.

*task*, *key*, *tenant*
	A task is a command that waits in a queue for a fresh sandbox; see *sbx.task*(7). Several hosts
	that share one queue are a *fleet*. A program uses sandboxes and tasks through *sbx-api*(8),
	with an API key. Whatever it creates belongs to that key's tenant, which is the API's
	counterpart of a user.

*run*
	One start of a sandbox, identified by systemd's invocation ID. Its record, *sbx.run*(5), is
	kept after the sandbox has ended. A sandbox that is paused and resumed has several runs.

# STATUSES

Every execution and every sandbox has an *ending*, which is a *status*, sometimes a *reason*, and a
*message*. Programs should match on the status and the reason. The message is for a person or a
model to read. Before the end, the status is *running*. A sandbox that was started for one command
has the same ending as that command.

*exited*
	The command ran to its end, and the exit code is its own. sbx gives this status only if the
	guest reported the command's exit. The reason is none, or:

	*signal*
		A signal killed it.

	*disk_full*
		While the command ran, one of the sandbox's disks or the host's disk became full, or
		the host failed one of the sandbox's writes. A write that fails between commands is
		reported by the next one. This reason is reported even for exit code 0, and takes
		precedence over *signal*. If a failed write has made a volume read-only, every later
		command ends with it; see *sbx.volume*(7).

*timed_out*
	The command ran past its timeout, and was killed with every process that it had started.

*out_of_memory*
	The guest ran out of memory, and its kernel killed the command with every process that it
	had started.

*aborted*
	The caller cancelled it.

*vanished*
	The VM was ended or lost. This does not mean that the code failed. The sandbox's files and
	processes are lost. The reasons are:

	*ttl*
		Its time to live ran out.

	*idle*
		It was idle for too long.

	*stopped*
		Its owner, an admin or a shutdown stopped it. This is also the reason if its caller
		disconnected before it was ready, or if it was started for one command and that
		command has ended.

	*paused*
		It was paused. This is the only reason for which nothing is lost: *sbxctl resume*
		brings the sandbox back. A command that had started then goes on. Any other request that
		met the pause was dropped, as its message says, and must be made again.

	*rebooted*
		Only the disks of the sandbox were saved, so the command is gone. Its files are kept.

	*rolled_back*
		The sandbox was taken back to a snapshot while the command ran.

	*sleep_ttl*
		It had paused itself, and nothing woke it within *SleepTTL=*.

	*pause_failed*
		It was due to pause itself, and could not be stored within *MaxPauseDelay=*. The
		message has the cause.

	*vm_died*
		The guest panicked, rebooted, powered off, stopped answering or broke the protocol;
		the VMM, the supervisor or the network's proxy was killed; or the host went down.
		If the VMM crashed, the message names the signal or the meaning of its exit code.

	*host_oom*
		The host's OOM killer took the VMM or the supervisor.

	*host_lost*
		The host that ran a task's last attempt stopped answering.

*failed*
	The code never started, or a request was refused. The next section has the reasons.

# REASONS FOR FAILED

The command could not start:

*not_found*
	The program does not exist, or the interpreter in its #! line does not.

*not_executable*
	The program exists and cannot be run.

*bad_directory*
	The working directory cannot be entered.

*unknown_user*
	The guest has no such user.

*other_user*
	The kept shell runs as another user than the call is for; see *sbx.shell*(7).

*no_resources*
	The sandbox has reached its limit on executions, processes or a similar resource. It runs 128
	commands and copies at a time. Further ones wait their turn, and fail once none has been able
	to start for 30 seconds.

*no_broker*
	The sandbox has grants, and *sbx-broker*(8) did not provide a token for the command.
	*sbxctl broker* also fails with this reason if the broker does not answer.

The sandbox could not start:

*bad_config*
	A configuration, job, environment or source file is wrong, a granted source does not exist,
	or *Results=* cannot be used. The message names the file and the line.

*bad_image*
	The image is missing or damaged, or is for another architecture than the host's.

*build_failed*, *bad_build_result*
	A step of a Dockerfile failed, or the builder's description of the image was refused; see
	*sbx.build*(7).

*too_large*
	A build's context, or the image that it made, is too large.

*bad_workspace*
	The workspace cannot be read, changed while it was read, or does not fit.

*over_limit*
	More was asked for than a ceiling of *sbx.conf*(5) or another limit allows, or the guest does not
	fit under a *MemoryMax=*. Trying again does not help.

*quota*
	A snapshot, pause, fork, import, volume, built image or task does not fit in its owner's limit,
	and nothing was lost. See *sbx.storage*(7).

*capacity*
	The host is full at the moment. Try again when a sandbox has ended.

*no_space*
	The host's disk is full.

*no_kvm*
	The host has no usable KVM.

*no_vmm*
	The VMM is not installed, is a release that sbx refuses, or cannot do what is configured.

*no_limits*
	The unit's limits would have no effect; see *RequireLimits=* in *sbx.conf*(5).

*no_network*
	Its network could not be set up, or its filter could not be installed. After an update, it
	means that the sandbox runs on and can reach nothing.

*name_in_use*
	A running or paused sandbox, a job file or a snapshot has that name.

*boot_failed*
	The VMM did not start, or the guest did not become ready or get its identity.

*start_failed*
	A built image's start command failed, or its readiness check did not pass; see *sbx.image*(5).

*no_image*
	The caller has built no image of that name.

*no_snapshot*
	The caller has no snapshot of that name.

*no_volume*
	The caller has no volume of that name.

*bad_volume*
	The volume cannot be made from that folder, or its record is damaged.

*volume_in_use*
	Another sandbox or a snapshot has the volume; see *sbx.volume*(7).

*volume_not_flushed*
	The sandbox ended before its guest had written everything to its volumes.

*bad_snapshot*
	The snapshot or the exported file is damaged, or the key is wrong.

*incompatible*
	This host's architecture, VMM, CPU or sbx cannot resume the snapshot, or it does not fit the
	sandbox that is to be rolled back.

*spent*
	The snapshot has been used as many times as it may be.

A task could not start:

*unschedulable*
	No host could ever run it.

*bad_task*
	The task was damaged or altered in the task store.

A request could not be served (*sbx-api*(8) has more of these):

*bad_request*
	An option, an operand or a message is wrong.

*not_allowed*
	The caller is not in the group sbx, asked for a network or a source that it may not have, or
	asked for something that only root may do. See *sbx.network*(7) and *sbx.source*(5).

*no_sandbox*
	The caller has no sandbox, and no record, of that name.

*no_context*
	The sandbox has no such context; see *sbx.eval*(7).

*no_execution*
	There is no such execution, or it is no longer kept.

*not_ready*
	The sandbox is still starting, cannot be reached just now, or was paused and resumed during the
	request.

*unresponsive*
	The sandbox's supervisor, sbx-launch or systemd did not answer in time. The request may still
	take effect.

*copy_failed*
	Some of the files were not copied, or the command's standard input could not be read.

*has_secrets*
	The guest has been given a secret, so it is cloned or exported only with *--copy-secrets*.

*save_failed*
	The sandbox could not be saved, and keeps running as before.

*port_closed*
	Nothing in the sandbox accepts connections on that port; see *sbx.port*(7).

*port_in_use*
	Something else has the port of the host that was to be forwarded or published.

*old_agent*
	The operation needs a feature that the sandbox's agent or supervisor is too old to have,
	because an earlier version of sbx saved or started the sandbox. The sandbox keeps running.
	Copy its files to a new sandbox that is started from an image.

*host_error*
	Anything else that went wrong on the host.

# EXIT STATUS

*sbxctl* and the unit's main process exit with these codes. A command can also exit with any of them
by itself. To tell the two cases apart, look at the status, for example with *--json*.

|[ *Code*
:< *Ending*
|  the command's
:  exited; 128 + _N_ after signal _N_
|  124
:  timed_out
|  125
:  vanished; failed, except for the reasons below; or exited with 0, but some results did not arrive
|  126
:  failed: not_executable, bad_directory, unknown_user, other_user, no_resources
|  127
:  failed: not_found
|  130
:  aborted
|  137
:  out_of_memory

# THE GUEST

The guest's root file system is the image, with a writable scratch disk laid over it. So any folder
can be written to, by a user who has the permission, and /tmp is on the scratch disk. /workspace is
a second disk, and belongs to the sandbox's user. Both disks are new for each run, and are removed
after it.

/proc, /sys, /dev, /dev/fd and /dev/pts are as usual. /dev/shm may use 30% of the memory, and /run
10%. No init system runs.

The guest has a loopback interface, and eth0 if a network was asked for. sbx writes
/etc/resolv.conf. /etc/hosts maps the broker's name, proxy.internal, to a loopback address.

The host name is the job's name, cut to 63 characters. Each '\_' and '.' becomes '-', and a '-' at
either end becomes 'x'. *sbx.clone*(7) describes the rest of the guest's identity, and the files in
/run/sbx.

A command is run directly, with no shell, in a session of its own and with umask 022. Its
environment is built from these, in order. A later value replaces an earlier one.

. *HOME*, *USER*, *LOGNAME* and *SHELL* from the guest's /etc/passwd; *LANG*=C.UTF-8; *PATH* with
  ~/.local/bin before the system's folders; and with a terminal *TERM*=xterm. A uid with no account
  gets the home /tmp and the shell /bin/sh. A sandbox with Node.js also has *NODE_OPTIONS*; see
  *sbx.clone*(7).
. The image's variables, from *sbx.recipe*(5) or from a Dockerfile's ENV.
. *Environment=*, then *EnvironmentFile=*, then *Secret=*, *sbx.job*(5).
. The options of *sbxctl run* or *sbxctl create*.
. The options of *sbxctl exec* or *sbxctl eval*.
. *JOB_TOKEN*, if the sandbox has grants; see *sbx.broker*(7).

sbx keeps the variables' values on the host, and sends them with each command. It never puts a value
on a guest's disk or kernel command line, in the journal, in a unit's properties or in a reply. A
snapshot does contain the values; see *sbx.snapshot*(5). A command may have 1024 variables of under
128K each, and 8192 arguments. Together they may take 2M.

An execution ends when its first process does. Processes that it left in the background keep running
for as long as the sandbox does, but anything that they then write to standard output or standard
error is discarded.

All commands together may use the memory that is free after boot, less 12M that is reserved for the
agent. They may have one process or thread for each 384K of that memory, up to 30000.

# WORKSPACE AND RESULTS

```
sbxctl run --workspace ./in --results ./out -- python3 chart.py
```

This copies ./in to the guest's /workspace, and afterwards copies the new and changed files
to ./out.

sbx only reads the workspace folder. Every file in it must be readable, and must not change while it
is being read. The copy keeps modes, times, symbolic and hard links, and the holes of sparse files.
It drops extended attributes, and belongs to the sandbox's user. It may hold 200000 files and
folders, nested 64 deep. It must fit on the workspace disk, which has one inode for each 8K.

Results are the files, folders and links under /workspace that were made, changed or moved since the
sandbox started. A new mode or time counts as a change. Results replace files of the same name in
the results folder, and delete nothing unless asked to. An untouched file with several names also comes back
from a subfolder in which something was added, removed or renamed.

A file appears under its name only once it is complete. One that cannot be read to its end, or that
changes while it is read, is reported as a failure; see *COPYING* in *sbxctl*(1). For a sandbox that
was started for one command, results are fetched however the command ended, after any processes that
it left have been killed.

The guest chooses every name and every byte, so sbx applies these guards:

- Nothing is written outside the results folder. No link in that folder is followed, whether the
  guest made it or it was there before.
- Devices, FIFOs and sockets are skipped. So is a link whose target is absolute, leads out of the
  folder, or has .. after another component.
- Files keep their modification time and their mode, but lose the setuid, setgid and sticky bits,
  and write access for group and others. Owners and extended attributes are not copied. A folder
  that already exists keeps its mode.
- There may be 200000 files and folders, nested 64 deep, whose sizes add up to *Disk=*. Holes count
  towards the size, and so does each hard link. If the files add up to more, the largest ones are
  left out and named, and the others arrive.
- A transfer may take an hour, and a salvage 10 minutes.

Skipped devices and links are counted and reported, and are not a failure. If anything else does not
arrive, such as a file that is too large, the results are incomplete.

If a VM ends before a job file or a waiting sbxctl has fetched its results, *sbx-salvage*(8) reads
them from the VM's disk. They are then marked as salvaged, and the last seconds of work may be
missing. What cannot be read of a damaged file is filled with zeroes, and is reported as a failure.

## Deletions

```
sbxctl run --workspace . --results . --results-deletions apply -- ./refactor
```

A deletion is a file, link or folder that the sandbox started with and no longer has under that
name. A file that has become a folder counts too, and so does the reverse. A file that came later,
even by *sbxctl cp*, is never a deletion. A report names a folder with a slash at its end, and that
stands for all that was in it.

With apply, sbx removes the deletions from the results folder, once the results have arrived. If a
deleted file or folder is in the way of a result, it removes them first, and fetches the results
again. A folder is removed only if it is then empty.

The guest chooses the list, so it can remove any file in the results folder, as it can overwrite any.
It cannot remove anything outside, because no link is followed. A list may have 200000 paths, of 32M
in all.

Deletions are salvaged too, but then only reported, since a move may have reached the disk by half.
If sbx cannot find all deletions, or does not apply them, the results are incomplete.

## Results from another folder

With *--results-from* or *ResultsFrom=*, the results are what has changed in that folder, and their
names start there. For a folder of the image, such as /app, they are the differences from the image.
File systems that are mounted below it, such as /workspace below /, are left out. A folder in
/dev/shm or /run started empty, so all of it counts.

Salvage follows no link on the way to the folder, and cannot reach a folder that was in memory.
Outside /workspace it finds no deletions, and fails if nothing in the folder has changed.

# JOURNAL

```
journalctl SBX_JOB=report            # everything about one job
journalctl SBX_STATUS=timed_out      # every timeout
journalctl -u sbx@report -t sbx-guest -o cat    # what the guest wrote
```

Each record has *SBX_JOB*, *SBX_INVOCATION*, *SBX_EVENT*, and a *MESSAGE_ID* for which
*journalctl -x* has an explanation. A record of an ending also has *SBX_STATUS*, *SBX_REASON* if
there is one, and *SBX_EXIT_CODE* if it exited.

Lines that a guest wrote have the syslog identifier *sbx-guest*, and all other records have *sbx*.
Control characters and bytes that are not UTF-8 are written as \\xNN, so no text can forge a field
or a record.

Each supervisor logs under its own uid, and a persistent journal keeps a separate file for each uid.
So there are as many such files as sandboxes have run at once, and *journalctl --system* leaves them
out. To keep one file, set *SplitMode=none* in *journald.conf*(5).

These are the values of *SBX_EVENT*, each with its *MESSAGE_ID*:

*refused* (6d0fc2dd29b74640951466094de9ce64)
	An ending: the job was refused before any VM existed.

*warning* (a2678f2990f7490988aac0ec6544c682)
	Something needs the admin's attention. It is one of these:

	- the CPU is emulated, a limit is not in force, or no job file was found;
	- output was left out of the journal;
	- *VMM=auto* has passed over a release of Firecracker;
	- a restored guest was saved with no CPU feature hidden;
	- the disks could not be removed, or a network's device could not be deleted;
	- no template could be made, or a save failed;
	- a clone is identical, or has processes that were not reseeded;
	- a job file's command failed after it tried to use a network that it does not have.

*started* (b8941797cf88489fbeb215b3c765ce68)
	The guest is ready. Has *SBX_IMAGE*, *SBX_VMM*, *SBX_VMM_UID*, *SBX_OWNER* (a uid) and
	*SBX_EMULATED* (0 or 1).

	*SBX_SPAWN_USEC* is how long it took to spawn the VMM. *SBX_BOOT_USEC* is how long the guest
	then took to come up and get its identity. *SBX_CLAIM_USEC* is how long it then took to give
	the guest its job.

	*SBX_ORIGIN* is cold, template, snapshot, fork, paused or rollback, and *SBX_IDENTICAL* is 0
	or 1. A clone of a snapshot or of a sandbox has *SBX_PARENT* and *SBX_ORDINAL*.

	*SBX_NETWORK* is none, public or listed. With a network, *SBX_ADDRESS* is the guest's
	address, and with a list, *SBX_ALLOW* is that list. With grants, *SBX_GRANTS* is the value
	of *Grant=*. *SBX_DENY* is the deny list, and *SBX_LABELS* the labels as a JSON object, if
	there are any.

*execution_started* (f6d156257f3b4d1398c4147e1e3fc235)
	A command was sent to the guest. Has *SBX_EXECUTION*. The message names the program, but not
	its arguments, and has nothing of the text of a call in a kept shell.

*execution_ended* (fe5f5208c9d7447fbfb8696e03bc930f)
	A command's ending, with *SBX_EXECUTION* and *SBX_DURATION_USEC*. If the sandbox was started
	for this one command, only *ended* is logged.

*output* (ee10b3e9444a4ffe8b5dfcbf74468e56)
	A line from a job file's *Exec=*, with *SBX_STREAM* (stdout or stderr). No other command's
	output is logged. Lines are split at 4K. Output beyond 10000 lines or 2M in 30 seconds is
	left out, and a warning says how much.

*console* (e13df71438484b1896320dec5d6f3afc)
	One of the last 80 lines of the console of a VM that died or did not boot. Firecracker's own
	log follows, with the prefix "vmm:".

*seccomp* (8b27d4e9a15f4c06b3e8f7120c96ad54)
	A security event, with the priority crit: the VMM made a forbidden system call, and its
	seccomp filter killed it. The guest may have exploited a flaw in the VMM. The sandbox ends
	with *vm_died*. Only the VMM's exit status decides this, and never the guest's console.

	*SBX_SYSCALL* is the name of the call. Firecracker logs it. For QEMU it comes from the
	kernel's audit record, so it is absent if that record does not reach the journal: in a
	container, with audit=0, or if auditd runs and systemd-journald-audit.socket does not.

*network_refused* (58c1b7e04f2a4b6d8e93a1c5d70f2b46)
	The guest was not allowed to reach *SBX_DESTINATION*, which is written in the syntax of
	*Allow=*. *SBX_REFUSAL* is one of the reasons in *sbx.network*(7). *SBX_REFUSALS* is the
	number of refusals in this run so far. *SBX_ADDRESS* is the destination's address, if there
	was one.

*firewall* (d2e64a9137b84c05b1f8c3a76e5049db)
	Another firewall on the host dropped one of the sandbox's packets, and the message names the
	chain. It is logged at the first drop in each run, and then at most every ten minutes. It
	comes from sbx-net.service, so *journalctl -u sbx@*_NAME_ does not show it. Find it by
	*SBX_JOB*.

*call* (7be0a5c3914d4f6a8c2d5e91b03f67a8)
	The guest called the broker. Has *SBX_SOURCE*, *SBX_OPERATION*, *SBX_QUERY*, *SBX_VERDICT*
	and the other fields that *sbx-broker*(8) lists. It comes from sbx-broker.service, so find
	it by *SBX_JOB*.

*broker* (41f9d8b26ac04e75a3b7c10e95d2f8c6)
	The broker made or rotated its signing key, found that *SBX_SOURCE* protects less than its
	file says, or refused a process that belongs to no job. It has no *SBX_JOB* or
	*SBX_INVOCATION*.

*request* (c83a5f1e72d94b08a6e1d47f90b25c3e)
	The API answered a request. Has *SBX_REQUEST*, *SBX_OPERATION*, *SBX_HTTP_STATUS*,
	*SBX_DURATION_USEC* and *SBX_PEER*. Where they apply, it also has *SBX_KEY*, *SBX_TENANT*,
	*SBX_ERROR*, *SBX_SANDBOX*, *SBX_JOB* and *SBX_TASK*. Requests that have no key, or exceed
	their key's rate, share a limit of 50 records a second. A record of *sbx-preview*(8) has the
	operation visitPreview, *SBX_PREVIEW*, and neither a status nor a duration.

*tool* (4531ba877e8845d59d9215684e6481b4)
	A client of the API's /mcp called the tool *SBX_TOOL*. Has *SBX_REQUEST*, *SBX_PEER*,
	*SBX_KEY* and *SBX_TENANT*, and also *SBX_SANDBOX* and *SBX_JOB* if the call reached a sandbox.

*task* (1e9d64b0a7f34c52b8d3f06c5a71e294)
	A worker acted on a task. Has *SBX_TASK*, *SBX_ATTEMPT* and *SBX_STEP*. The step is claimed
	when the worker leases the task. It is recorded, requeued or rejected when the attempt is
	over, and the record then has an ending. Like *request*, it has no *SBX_INVOCATION*.

*worker* (f05b2c8d41e6479a93c7a1be68d0347f)
	The worker lost or regained its connection to the task store, or is waiting after a failed
	start. It has no *SBX_JOB*.

*extended* (a2cb6564e83444abb6332c32808f6411)
	The time to live was extended.

*updated* (0d7c3b95e8a2461f9c64b1f27a58e3d0)
	An update has changed something. Each change has a record of its own, with the new value:
	*SBX_TTL_USEC* or *SBX_IDLE_USEC*, which may be infinity; *SBX_LABELS*; or *SBX_NETWORK*
	with any *SBX_ALLOW* and *SBX_DENY*. If an update of the network failed and left nothing
	allowed, the record is an error.

*results* (56470a58e4be4082ad9b0d91c89e4228)
	The results of *sbxctl run* or of a job file were copied out, or could not be. Has
	*SBX_FILES* and *SBX_SALVAGED* (0 or 1).

*saved* (3c1f6f0e0b7a4d0c9b5e2a8d47f19c63)
	The sandbox was saved. Has *SBX_KIND* (snapshot, paused or fork) and *SBX_DURATION_USEC*,
	which is how long its workload was frozen.

*sleep* (5e7c09a3b1d84f62a94c3e80d6f1b725)
	The sandbox is pausing itself. *SBX_REASON* is idle or ttl.

*sleep_failed* (a03f8d52c7e1496bb58a21f4097c6de3)
	The sandbox could not pause itself, and runs on; see *sbx.sleep*(7).

*template* (9a4be1d25c6f4e83a07d1f3b86c2e594)
	A template was built, or its Python interpreter could not be started. Has *SBX_TEMPLATE* in
	place of *SBX_JOB*.

*ended* (4ebe4ba60d0049edadd36966a858c60f)
	The sandbox's ending.

*released* (ec334ec5033a489aa1dfec0dd2315f3f)
	The last record of a run. Has *SBX_SERVICE_RESULT*, which is systemd's result for the unit.
	It also has *SBX_CPU_USEC*, *SBX_MEMORY_PEAK_BYTES*, *SBX_IO_READ_BYTES* and
	*SBX_IO_WRITTEN_BYTES*, where the unit's cgroup counts them.

# UPGRADING

Running sandboxes keep running while the package is upgraded, and images need no rebuild. During an
upgrade from version 0.1.0, starts and saves are refused between dpkg's unpack and configure steps,
until the new system users and socket exist.

# FILES

Paths under /usr, here and in the other pages, follow the installation's prefix.

/etc/sbx/sbx.conf
	The host's settings, *sbx.conf*(5).

/etc/sbx/jobs/
	Job files, *sbx.job*(5).

/etc/sbx/recipes/
	Recipes for images, *sbx.recipe*(5).

/etc/sbx/sources/
	Data sources, *sbx.source*(5).

/var/lib/sbx/api/, /run/sbx/api.sock, /run/sbx/local.sock, /run/sbx/worker.sock
	The databases and the sockets of *sbx-api*(8) and *sbx-worker*(8).

/run/sbx/preview/
	An empty folder that exists while *sbx-preview*(8) listens.

/var/lib/sbx/broker/, /run/sbx/broker/
	The key and the socket of *sbx-broker*(8).

/var/lib/sbx/images/
	The host's images, *sbx.image*(5).

/var/lib/sbx/image-copies/
	If the images are on another mount than the snapshots, one copy of each image's root file
	system, which all saves share. A copy that has not been used for a week is removed.

/var/lib/sbx/jails/_NAME_.job/
	A running sandbox's two disks, which are sparse files, and the files that it was started
	from.

/var/lib/sbx/snapshots/
	Each user's snapshots, paused sandboxes, volumes and built images; see *sbx.snapshot*(5).

/var/lib/sbx/templates/
	Templates, *sbx-template@.service*(8).

/var/lib/sbx/runs/
	Records of runs, *sbx.run*(5).

/run/sbx/jobs/_NAME_.job/
	A running sandbox's control socket, the resources that it was admitted with, its grants, and
	its network settings. systemd removes the folder when the unit stops.

/run/sbx/launch.sock, /run/sbx/launch-config.sock, /run/sbx/requests/
	The sockets of *sbx-launch*(8), the requests for the sandboxes that it is starting, and
	the locks and the cache with which sandboxes are admitted.

/run/sbx/launch-keeps-changes/
	An empty folder. It tells clients that the running *sbx-launch*(8) can store a save as
	changes to a base, *sbx.snapshot*(5).

/run/sbx/net/
	The socket and the state of *sbx-net*(8).

/run/sbx/pool/
	The members of the pool that are ready or starting.

/run/sbx/ports/
	An empty folder for each published port that is listening.

/run/sbx/versions/
	A cache of the version that each VMM reported. It belongs to the user sbx-reader.

/run/sbx/stage/
	An empty mount point, on which the root folder of each VMM, supervisor and proxy is assembled.

/usr/libexec/sbx/
	The helper programs, and guest.cpio with the guest's PID 1 and agent.

/usr/share/doc/sbx/
	The guides, the reference of the API, and the pages on sbx's design and its security.

# SEE ALSO

*sbxctl*(1), *sbx.job*(5), *sbx.conf*(5), *systemctl*(1), *journalctl*(1)

*WHERE TO READ ON* lists all of sbx's pages.
