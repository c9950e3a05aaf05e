sbx.volume(7)

# NAME

sbx.volume - disks that outlive sandboxes, and that sandboxes can share

# DESCRIPTION

To give any number of sandboxes a data set, without copying it for each:

```
sbxctl volume create --from ./data data
sbxctl run --volume data:/data:ro -- ls /data
```

To keep files from one sandbox to the next:

```
sbxctl volume create --size 4G cache
sbxctl run --volume cache:/cache -- sh -c 'date >>/cache/log'
sbxctl volume cp cache:log .
```

A volume is a disk with an ext4 file system, and belongs to the user who made it. A job file has
*Volume=*, and uses root's volumes. *sbx-api*(8) and *sbx.task*(7) describe volumes in the API and
in tasks.

# COMMANDS

*sbxctl volume create* [*--from* _DIR_] [*--size* _SIZE_] _NAME_
	Makes a volume, which is empty or has a copy of what is in _DIR_. _SIZE_ is from 16M to 4T,
	and cannot be changed later. The default is 1G, or a quarter more than _DIR_ needs. The file
	system keeps a part of it for itself, and has room for one file in each 8K.

	The disk is first made in $TMPDIR or /var/tmp, which needs room for the files, and is then
	copied to the store. If both are on one XFS or Btrfs file system, that copy takes no time.
	_DIR_ may hold 20,000,000 files, and 200,000 in one folder.

*sbxctl volume list*
	Lists your volumes and what uses them. Root sees everybody's.

*sbxctl volume cp* _SRC_ _DST_
	Copies as *sbxctl cp* does, with _NAME_:_PATH_ for a path in the volume. _NAME_: alone is
	all that the volume holds. The copy is made by a sandbox of the default image, so the rules
	below apply to it. While a sandbox has the volume for writing, use *sbxctl cp* on that sandbox.

*sbxctl volume remove* [_OWNER_/]_NAME_...
	Removes volumes that nothing uses. Only root may name an owner.

With *--json*, a volume has *name*, *owner*, *created_usec*, *size_bytes* and *users*. Each user has
*kind* (sandbox, paused, snapshot or fork), *name* and *read_only*.

# MOUNTING

*--volume* and *Volume=* take _NAME_:_PATH_, or _NAME_:_PATH_:ro for a read-only mount. A sandbox
can have 8 volumes.

_PATH_ is absolute, has at most 255 bytes, and has no space, colon, semicolon, comma, quote, . or .. in
it. It cannot be /, /etc or /workspace, or be in /dev, /proc, /run, /sys or another volume. The folder is made if it is
missing, and what it held is hidden. The start fails if the path leads through a symbolic link.

A volume may be mounted below /workspace, where it must not hide any file. Results leave it out.

The files belong to the sandbox's user, whichever uid that is, and that includes the files of
earlier sandboxes' users. On the disk that user is always uid and gid 1000. A clone's volumes stay
with the user of the sandbox that it was made from.

Volumes are mounted with nosuid and nodev. *DiskBandwidth=* and *DiskIOPS=* apply to each.

The size of a volume does not change the time of a start. Sandboxes share a template if they have as
many read-only and as many writable volumes. The pool serves them too, except that a sandbox with a
writable volume must then be of one of the host's images.

# READERS AND WRITERS

A volume has any number of readers, or one writer. A start, a copy or a removal that would break
this is refused with the reason volume_in_use, and the message names who is in the way. If that is
a sandbox which is already ending, sbx waits for it.

[[ *This*
:[ *counts as*
|  a running sandbox
:  a reader or the writer
|  a paused or sleeping sandbox
:  the same, also after a reboot
|  a snapshot
:  a reader of its read-only volumes
|  a member of the pool
:  nothing, until it is handed out

So a volume never changes under a sandbox that reads it, or under a saved one. To replace a data set
that is in use, make a volume with another name.

The host enforces :ro. Neither root in the guest nor the VMM can write to such a volume.

# WHAT IS KEPT

When a sandbox ends in order, its guest first writes everything to its writable volumes, and the
host syncs them. That holds for the end of its command, a stop, a limit on its time, and a shutdown
of the host. The guest has *AgentTimeout=* for this, and at most a minute. The ending and its reason
are settled before, and the workload is frozen meanwhile.

The run's record then has *volumes_flushed*. If that is false, *sbxctl run* and a job file's unit
fail even though the command succeeded.

If the VM is killed or the host loses power, the volume keeps all that the guest had synced, as with
*fsync*(2). The next writer replays its journal. Until then each reader gets a private copy, in
which to do the same, and the journal has a warning. On ext4 that copy takes time and space. To
avoid it:

```
sbxctl run --volume data:/data -- true
```

If the host's disk is full when the guest writes a volume's journal, the volume becomes read-only
for the rest of that sandbox's life. Each later command then ends with the reason disk_full. The
volume keeps what was synced before, and the next sandbox can write to it again.

# SNAPSHOTS AND CLONES

A clone has the volumes of the sandbox that it was made from. It shares the read-only ones, which
cost it nothing. Of each writable one it gets a private copy, as the volume was when it was saved,
and that copy ends with the clone. A snapshot holds these copies, so the volumes themselves can be
changed or removed.

A saved guest cannot gain or lose a volume, so *--from* with other volumes is refused. A snapshot of
the disks alone boots anew, and there *--volume* replaces the saved list.

A rollback is refused for a sandbox that has a writable volume, because its old memory would corrupt
the changed disk. That includes restoring a checkpoint of *sbx.mcp*(7). Read-only volumes must be
the same in the sandbox and the snapshot.

# EXPORTS

An export of a snapshot holds all of its volumes: the copies of the writable ones, and the whole of
each read-only one. So it is as large as their files, and whoever has its key can read them.

An import keeps them inside the snapshot. It makes no volume, and uses none, even if you have one of
the same name. Its clones share the read-only disks, and get copies of the others, as above. The
disks go with the last snapshot or sandbox that has them. To get at their files, start a clone and
use *sbxctl cp*.

The disks count against the quota with what they hold, and a shared one counts once. An import is
refused unless the full sizes of its writable volumes would fit in the quota too.

# SPACE

A volume counts against its owner's quota with its full size, and as one snapshot against
*MaxSnapshotsPerUser=*; see *sbx.storage*(7). On the host's disk it takes only what has been written
to it. Purging the package removes all volumes.

The blocks of deleted files go back to the host before each save, and when the writer ends in order.
While it runs, sbx looks for them every 10 seconds. The end may take longer for that, within the time
that the guest has to write its files. A volume that takes less than 8M is left alone, except for a
save. What a killed writer had deleted goes back under the next writer.

# SECURITY

The host never mounts a volume. It reads one bit of it, without root: whether the journal must be
replayed.

The kernel of the next guest does parse the file system. A hostile writer can therefore attack the
guest of every later sandbox that has the volume, also a reader's, and it can leave any file there.
Give a sandbox a volume only if you would trust the volume's earlier writers with that sandbox's
secrets and grants.

# FILES

/var/lib/sbx/snapshots/_UID_/_NAME_.volume/snapshot.json
	Has the members of every *sbx.snapshot*(5), *size_bytes*, a random *id*, and *volume_format*,
	which is 1. sbx refuses a volume in a newer format.

/var/lib/sbx/snapshots/_UID_/_NAME_.volume/closed/disk.img
	The disk, a sparse file. Only root can enter its folder. Do not mount it on the host.

/run/sbx/jobs/_NAME_.job/volumes.json
	The volumes that a running sandbox has.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx.job*(5), *sbx.clone*(7), *sbx.storage*(7)
