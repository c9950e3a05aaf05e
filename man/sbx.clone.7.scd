sbx.clone(7)

# NAME

sbx.clone - templates, snapshots and forks, and the identity of a clone

# DESCRIPTION

A sandbox can be saved, with its memory, processes and files, and restored later or many times over:

```
box=$(sbxctl create --ttl 1h)
sbxctl fork --count 3 "$box"          # three copies, right away
sbxctl snapshot create "$box" ready   # a state to start from later
sbxctl run --from ready -- hostname
sbxctl rollback "$box" ready          # go back to it, in place
sbxctl pause "$box"                   # free its memory
sbxctl resume "$box"
```

Even a new sandbox normally does not boot, but is restored from a template. A sandbox that is
restored from a saved guest is a *clone* of it, and would have the same random state, ids and clock.
So sbx rewrites those before any of the sandbox's code runs. If that fails, the sandbox does not
start, and the reason is boot_failed.

There are four kinds of saved guest:

|[ *Kind*
:[ *Made by*
:< *How many can start from it*
|  template
:  the first start of an image at a size
:  any number, for any user
|  snapshot
:  sbxctl snapshot create
:  any number; with --once, one
|  fork
:  sbxctl fork
:  the clones of that one call
|  paused
:  sbxctl pause
:  one, which is the same sandbox

*MaxForks=* in *sbx.conf*(5) limits the clones of a snapshot or a sandbox. A use is counted when a
start is admitted, under a lock. If a saved guest has only one use, and the start fails before the
workload runs, the use is given back. The exception is if the host itself went down at that moment.

A clone maps the saved memory privately, so clones share every page that they have not written to.
On Firecracker, each clone has its own copy of a save's last changes, which take at most 32M or an
eighth of the saved memory. The clones of one fork share them if that takes less memory.
Shared pages are a timing side channel between the clones, and a template's clones can belong to
different users. To do without templates, set *Cold=yes* in *sbx.conf*(5).

*sbxctl status* and the journal's *started* record show what kind of saved guest a clone came from,
its parent, and its number among that parent's clones.

# TEMPLATES

A template is a guest that has booted as far as it can go without an identity. It has seen nothing
of any job. In an image with Python it also holds the interpreter of *sbxctl eval*. See
*sbx-template@.service*(8), and *sbx-pool.service*(8) for sandboxes that are restored in advance.

# SAVING

To save a sandbox, sbx freezes its workload, syncs its disks, and copies its disks and the memory
that the guest has written since it was restored or booted. The rest of the memory is shared with
the template or save that it came from, so its size hardly matters; see *sbx.snapshot*(5).
Meanwhile its deadlines do not run, and new commands wait. Afterwards its commands continue, with no
input or output lost. If the save fails, for example because the disk is full or a process was
killed, the sandbox keeps running as before, and earlier snapshots are not affected.

## What the disks cost

On XFS and Btrfs, a save and its clones share the disks' blocks with the sandbox, so the size of its
files costs neither time nor space. On ext4, the save and each clone get a copy of the blocks that are in
use. A snapshot or a fork makes most of its copy before the workload is frozen.

Deleted files are not saved, apart from less than 1M on each of the two disks. A running sandbox also
gives their blocks back to the host, once they add up to 8M on a disk. sbx looks for them about every 10
seconds while a disk is being written. Writes to that disk wait while its blocks are given back, which
takes a fraction of a second at a time. A file counts as deleted once no process has it open. A guest that was saved by
version 0.1.0 gives nothing back.

## Freed memory

Memory that a guest frees goes back to the host within seconds, in pieces of 2M. That includes the
cache of a file that was deleted. A save leaves freed memory out too, even if it was freed a moment
before. The guest then takes some time to clear it.

This saves space, and does not erase secrets: some megabytes of freed memory can remain in a save.
A guest keeps its freed memory if it was saved by version 0.1.0, or if its image was built by that
version. Build such an image again with *sbxctl image build*.

## What a clone inherits

A clone gets the sandbox's files, processes and environment. It also gets the deadlines, user and
working directory that the sandbox was asked for, unless its own options override them. Its time to
live starts afresh.

Executions that were running continue in the clone. They keep their ids, their output so far, and
what is left of their timeouts. They have no client there, so their input is closed unless it is a
terminal. A copy of files that was in progress is cancelled.

A clone can reach the same destinations as its parent, from an address of its own; see
*sbx.network*(7). It has its parent's volumes, with a private copy of each writable one; see
*sbx.volume*(7). It has none of its parent's published ports.

It keeps its parent's grants, unless it asks for others or the snapshot was imported. Tokens in its
memory are refused, and its connections to the broker are reset. The same happens after a resume;
see *sbx.broker*(7).

## Pausing

A paused sandbox uses no memory, has no unit, and does not count towards the host's capacity. It
keeps its name and the records of its finished executions, and its deadlines do not run.
*sbxctl resume* or *systemctl start* brings it back, even after a reboot, and *sbxctl stop* discards
it. A resume refreshes only its clock, its kernel's random generator and its network address.

## Secrets

A secret stays in the memory of a guest that has seen it. So once a guest has been given a
*--secret* or *Secret=*, sbx refuses to fork it, to snapshot it without *--once*, or to export its
snapshot, with the reason has_secrets. Pass *--copy-secrets* to go ahead anyway. The same rule
applies to its clones.

## Compatibility

A saved guest can be restored only by the same VMM in the same minor release, and on the same model
of CPU. Otherwise it is refused as incompatible. *sbxctl snapshot extract* can still copy its files
out. A save of the disks alone needs only a host of the same architecture.

# SAVING THE DISKS ALONE

To save a sandbox's files without its processes, in a snapshot or in a pause:

```
sbxctl snapshot create --disks-only "$box" files
sbxctl pause --disks-only "$box"
```

Such a save leaves out the memory, so it is smaller, and any host of the same architecture can use it,
whatever its VMM and its model of CPU. The guest then boots, which takes longer than a restore.

It keeps every file of /workspace and of the root file system, as it was when the workload was
frozen. It also keeps the sandbox's size, settings and environment. It loses the processes, the
interpreter's variables, and the files of /run and /dev/shm. A command that was running ends as
vanished, with the reason rebooted, and its output is kept. The sandbox that a snapshot was made of
goes on as it was.

The guest gets a whole new identity, even after a pause, and whatever *Rewrite=* says. Of its files,
only /etc/hostname, /etc/machine-id and the host name's line in /etc/hosts are rewritten. A key or
an id that the workload itself has stored is the same in every clone.

The kernel and the agent are always this host's, and never come from a snapshot. The kernel is that
of the image with the same name, as it is now. If there is no such image, sbx takes the kernel of
another one, and says so in the journal. The root file system is always the one that was saved.

The disks have no journal. So a file that was deleted while a process still had it open keeps its
space in the guest that boots.

# ROLLING BACK

To undo a command if it fails:

```
box=$(sbxctl create --workspace .)
sbxctl snapshot create "$box" good
sbxctl exec "$box" -- ./risky-change || sbxctl rollback "$box" good
```

A rollback replaces the files and the processes of a running or paused sandbox with those of a
snapshot. Afterwards the sandbox runs, under the same name and API id, with a new identity as any
clone has. It counts as a use of the snapshot.

All else stays as it is now: the labels, the environment, what is left of the time to live, the idle
policy, the published ports, the allowed destinations and the grants. So a rollback never brings back
a right that the sandbox has lost.

The records of its executions stay too. A command that is running ends as vanished, with the reason
rolled_back. A command that was running when the snapshot was made runs on from there, as a new
execution with a new id.

The snapshot must belong to the sandbox's owner, even if root asks for the rollback. It may be of
another sandbox, if that had the same *Image=* and *Disk=*. Unless it is of the disks alone, the CPUs,
the memory and the limits on bandwidth must be the same too, and both or neither must have a network
device.

A rollback first pauses the sandbox, and gives that pause up only when the snapshot's guest is about
to run. So it needs room for a pause in the owner's quota, and a sandbox that was started for one
command cannot be rolled back. If it fails, nothing is lost. The sandbox is resumed, or stays paused
if that fails too or if the client was killed. As in any pause, clients that were following a
command are disconnected. Until the rollback is over, a new request may be refused as for a paused or
starting sandbox.

# WHAT IS REWRITTEN

sbx takes these steps in order, while the workload is frozen. Every new value is drawn on the host.

. The wall clock is set.
. The kernel's random generator is given 320 bits and made to reseed. This does not depend on
  VMGenID, although Firecracker provides that too, and Debian 13's kernel uses it.
. The host name, /etc/hostname, the host name's line in /etc/hosts, /etc/machine-id and the scratch
  file system's UUID are replaced.
. The guest gets a new boot_id. In a template it has never been read, so the kernel draws it afresh.
  In any other clone, a file with a new value is mounted over it, and a new mount of /proc shows the
  old value.
. TCP connections to any address but a loopback one are reset. A loopback connection has both ends
  in the clone and keeps working, unless it is to proxy.internal.
. A guest with a network gets its address. A template has none.
. The number in /run/sbx/generation is increased.
. The processes of Python, Node.js and bash are reseeded.
. Hooks are run.

To make clones draw the same random numbers, use *--identical* or *Rewrite=names*. That leaves out
the second step and the last three, and the journal's *started* record has *SBX_IDENTICAL=1*. It is
reliable only for generators inside a process. The kernel's generator reseeds itself within a
minute, or at once with VMGenID.

# PYTHON

sbx reseeds these in each Python process, if the process has imported the module:

- *random*, and every live Random object, which includes that of *tempfile*;
- numpy's global generator, and every live Generator and RandomState;
- PyTorch's default generator, but no other torch.Generator;
- each loaded copy of OpenSSL, and the session ticket keys of every live SSLContext;
- the node of *uuid.uuid1*;
- the authkey of *multiprocessing*. Processes that shared a key get the same new key.

sbx cannot tell whether a generator was seeded on purpose, so it reseeds those too.

A template's interpreter has not run any of your code yet, and reseeds itself at its first call, also
in a clone. In identical clones, its generators of random, NumPy and PyTorch then get the same seed.
Its IPython has no history, and holds no id, key or temporary folder.

Other Python processes are reseeded by a handler for SIGURG. The guest installs it in
/etc/python3.\*/sitecustomize.py, so virtual environments have it too. sbx sends the signal to one
process at a time, and lets only that process run until its handler is done. The process's other
threads can run in that moment. A random draw that was in progress at the save finishes with the old
state.

The handler does not reseed a Python process that:

- is not the distribution's Python, or was started with -S;
- has replaced the handler;
- is stopped, or stays in C code for longer than *AgentTimeout=*. Such a process still reseeds
  before its main thread runs more Python.

# NODE.JS

sbx reseeds these in each process of Node.js, even in one that is busy, and in its worker threads:

- *Math.random*;
- OpenSSL, which is behind *randomBytes*, *getRandomValues*, new keys and TLS handshakes;
- *randomUUID* and *randomInt*, whose caches are used up first.

For this, a sandbox that has /usr/bin/node or /usr/local/bin/node gives its commands the variable
*NODE_OPTIONS=--require=/run/sbx/node/reseed.cjs*. That file loads the module crypto and a small
add-on at each start. *Math.random* draws from V8's generator until the first clone, and then from
one of sbx's.

A *NODE_OPTIONS* of your own replaces sbx's, so repeat the option in it:

```
sbxctl create -e 'NODE_OPTIONS=--require=/run/sbx/node/reseed.cjs --max-old-space-size=512'
```

A process is not reseeded if it was started without that option, handles SIGURG itself, is stopped,
or cannot load an add-on, as under Node's permission model.

That model can refuse to read the file, and Node.js then does not start. So sbx leaves its
*NODE_OPTIONS* out for a command that has *--permission* or *--experimental-permission* anywhere in its
words, and for such a child of Node.js, as in a script of npm's. It cannot see the option in a shell
script's file, a kept shell, a terminal or a call of *spawnSync*. If Node.js fails there with
ERR_ACCESS_DENIED, put *NODE_OPTIONS=* in front of the command. Recent releases of Node.js 22 and 24 need
that only with *--eval* or *--print*.

These stay the same even in a process that is reseeded:

- the *Math.random* of a context of the module vm;
- *Math.random* and the caches in a worker that was given an *env* without that option;
- the session ticket keys of a TLS server that was listening;
- what a worker thread draws from OpenSSL in the moment before the main thread has reseeded it.

# BASH

Each process of the image's /bin/bash gets a new seed for $RANDOM, which sbx writes into its memory.
That covers scripts, background jobs, and kept shells with or without a running call; see
*sbx.shell*(7). It takes no signal or trap, so the script notices nothing else.

# RESEEDING OTHER PROGRAMS

sbx cannot reach the generators of Go, the JVM, R, Perl or C. *sbxctl fork* and *sbxctl status* report
each process of the workload that was not reseeded. They give the number of them, and name up to 64.

Such a program can learn that it has been cloned in two ways. It is reported all the same, because sbx
cannot know what it has done about that.

*Hooks*
	Executable files in the guest's /etc/sbx/clone.d and /run/sbx/clone.d are run in each clone
	of a snapshot or a fork. Any user can write to the second folder. Hooks run one at a time,
	in the order of their paths. Each runs as its file's owner, in /, with *SBX_GENERATION* set,
	and with no input or output.

	The workload is frozen, so a hook can signal a process but cannot wait for it. Any process
	that a hook leaves running is killed. There may be 256 hooks, and together they may take
	*AgentTimeout=*. If one fails, the clone does not start.

*/run/sbx/generation*
	This file holds a decimal number and a newline, and is rewritten in place. The number is 1
	in a new sandbox, and in a clone it is one more than in the parent. Siblings have the same
	number, but different machine ids. A program can read the file before it uses random state,
	or watch it with *inotify*(7), and reseed from *getrandom*(2) when it has changed.

Run in the guest, this installs a hook that signals a server which has written its pid to a file:

```
cat >/run/sbx/clone.d/server <<'END'
#!/bin/sh
kill -USR2 $(cat /tmp/server.pid)
END
chmod +x /run/sbx/clone.d/server
```

The signal arrives when the clone starts to run, and the server then replaces its generator. In Go:

```
cloned := make(chan os.Signal, 1)
signal.Notify(cloned, syscall.SIGUSR2)
for range cloned {
	seed, _ := cryptorand.Int(cryptorand.Reader, big.NewInt(math.MaxInt64))
	rand.Seed(seed.Int64())
}
```

The JVM keeps SIGUSR2 for itself, and has no way to seed *Math.random* again. So a Java program should
read /run/sbx/generation, and make its generators anew when the number has changed. Other threads
may draw before a signal is handled, so that is also the surer way for any value that must be unique.

# WHAT CANNOT BE CHANGED

A process that was alive at the save keeps the following in every clone. In a template, the only
such process is the interpreter.

- its address layout, stack canary, pointer guards and keys for pointer authentication, and those of children that it forks without
  an exec;
- Python's hash seed;
- the generators of other runtimes and libraries, such as C's rand and those of Go and the JVM,
  unless the program reseeds them as described above;
- random values, keys and ids that it has already drawn or read, in memory or in files.

A command that *sbxctl exec* starts is a new program, and shares none of these.

The guest's kernel keeps:

- its own address layout, and the keys that it drew at boot;
- process ids and the monotonic clock;
- the secrets behind TCP's sequence numbers and ports, if the parent had made a TCP connection
  before the save. A template has made none.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx.snapshot*(5), *sbx.conf*(5), *sbx.network*(7), *sbx.broker*(7),
*sbx.sleep*(7), *sbx.volume*(7)
