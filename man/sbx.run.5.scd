sbx.run(5)

# NAME

sbx.run - the record that a sandbox leaves

# SYNOPSIS

/var/lib/sbx/runs/_INVOCATION_/

# DESCRIPTION

Each start of a sandbox leaves a record with its ending and the end of its output, even if the start
was refused. The owner reads it with *sbxctl*(1), here for the sandbox named report:

```
sbxctl status --json report
sbxctl logs report
```

This page describes the record's files, in format 1. sbx refuses a record in a newer format than its
own.

A record is a folder that is named after systemd's invocation ID. Only root can enter
/var/lib/sbx/runs. In that folder, names/_NAME_.job is a link to the newest run of a name, and
names/_NAME_._UID_ to one user's newest run of it. The file *growth* is sparse and holds no data.
Its length counts how much space records have taken since they were last pruned.

Each JSON file is one object, and is replaced by rename. *created_usec*, *started_usec* and
*ended_usec* are microseconds since the epoch.

An *ending* consists of these members. All but *status* may be null.

*status*, *reason*, *message*
	As in *sbx*(7).

*exit_code*
	Null unless the status is exited.

*signal*
	The number of the signal that killed the command, if the status is exited.

*errno*
	Linux's error number, from 1 to 4095. It is present only if the status is failed and the
	guest's agent reported one, such as for a program that was not found.

# FILES

Root writes the first four files. The supervisor writes those in data/, which hold what the guest
reported, so trust those no more than the guest.

*run.json*
	Written at the start: *format*, *name*, *invocation*, *owner* (a uid) and *created_usec*.
	*pool_cpu_usec* is the CPU time that the sandbox used while it waited in the pool, if it did.

*refusal.json*
	An ending, if the job was refused.

*forks*
	Holds no data. Its length is the number of clones that were forked from this run.

*verdict.json*
	Written last. It has *service_result*, which is systemd's result for the unit, and
	*ended_usec*. It has *cpu_usec*, *memory_peak_bytes*, *io_read_bytes* and
	*io_written_bytes*, where the unit's cgroup counts them. It also has an ending if the
	supervisor was killed before it wrote one, or if the disk had no room for refusal.json.

*data/usage.json*
	Written at the start of a run that resumes a pause. It has *format*, which is 1, and the totals
	of the sandbox's earlier runs, as in *sbx.usage*(7).

*data/outcome.json*
	The sandbox's ending, and these members, which describe its machine:

	- *image*, *vmm*, *emulated*, *vcpus*, *memory_bytes* and *disk_bytes*;
	- *network*, which is none, public or listed, and *traffic*;
	- *volumes*, if it has any: an array with the *name*, *owner*, *created_usec* and *size_bytes*
	  of each, its *path*, *read_only*, and *private* for a copy. A disk that came with an imported
	  snapshot has *imported* in place of *owner* and *created_usec*;
	- *volumes_flushed*, if it wrote to a volume; see *sbx.volume*(7);
	- *grants*, an array of the names of its data sources;
	- *on_idle*, *on_ttl*, *wake* and *sleep_ttl_usec*, as in *sbx.sleep*(7);
	- *source*, *parent*, *ordinal*, *identical* and *has_secrets*, as in *sbx.clone*(7);
	- *not_reseeded*, an array of *pid* and *name*, and *not_reseeded_count*.

	If *sbxctl run* or a job file asked for results, *results* is the report on them, as in
	*sbxctl*(1).

	*traffic* is null if there is no network. Otherwise it has:

	- *address*, the guest's address;
	- *allow* and *deny*, each list as text, or null;
	- *bandwidth_bits*, which is null for infinity;
	- *sent_bytes* and *received_bytes*, as seen from the guest;
	- *refusals*, the number of refusals;
	- *refused*, an array with the latest first. Each entry has *destination*, *reason* and
	  *count*, as in *sbx.network*(7).

*data/labels.json*
	Has *labels*, an object. The file may be missing if there are none. *labels_partial* is true
	for a guest that version 0.1.0 saved, whose other labels only the API knows.

*data/*_ID_*.json*
	An execution's record. From the start it has *id*, a string; *command*, escaped and cut to
	200 bytes; *started_usec*; and an ending, whose status is at first running.

	When the execution ends, it gains *duration_usec*; *stdout_bytes* and *stderr_bytes*, the
	lengths of the streams; and *stdout_dropped* and *stderr_dropped*, the number of bytes that
	are no longer kept.

	The guest adds *pid* once the process has started, and *cpu_usec* and *memory_peak_bytes* at
	its end. A call to a kept shell has *shell*, and at its end *state_lost*. *sbx.shell*(7)
	explains these. *user_tag* is the tag that a caller of the API gave.

	A call to the interpreter has the command eval, *context* and *variables_kept*. A command that
	may have failed for lack of a network has *hint*, a text for a person or a model to read. An
	execution that the API started has *tag*, which lets a retried request find it.

*data/*_ID_*.stdout*, *data/*_ID_*.stderr*
	The end of the execution's output; see *RINGS*. A stream that stayed empty has no file.

*data/*_ID_*.report*
	The interpreter's report on a call that had no client, of up to 48M. It is a line of JSON for
	each output, and then a summary in JSON with no newline.

# THE SANDBOX'S RECORD

What *sbxctl status* shows as the sandbox's record is run.json, merged with refusal.json,
data/outcome.json and verdict.json in that order. If several files have the same member, the first
wins.

If no file has an ending, the sandbox is running as long as its unit is. Otherwise it has vanished,
with the reason vm_died. If an execution is still marked as running in a sandbox that has ended, it
vanished with the sandbox.

# RINGS

A ring is a file that holds the last 1M of a stream. It begins with two little-endian 64-bit offsets
into the stream, _start_ and _end_, and holds the bytes from _start_ up to _end_. So _start_ is also
the number of bytes that were dropped. The byte at offset _N_ of the stream is at position 16 + _N_
mod 1048576 in the file.

The writer raises _start_ before it overwrites old bytes, and raises _end_ after it has written new
ones. So a reader must read the header again after reading the bytes, and keep them only if _start_
has not passed them. If a write fails because the disk is full, those bytes and all earlier ones
count as dropped.

# A FULL DISK, AND A POWER CUT

When a sandbox or a command starts, sbx reserves room for its ending, in a file with the same name
and a dot in front. So the ending can be recorded even on a full disk, unless the file system copies
on write. A full XFS can refuse to rename that file, so a sandbox's ending is read from it if no other
file has one. A command whose ending cannot be written has no record, and only its client and
the journal learn how it ended. That can happen if it starts when the disk is already full. A detached command is refused as no_space in that case.

If the unit has no caller, as for a job file, the record is synced to disk before the guest runs,
and again before the unit ends. Results are synced before they are reported as complete, unless they
were salvaged.

For a caller of *sbxctl*(1), sbx does not wait for the disk, so a power cut can lose the last
seconds of a record. The run or the execution may then be missing, or may show as vanished although
its client was told how it ended. Output from the last half minute may count as dropped. sbxctl does
not sync the files that it writes for its caller.

# RETENTION

A sandbox keeps the records of its running executions. Of the finished ones, it keeps the newest
1000, with up to 64M of output.

*systemd-tmpfiles*(8) removes a run's record a week after the run ended. In a run that has ended, it
also removes each execution's record a week after that execution ended. To change these times,
override tmpfiles.d/sbx.conf.

If the records of ended runs exceed *RunsMaxUse=* in *sbx.conf*(5), some are removed sooner,
starting with the oldest of the user who takes the most space. Each record counts as at least 256K,
and each user's newest record is always kept.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx.conf*(5)
