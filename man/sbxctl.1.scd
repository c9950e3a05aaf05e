sbxctl(1)

# NAME

sbxctl - run commands in sandboxes, and manage them

# SYNOPSIS

*sbxctl run* [_OPTIONS_] *--* _COMMAND_...++
*sbxctl create* [_OPTIONS_] [_NAME_]++
*sbxctl mcp* [_OPTIONS_]++
*sbxctl exec* [_OPTIONS_] _NAME_ *--* _COMMAND_...++
*sbxctl eval* [_OPTIONS_] _NAME_++
*sbxctl attach* _NAME_ _ID_++
*sbxctl cancel* _NAME_ _ID_++
*sbxctl kill* [_OPTIONS_] _NAME_ _ID_++
*sbxctl ps* _NAME_++
*sbxctl context list*|*restart*|*remove* ...++
*sbxctl shell list*|*close* ...++
*sbxctl logs* _NAME_ [_ID_]++
*sbxctl cp* [_OPTIONS_] _SRC_ _DST_++
*sbxctl forward* _NAME_ [_LOCAL_:]_PORT_++
*sbxctl list*++
*sbxctl status*|*usage* _NAME_++
*sbxctl preview* [_OPTIONS_] _NAME_ _PORT_++
*sbxctl extend* _NAME_ _TIME_++
*sbxctl update* [_OPTIONS_] _NAME_++
*sbxctl stop* [_OPTIONS_] _NAME_...++
*sbxctl pause*|*resume* _NAME_++
*sbxctl rollback* _NAME_ _SNAPSHOT_++
*sbxctl fork* [_OPTIONS_] _NAME_++
*sbxctl snapshot create*|*list*|*remove*|*export*|*import*|*extract* ...++
*sbxctl volume create*|*list*|*cp*|*remove* ...++
*sbxctl storage*|*df*++
*sbxctl prune* [*--dry-run*] [*--records*] [*--older-than* _TIME_]++
*sbxctl task submit* [_OPTIONS_] *--* _COMMAND_...++
*sbxctl task list*|*status*|*wait*|*cancel*|*remove* ...++
*sbxctl key create*|*list*|*revoke* ...++
*sbxctl worker list*|*drain*|*resume*|*forget* ...++
*sbxctl audit-clones* [_OPTIONS_]++
*sbxctl broker rotate-key* [*--revoke*]++
*sbxctl image* *build*|*import*|*list*|*remove*|*tag*|*warm*|*remove-cache* ...++
*sbxctl doctor* [*--json*]

# DESCRIPTION

sbxctl runs commands in sandboxes. To run one command in a new sandbox, with a copy of a folder, and
get back the files that it makes:

```
sbxctl run --workspace ./in --results ./out -- python3 chart.py
```

To run several commands that share files and processes:

```
box=$(sbxctl create)
sbxctl exec "$box" -- touch note
sbxctl exec "$box" -- ls
sbxctl stop "$box"
```

sbxctl is for root and for members of the group sbx. It reads and writes files with the caller's own
rights. *sbx*(7) defines the terms, and explains how a command can end.

Options may come before or after a verb's operands, as *--option* _VALUE_ or *--option*=_VALUE_. The
command to run begins after *--*, or else at the first word after the operands that is not an
option. sbxctl's own messages go to standard error. *sbxctl* _VERB_ *--help* lists one verb's
options, with an example.

*attach*, *logs* and *status* also work after a sandbox has ended. They then use the caller's newest
run of that name. *sbx.run*(5) says what is kept, and for how long.

The verbs *task*, *key* and *worker* call the API, through the program /usr/libexec/sbx/sbx-request.
If the API or its task store does not answer, they retry for 30 seconds.

# VERBS

## Starting sandboxes

*run* _COMMAND_...
	Starts a sandbox, runs the command in it as *exec* would, fetches the results if asked to,
	and returns when the sandbox is gone.

*create* [_NAME_]
	Starts a held sandbox, which waits for commands, and prints its name once it is ready.

	With *--reuse*, it starts none if the caller has a sandbox of that name, running or paused.
	That one is left as it is, and the other options are not applied to it. Of callers that race,
	one starts the sandbox, and the others wait until it is ready.

*mcp*
	Gives an agent a sandbox, by serving the Model Context Protocol on standard input and output.
	It takes the options of *create* except *--reuse*, and *--results*. See *sbx.mcp*(7).

## Running commands

An execution's _ID_ is its number in the sandbox, as *exec --detach*, *ps* and *status* print it.

*exec* _NAME_ _COMMAND_...
	Runs a command in a sandbox. Standard input is passed on, and every byte of output comes
	back unchanged. If the output is read slowly, the command is slowed down.
	If standard input cannot be read or the output cannot be written, the command is cancelled,
	and sbxctl exits with 125. If the output's reader has gone, it exits with 141.

*eval* _NAME_
	Runs code from standard input as a notebook's cell, and keeps its variables for the next call;
	see *sbx.eval*(7).

*attach* _NAME_ _ID_
	Prints the output that has been kept of an execution, follows the execution to its end, and
	exits as *exec* would have. It never slows the command down. A reader that falls too far
	behind loses output, and is told how much. If the execution has a terminal that no other
	client is using, input is passed on too.

*cancel* _NAME_ _ID_
	Kills an execution, and every process that it started. It is not an error if the execution
	has already ended.

*kill* _NAME_ _ID_
	Sends a signal to an execution, and does not wait for its effect; see *sbx.shell*(7). It is
	not an error if the execution has already ended.

*ps* _NAME_
	Lists the executions that are running, with their pids in the guest.

*context list* _NAME_
	Lists the contexts that *eval* has started, each with its language and the call that it runs.

*context restart* _NAME_ _CONTEXT_
	Drops a context's variables, and kills what it has started.

*context remove* _NAME_ _CONTEXT_
	Does the same, and frees the name. It is not an error if there is no such context.

*shell list* _NAME_
	Lists the sandbox's kept shells, each with the call that it runs.

*shell close* _NAME_ _SHELL_
	Kills a kept shell and its background jobs. It is not an error if there is no such shell.

*logs* _NAME_ [_ID_]
	Prints the output that has been kept of one execution, or of each in turn, and does not wait
	for more. The execution's standard output comes first. Its standard error follows, on
	standard error.

## Files and ports

*cp* _SRC_ _DST_
	Copies a file or a tree into or out of a sandbox; see *COPYING*.

*forward* _NAME_ [_LOCAL_:]_PORT_
	Leads a local port to a port in the sandbox, until it is interrupted; see *sbx.port*(7).

*preview* _NAME_ _PORT_
	Prints a link at which a browser reaches the web server on that port of the sandbox, and serves
	it until it is interrupted, the link expires or the sandbox ends. Only the last is a failure. An
	admin must have turned previews on; see *sbx-preview*(8).

## Looking at sandboxes, changing and stopping them

*list*
	Lists the caller's running and paused sandboxes, with the CPU time and the memory that the
	host has measured for each. Root sees everybody's; see *THE API'S SANDBOXES*.

*status* _NAME_
	Shows a sandbox, or how it ended, and its executions. With a network, it also shows the
	traffic and what was refused. With grants, it shows the sources.

*usage* _NAME_
	Shows the CPU time, memory and disk that a sandbox uses; see *sbx.usage*(7).

*extend* _NAME_ _TIME_
	Adds _TIME_, which may be *infinity*, to the sandbox's time to live. This is refused if the
	result would exceed *MaxTTL=*.

*update* _NAME_
	Changes a running sandbox, and wakes it first if it sleeps. What is left out stays as it is.
	If any part is refused, nothing is changed. The changes outlast a pause, and then win over
	the job file.

	*--ttl* _TIME_ lets the time to live run out that long from now, within *MaxTTL=*. It may be
	less than is left, 0 or *infinity*. Unless it is 0, it also becomes the *TTL=* that a wake
	or a clone starts with. *--idle* _TIME_ sets *Idle=*.

	*--label* _KEY_=_VALUE_ sets a label, and *--remove-label* _KEY_ removes one.

	*--network*, *--allow* and *--deny* replace the lists of destinations, and end the
	connections to what is taken away. See *UPDATES* in *sbx.network*(7).

*stop* _NAME_...
	Kills the VM at once, and returns when its disks are removed. It is not an error if the
	sandbox has already ended. With *--results*, it first fetches the results, and leaves the
	sandbox running if any did not arrive. A paused sandbox is discarded.

	With several names, it goes on after a failure, and exits with the status of the first.
	*--results* takes only one name.

## Saving and cloning

*pause* [*--disks-only*] _NAME_
	Saves a held sandbox to disk, and stops its unit. Clients that are following one of its
	commands are told that it is paused. *sbx.clone*(7) explains pauses, forks and snapshots.

	With *--disks-only*, here or for a snapshot, the files are saved and the processes are not.
	The guest then boots, on any VMM and any CPU of the same architecture.

	Writing a sandbox's memory and disks, here or for a fork or a snapshot, may take 30 minutes.
	After that the save fails, and the sandbox goes on as it was.

*resume* _NAME_
	Brings a paused sandbox back, and returns when it takes commands. If another request is
	resuming it, this waits for that one, and then fails as it does for any running sandbox.

*rollback* _NAME_ _SNAPSHOT_
	Takes a running or paused sandbox back to the files and processes of a snapshot, and returns
	when it takes commands. It keeps its name, its settings and its present rights. If this
	fails, nothing is lost.

*fork* _NAME_
	Starts clones of a running sandbox, and prints their names, one a line. It also reports any
	processes that were not reseeded. If one clone cannot start, none is kept.

*snapshot create* [*--disks-only*] _SANDBOX_ [_NAME_]
	Saves a sandbox's memory and files, and prints the snapshot's name. *run --from* and
	*create --from* start sandboxes from it.

*snapshot list*
	Lists the caller's snapshots. Root sees everybody's. The column HOLDS says "disks" for a
	snapshot of the disks alone.

*snapshot remove* [_OWNER_/]_NAME_...
	Removes snapshots, and goes on after a failure as *stop* does. Sandboxes that started from
	them keep running.

	Root may remove anybody's. _OWNER_ is a user's name or uid. Without it, _NAME_ means root's
	own snapshot, or if root has none, that of the only user who has one. If several have, the
	name is refused.

*snapshot export* *--key-file* _FILE_ _NAME_ _OUTPUT_
	Writes a snapshot, its image and its volumes to one encrypted and authenticated file. If
	_OUTPUT_ is -, it writes to standard output.

*snapshot import* *--key-file* _FILE_ _INPUT_ [_NAME_]
	Checks an exported file, and stores it as a snapshot, by default under its old name. If
	_INPUT_ is -, it reads standard input.

*snapshot extract* _NAME_ _DIR_
	Copies all of a snapshot's /workspace to _DIR_, under the same guards as results. It starts
	no VM, so it also works on a snapshot that this host cannot restore.

## Volumes and disk space

*volume create* _NAME_, *volume list*, *volume cp* _SRC_ _DST_, *volume remove* [_OWNER_/]_NAME_...
	Manage disks that outlive sandboxes. *volume create* takes *--from* _DIR_ and *--size* _SIZE_.
	*sbx.volume*(7) describes these verbs, and their JSON.

*storage*
	Shows how much the caller keeps on this host in snapshots, paused sandboxes, volumes, built
	images and tasks, and the limit; see *sbx.storage*(7). Root sees every user and every tenant
	of the API.

*df*, *prune*
	Show what takes the host's disk space, by owner and tenant, and free what nobody needs.
	*sbx.storage*(7) describes both, with the options of *prune*.

## Tasks

*task submit* _COMMAND_...
	Queues a command for a fresh sandbox, and prints the task's id; see *sbx.task*(7).

*task list*, *task status* _ID_
	List the caller's tasks, newest first, or show one task. Root sees everybody's.

*task wait* _ID_
	Waits for a task to finish, prints the output that has been kept, and exits as *run* would
	have. It can be run more than once. Ctrl-C stops the waiting, and not the task.

*task cancel* _ID_
	Aborts a task, and waits for it to end. It is not an error if the task has already ended.

*task remove* _ID_
	Removes a finished task, with its output and files.

## Images

*image build* [*--file* _DOCKERFILE_] [*--context* _DIR_] _NAME_, *image remove-cache* [_NAME_]
	Builds an image of your own from a Dockerfile, in a sandbox, or removes the caches of such
	builds. *sbx.build*(7) has the options.

*image build* _NAME_, *image import* _SOURCE_ _NAME_
	Make an image for all users of the host: from a recipe, or from a container image, a tar or a
	folder. Only root may use these verbs; see *sbx-image*(8).

*image list*, *image remove* _NAME_, *image tag* _IMAGE_ _NAME_, *image warm* _NAME_
	List and remove images, give one of your own another name, and save its started guest anew;
	see *sbx-image*(8).

## Running the host

*key create* [_NAME_], *key list*, *key revoke* [*--stop*] _ID_
	Make, list and revoke the keys of *sbx-api*(8). A new key is printed only once. With
	*--stop*, the sandboxes and tasks that the key started are ended too, and named. Only root
	may use these verbs.

*worker list*, *worker drain* [_HOST_], *worker resume* [_HOST_], *worker forget* _HOST_
	List the hosts that run tasks, stop one from taking tasks, let it take tasks again, and
	remove one that is gone; see *sbx-worker*(8). _HOST_ is a host name or a worker's id, and
	the default is this host. Only root may use these verbs.

*audit-clones*
	Checks that clones share no identity. It restores and forks sandboxes, probes each from the
	inside, and prints how many distinct values it found for each item. As a control, it does
	the same with the rewrite of identities turned off. The image needs Python. If it has numpy,
	IPython, PyTorch, Node.js, Perl, Go or a JDK, the audit probes those too.

	It exits with 1 if an item that *sbx.clone*(7) promises is repeated among the rewritten
	clones, or is not repeated in the control. For values that come from the kernel, the control
	needs to repeat only in forks, and only if the guest has no VMGenID.

	With *--pool* or *--generations*, it also checks where each clone came from.

*broker rotate-key*
	Gives the broker a new key to sign tokens with. Earlier tokens stay valid until they expire,
	or with *--revoke* are refused at once. Only root may use this verb; see *sbx-broker*(8).

*doctor*
	Says whether this host is fit for hostile code; see *sbx-doctor*(8).

# OPTIONS

Many options stand for a key of *sbx.job*(5), which gives their meaning, range and default.
*sbx.conf*(5) may change the default, and set a ceiling.

## For run and create

*--name* _NAME_
	The sandbox's name. The default is ten random letters and digits. A name that a job file has
	cannot be used.

*--image* _NAME_, *--vcpus* _N_, *--memory* _SIZE_, *--disk* _SIZE_
	The machine's image and size: *Image=*, *VCPUs=*, *Memory=* and *Disk=*.

*--disk-bandwidth* _SIZE_, *--disk-iops* _N_
	The limits on the disks' speed: *DiskBandwidth=* and *DiskIOPS=*.

*--network* none|public, *--allow* _LIST_, *--deny* _LIST_, *--network-bandwidth* _RATE_
	What the sandbox can reach, and how fast: *Network=*, *Allow=*, *Deny=* and
	*NetworkBandwidth=*. See *sbx.network*(7). *--allow* and *--deny* may be repeated.

*--label* _KEY_=_VALUE_
	Gives the sandbox a label, as *Label=* does. It may be repeated. Given to *fork*, it adds to
	the parent's labels in each clone. Given to *list*, it leaves out the sandboxes that lack
	the label.

*--grant* _SOURCE_
	Lets the sandbox use a data source: *Grant=*. See *sbx.broker*(7). It may be repeated.

*-p*, *--publish* [_ADDRESS_:]_HOST_:_GUEST_
	Leads a port of the host into the sandbox: *Publish=*. See *sbx.port*(7). It may be repeated.

*--from* _SNAPSHOT_, *--cold*
	Start from a snapshot, or boot without a template: *From=* and *Cold=yes*.

*--identical*
	Keeps the saved random state in a clone: *Rewrite=names*. *fork* takes this option too.

*--ttl* _TIME_, *--idle* _TIME_
	End the sandbox after this long, or after this long with nothing to do: *TTL=* and *Idle=*.

*--on-ttl* _ACTION_, *--on-idle* _ACTION_, *--wake* auto|manual, *--sleep-ttl* _TIME_
	Have a held sandbox pause at those limits, and wake when it is used: *OnTTL=*, *OnIdle=*,
	*Wake=* and *SleepTTL=*. _ACTION_ is stop, pause or pause-disks. See *sbx.sleep*(7).

*--workspace* _DIR_
	Gives the sandbox a copy of _DIR_ as /workspace.

*-v*, *--volume* _NAME_:_PATH_[:ro]
	Mounts one of your volumes in the guest: *Volume=*. See *sbx.volume*(7). It may be repeated.

## For run, create, exec and eval

Given to *create*, these are the defaults for each *exec* and *eval*.

*--timeout* _TIME_, *--user* _USER_, *--cwd* _DIR_
	How long the command may run, as which user, and in which folder: *Timeout=*, *User=* and
	*WorkingDirectory=*. *cp* also takes *--user*, but *eval* does not.

*-e*, *--env* _KEY_[=_VALUE_]
	Sets a variable. With no value, it passes on the caller's own variable, which must be set.
	That form keeps a secret out of the host's process list.

*--secret* _KEY_[=_VALUE_]
	The same as *--env*, but from then on the guest is cloned only with *--copy-secrets*.

*--env-file* _FILE_
	Sets the variables that an environment file lists; see *sbx.job*(5). _FILE_ may be a pipe.
	This option and *--env* may be repeated, and the last value wins.

## For run and exec

*--results* _DIR_
	Copies the results to _DIR_ once the command has ended. _DIR_ is made if it is missing.
	*eval* and *stop* take this option too. In a held sandbox, the results are everything that
	has changed since the sandbox started, and not only what this command changed.

*--results-from* _PATH_
	Takes the results from this folder of the guest, and not from /workspace. A relative _PATH_
	starts at /workspace.

*--results-deletions* ignore|report|apply
	What becomes of the files that the job deleted. With report they are listed on standard
	error, or in the JSON. With apply they are also removed from the folder of *--results*. The
	default is ignore. See *WORKSPACE AND RESULTS* in *sbx*(7) for both options.

*-t*, *--tty*
	Gives the command a terminal. It has the size of the caller's terminal, or else 80 by 24.
	*TERM* and changes of size are passed on. Standard error is then merged into standard
	output, and Ctrl-C goes to the guest.

*-n*, *--no-stdin*
	Leaves the caller's standard input unread, as *ssh -n* does. The command's input is empty.
	Use this in a loop that reads lines.

*-i*, *--interactive*
	Passes standard input on, which is the default. Letters that take no value can be joined, as
	in *-it*.

## For exec

*--shell* _SHELL_
	Runs the command as text in the kept shell of that name, a bash that keeps its folder,
	variables and functions between calls; see *sbx.shell*(7).

*--wait-for-output*
	Lets the execution end only once no process has its standard output or error open. Without
	it, the execution ends with its command, and what background processes write later is
	discarded. The timeout still applies.

*-d*, *--detach*
	Prints the execution's id, and returns without waiting. The command's standard input is
	empty, unless *--tty* gives it a terminal for a later *attach*. This option cannot be used
	with *--results*.

## For kill

*-s*, *--signal* _SIGNAL_
	A name such as TERM, SIGUSR1 or RTMIN+3, in any case, or a number from 1 to 64. The default is
	TERM.

*--kill-whom* all|main
	Whether the signal goes to all of the execution's processes, which is the default, or to its
	first alone.

## For eval

*--context* _CONTEXT_
	Runs the code in the context of that name, which has its own variables and keeps its folder.

*--language* _LANGUAGE_
	The code's language. It is the context's by default, and python for a new context. See
	*sbx.language*(7).

*--stream*
	With *--json*, also prints a line for each output as it is made.

*--figures* _DIR_
	Writes the call's figures to _DIR_, as figure-_ID_-_N_.png.

## For fork, snapshot and audit-clones

*--count* _N_
	How many clones to start, up to 4096. The default is 1 for *fork*. For *audit-clones*, which
	also takes *--image*, it is 50 for each column of the report. A control has at most 50.

*--generations* _N_
	For *audit-clones*: save _N_ sandboxes in turn, each a clone of the one before, and take an
	equal share of the forks from each save. _N_ may be up to 4096.

*--pool*
	For *audit-clones*: probe only sandboxes that have waited in the pool, except in the controls.
	This needs *Pool=auto*. The pool serves no fork, so each parent is saved as a snapshot, named
	audit-\*. If sbxctl is killed, that snapshot stays.

*--once*
	For *snapshot create*: only one sandbox may start from it.

*--copy-secrets*
	For *fork*, *snapshot create* and *snapshot export*: go ahead although the guest has seen a
	secret.

*--key-file* _FILE_
	The file that the encryption key is derived from. It may hold a passphrase, or any bytes. If
	the file is missing, *snapshot export* creates it with a random key.

*--paused*
	For *snapshot extract*: _NAME_ is one of the caller's paused sandboxes, and not a snapshot.

*--scratch*
	For *snapshot extract*: copy the files that were written outside /workspace, instead of the
	workspace.

## For preview

*--lifetime* _TIME_
	How long the link works, from a second to a year. The default is a day.

*--public*
	Lets anybody in, without a token. Only root may use it.

## For task, key and worker

*task submit* takes *--image*, *--from*, *--volume*, *--vcpus*, *--memory*, *--disk*, *--network*,
*--allow*, *--deny*, *--grant*, *--label*, *--workspace*, *--timeout*, *--user*, *--cwd*, *--env*,
*--env-file*, *--secret* and *--results-from*, as *run* does. Their values must be UTF-8. It also
takes *--results-deletions*, but not the value apply. *task wait* takes *--results*.

*sbx-api*(8) lists the options with which *key create* sets a key's rights.

*--architecture* amd64|arm64
	The task runs only on a host of that architecture. By default, any host may run it.

*--priority* _N_
	From -100 to 100. Among the caller's own tasks, a higher priority runs first. The default is
	0.

*--max-attempts* _N_
	How many times the task is started at most, if its VM or host is lost; from 1 to 10. The
	default is 3.

*--state* queued|running|finished
	*task list* shows only the tasks in that state.

*--e2b*
	The new key has the form that E2B's SDKs expect; see *sbx-e2b*(8). It works for the API too.

*--tenant* _NAME_
	The new key shares sandboxes, snapshots and tasks with that tenant's other keys.

*--no-wait*
	*task cancel* and *worker drain* return at once, without waiting for tasks to end.

## For all

*--json*
	Prints one line of JSON; see *JSON*. It may also stand before the verb.

*-h*, *--help*
	Prints the verb's options, or with no verb the verbs.

*--version*
	In place of a verb: prints the version.

# THE API'S SANDBOXES

To the host, the sandboxes and snapshots of all tenants of *sbx-api*(8) belong to the user sbx-api.
For root, *list* and *status* also show each one's tenant, the key that made it, and its id in the API.
For a task's sandbox, that is the task's id. *snapshot list --json* has the same members.

Root can write a sandbox's id wherever a verb takes the name of an existing sandbox:

```
sudo sbxctl logs sb_5e1f0c9a7b3d42e8a6c1f907
```

If a running or paused sandbox has exactly that text as its name, it is the one that is meant.

sbxctl learns all this from the API, and waits 20 seconds for it. If the API does not answer, *list*
and *status* warn and show the rest, and the sandboxes can still be used by their names.

# COPYING

```
sbxctl cp ./project "$box":              # to /workspace/project
sbxctl cp "$box":project/out.csv .
git diff | sbxctl cp - "$box":fix.patch
```

Exactly one of _SRC_ and _DST_ has the form _NAME_:_PATH_. Write a local path that contains a colon
as ./_PATH_. In the sandbox, a relative or empty path starts at /workspace. Files there are read and
written as the sandbox's user, or as *--user*.

If _DST_ is a folder or ends in a slash, the copy is put inside it. Otherwise the copy is named
_DST_. A _SRC_ that ends in /. stands for the folder's contents. A link is followed only if it is
_SRC_ itself.

A _SRC_ of *-* is standard input, which becomes the file _PATH_ once it has ended. The folders above that
file are made. A _DST_ of *-* is standard output, which gets the bytes of one file. If the copy then fails,
some of them may have been written, so check the exit status. Write a local file of that name as ./-.

## Out of a sandbox

A copy has the same guards as results, *sbx*(7), with two differences: files keep write access for
group and others, and their sizes may add up to twice *Disk=* plus 1G.

## Into a sandbox

A single file is written as *cp*(1) writes it. A symbolic link at _DST_ is followed, and a device is
written to. A file that exists keeps its mode, its owner and its hard links, and the user must be
allowed to write to it. A program that is running cannot be written to, so it is replaced by a file
with the same owner and mode.

The files of a folder replace whatever has their names, as with *tar*(1). They keep their times,
holes, hard links and symbolic links, and their modes except for the setuid, setgid and sticky bits.
Only the disk limits their size.

A file's content is collected before its name is touched. So a copy that is interrupted, paused or
forked leaves nothing of a new file, and leaves an existing one as it was. There are two exceptions
for a single file that exists. It is incomplete if the copy is cut off in its last step, while the
collected content is written into it. And if its folder takes no new files, it is written as the
content arrives.

## Files that change

A file is read to its end, whatever size it claims, so the files of /proc and /sys can be copied. A
file that is only appended to during the copy, such as a log, arrives as it was when the copy began.
If it shrinks or is rewritten, the copy fails and names it. sbx tells these cases apart by the
file's size and modification time, and by reading its first 64K and its last 4K again. So it does not
notice a change in the middle of a file that also grows; copy a database only while it is at rest.

## Sandboxes of version 0.1.0

A sandbox that version 0.1.0 started or saved keeps its old agent. That agent replaces a file
instead of writing to it, fills in holes, and gets a folder's hard links as copies. It does not
notice that a file is rewritten, and fills one that shrinks with zeroes, which is reported. Reading
from its /proc fails with *old_agent*.

# JSON

With *--json*, each verb prints the members below. The output is ASCII. A member whose name ends in
\_usec is in microseconds. If a verb fails, it prints an ending instead, with *status*, *reason*,
*exit_code*, *signal* and *message*.

*run*, *exec*, *attach*
	The execution's record, *sbx.run*(5), which may include *errno*. These members are added,
	even after a failure:

	*name*
		The sandbox's name, or null if it never got one.

	*stdout*, *stderr*
		The output, with U+FFFD for bytes that are not UTF-8.

	*stdout_base64*, *stderr_base64*
		The exact bytes. Present only for a stream that is not UTF-8.

	*stdout_dropped*, *stderr_dropped*
		How many bytes of the stream are missing from this object.

	*truncated*
		Whether any bytes are missing.

	With *--results* there is also *results*, a report as for *cp*. With *--detach*, the status
	is running, *id* is the execution's id, and *pid* is its process's. A command that may have failed for lack of a
	network has a *hint*. Without *--json*, the hint goes to standard error.

*eval*
	As for *exec*, and *outputs*, *value*, *traceback*, *figures*, *variables_kept* and more; see
	*sbx.eval*(7).

*logs*
	An object as for *attach*, or with no _ID_ an array of them.

*cancel*
	The execution's record.

*kill*
	The execution's record as it stands, and *sent*, which is false if it had ended.

*ps*
	An array of executions' records. Each also has what its request gave of *argv*,
	*environment*, *cwd* and *user*. A member is left out if it would take these beyond 12K, and
	*environment* is left out if the request had a secret.

*context list*, *context restart*
	An array of objects, or one object, with *name*, *language*, *cwd*, *started_usec* and
	*execution*. *cwd* is the folder that the context's first call named, and *execution* the id of
	the running call. Either may be null.

*context remove*
	*name*, and *removed*, which is false if there was no such context.

*shell list*
	An array of objects with *name*, *user*, *started_usec* and *execution*, which is the id of
	the running call, or null.

*shell close*
	*name*, and *closed*, which is false if there was no such shell.

*create*
	*name*, *state* and *invocation*. With *--reuse* it also has *existed*, and a paused sandbox
	has no *invocation*.

*cp*, *snapshot extract*
	A report: *complete* and *salvaged*, which are booleans; the counts *files*, *bytes* and
	*skipped*; and a *message*.

	With *--results-deletions*, a report on results also has *deleted*, an array of paths, and
	*deleted_count*. The array holds the first 10000 paths, and at most 256K of them.

*forward*
	*name*, *address*, *host_port* and *guest_port*, as soon as it listens.

*list*
	An array of objects with *name*, *invocation*, *owner* (a uid) and *state*. The state is
	starting, running, stopping, unresponsive or paused. *usage* has the host's figures, as in
	*sbx.usage*(7). For root, a sandbox of the API's has *tenant*, *api_id*, and if they are known
	*key* and *alias*.

	A paused sandbox has no *invocation*. It has *image*, *memory_bytes*, *size_bytes* and
	*paused_usec*, the time of the pause. If it paused itself it also has *sleep*, with *wakes* and
	*until_usec*, the time of its removal.

	If the sandbox's supervisor answered, the object also has the members that describe the
	machine in *sbx.run*(5). Among those, *traffic* has the network's bytes and refusals so far,
	or is null, and *grants* has the names of the sandbox's sources. It has these members too:

	*agent_features*
		An array of the optional features that the guest's agent has, such as "errno". It is
		empty for a guest that version 0.1.0 saved.

	*labels*
		An object with its labels. A paused sandbox has it too.

	*uptime_usec*
		The sandbox's age.

	*ttl_left_usec*, *idle_usec*, *timeout_usec*
		The time that is left of *TTL=*, and the values of *Idle=* and *Timeout=*. Each is
		null for infinity.

	*sleep_problem*
		Why the sandbox could not pause itself when it last tried. It is absent otherwise.

	*running*
		How many executions are running.

	*job_file_missing*
		Whether systemctl started it with no job file.

*preview*
	The API's Preview, with *url*, *origin*, *token* and *expires*, as soon as the link works.

*extend*, *update*
	As one object of *list*, without *invocation* and *owner*.

*status*
	The sandbox's record, *sbx.run*(5), and *executions*, an array of its executions' records.
	While the sandbox runs, the object also has the members of *list*. Afterwards, *state* is
	ended or paused.

*usage*
	The figures of *sbx.usage*(7).

*resume*, *rollback*, *fork*
	As one object of *list*, without *owner*; for *fork* an array of them.

*storage*
	An array of accounts. Each has *id*, *used_bytes*, *limit_bytes* unless there is no limit, and
	*snapshots_bytes*, *paused_bytes*, *forks_bytes*, *running_bytes*, *tasks_bytes*,
	*images_bytes* and *volumes_bytes*.

*df*
	*size_bytes* and *free_bytes* of the file system, and *accounts*. Each account has the
	members of *storage*, *user*, *total_bytes*, and if it is a tenant's, *tenant*. For root it
	also has *disks_bytes* and *records_bytes*, and the answer has *kinds*, as in *sbx-disk*(8).

*prune*
	*dry_run*, *freed_bytes*, and *items*: each has *kind*, *path* and *bytes*.

*pause*
	*name*, *state* and *invocation*.

*snapshot create*, *import*, *export*, *list*
	The members of snapshot.json, *sbx.snapshot*(5), and *uses*. All but *export* also print
	*size_bytes*. *list* prints an array, in which a snapshot that cannot be read has only
	*name*, *size_bytes* and *problem*, and for root *owner*.

*snapshot remove*
	*name* and *removed*, and *owner* if it was not the caller's. With several names, an array,
	as for *stop*.

*volume*, *image*, *doctor*
	See *sbx.volume*(7), *sbx-image*(8), *sbx.build*(7) and *sbx-doctor*(8).

*task*, *key*, *worker*
	The API's Task, Key or Worker, or for *list* an array of them. *key create* adds *secret*,
	the key itself. *task wait* has the members of *run* in place of *outcome* and *output*.

*broker rotate-key*
	*revoked*, a boolean.

*audit-clones*
	*passed*, *count*, *control_count*, *generations*, *pool*, *problems*, and *items*: each has
	*item*, *promised*, and the counts *restored*, *restored_without*, *forked* and *forked_without*.

*stop*
	The sandbox's record, *state*, and with *--results* the report *results*. With several names,
	an array in their order. A name that failed has *name*, *status*, *reason* and *message* there,
	and no *state*.

# SIGNALS

*SIGINT*, *SIGTERM*
	The first signal cancels the execution of *run*, *exec* or *eval*, and the results are still
	fetched. If a sandbox is still starting, the signal abandons the start. For *attach*, it
	ends sbxctl and leaves the execution running. A second signal ends sbxctl at once.

*SIGHUP*, *SIGKILL*
	These end sbxctl, but the command keeps running until it ends or times out. Its standard
	input is closed, unless that is a terminal. *attach* can reconnect to it. Its results are
	not written to the *--results* folder.

If the reader of sbxctl's output goes away, *run* and *exec* cancel the command, and exit with 141
as after SIGPIPE.

# LIMITS

A sandbox can run 128 executions and copies at once, and accepts 512 connections. *--json* holds the
output in memory, and keeps the last 256M of each stream. *list* and *status* wait 2 seconds for
each supervisor to answer.

# COMPLETION

bash and zsh complete verbs, options, and the names of sandboxes, images, snapshots and sources.

# ENVIRONMENT

*TMPDIR*
	The folder for two temporary, unnamed files: the disk that is made for *--workspace*, and a
	snapshot that is being imported. The default is /var/tmp.

# EXIT STATUS

*run*, *exec*, *eval*, *attach* and *task wait* exit with the code that *sbx*(7) gives for the
execution's ending. The other verbs, and *exec --detach*, exit with 0 on success, and otherwise with
the code for their failure, mostly 125. An interrupted *attach* exits with 130.

# EXAMPLES

Let a script reach PyPI and one other site:

```
sbxctl run --allow @pypi --allow data.example.org:443 --workspace . -- sh job.sh
```

Work in steps:

```
box=$(sbxctl create --memory 1G --ttl 1h --idle 10min)
sbxctl cp ./project "$box":
id=$(sbxctl exec --detach --cwd project "$box" -- python3 train.py)
sbxctl exec --tty "$box" -- bash
sbxctl attach "$box" "$id"
sbxctl stop --results ./out "$box"
```

Load data once, try three ways from that state, and go back to it:

```
box=$(sbxctl create --workspace ./in)
echo 'import pandas; data = pandas.read_csv("sales.csv")' | sbxctl eval "$box"
sbxctl snapshot create "$box" loaded
for clone in $(sbxctl fork --count 3 "$box"); do
    echo 'data.sample(1)' | sbxctl eval "$clone"
    sbxctl stop "$clone"
done
sbxctl rollback "$box" loaded
```

Tell the code's own failure from any other ending:

```
sbxctl run --json --timeout 10s -- python3 - <answer.py |
    jq '{status, reason, exit_code, stdout}'
```

# SEE ALSO

*sbx*(7), *sbx.eval*(7), *sbx.language*(7), *sbx.shell*(7), *sbx.mcp*(7), *sbx.clone*(7), *sbx.network*(7), *sbx.job*(5), *sbx.conf*(5), *sbx.run*(5),
*sbx.broker*(7), *sbx.port*(7), *sbx.volume*(7), *sbx.task*(7), *sbx.build*(7), *sbx-api*(8),
*sbx-image*(8)
