sbx.storage(7)

# NAME

sbx.storage - what takes a host's space, and how much a user or a tenant may keep

# DESCRIPTION

Each user, and each tenant of the API, is an _account_ with a limit in bytes. To see yours, or as
root everybody's:

```
$ sbxctl storage
ACCOUNT     USED     LIMIT    SNAPSHOTS PAUSED    FORKS     RUNNING   TASKS     IMAGES    VOLUMES
user:alice  1.2G     256G     1G        190M      0         0         12M       0         0
```

A program asks with *GET /v1/storage*, or with its SDK's method for storage.

To get room back, use *sbxctl snapshot remove*, *sbxctl image remove*, *sbxctl volume remove*,
*sbxctl stop* on a paused sandbox, or *sbxctl task remove*.

# LIMITS

A user's limit is *MaxStoragePerUser=* in *sbx.conf*(5), and a tenant's is *MaxStoragePerTenant=*.
Both default to 256G, and take *infinity*. Tenants do not share a limit, although the host knows them
all as the user sbx-api. To give a tenant a higher or a lower limit than the host's:

```
sudo sbxctl key create --tenant team --max-storage 20G
```

The keys of one tenant share its use, and each request is held to the limit of its own key. A task's
results, and *sbxctl storage*, take the highest limit among the tenant's keys that are not revoked.
So does a sandbox that pauses itself. If all of the keys are revoked, all of them count.

Each host of a fleet counts for itself.

# WHAT COUNTS

*snapshots*
	Snapshots, whether they were made here or imported.

*paused*
	Paused sandboxes.

*forks*
	The saved state of a fork, while its clones start.

*running*
	Saved state that running sandboxes still hold. This is the last pause of a sandbox that was
	resumed, and the root file system and the imported volumes of a user's clone whose snapshot
	has been removed. It goes when the sandbox ends, and a new pause takes the room of the last one.

*tasks*
	The input files of tasks that are queued or running, and the output and result files of those
	that have finished. They count only if the task store is on this host. A store on PostgreSQL is
	limited by *TaskMaxUse=* alone.

*images*
	The root file systems of built images. Their started guests count as snapshots. A tenant's removed
	image does not count while only running sandboxes hold it. The files that a tenant has uploaded for
	templates count here too; see *sbx.e2b-templates*(7).

*volumes*
	Each volume at its full size, because a guest can fill it at any time; see *sbx.volume*(7).

A saved guest counts with the blocks that its files take on disk, so memory and disk space that the
guest has never used are free. Blocks that the file system shares between files count for each file.
The root file system is free while it is a hard link to an image of the host, or to the copy of one in
/var/lib/sbx/image-copies. Once it is imported, copied for this save alone, or left over from an image that is gone, it counts, but only once for all of the account's
snapshots that link to it.

Saves share most of their memory with the template or the save that their sandbox started from; see
*sbx.snapshot*(5). That base counts once for each account, with the first of its saves that has it,
whether or not the template still exists. So a first snapshot counts with all of its memory, and
further ones only with their changes. The size that *sbxctl snapshot list* shows leaves out a base
that the snapshot took from another.

These things have limits of their own in *sbx.conf*(5), and do not count:

[[ *what*
:[ *limited by*
|  a running sandbox's disks, and a save that it has not handed in yet
:  MaxDisk=, MaxSandboxesPerUser=, DiskOvercommit=, KeepFree=
|  the records of runs
:  RunsMaxUse=, which removes those of the heaviest user first
|  templates, which all users share
:  TemplatesMaxUse=
|  files on their way through the API
:  APIMaxTransfer=

# AT THE LIMIT

A snapshot, a pause, a fork, an import, a volume, a built image or a task that does not fit is
refused with the reason *quota*, which the API sends with the status 429. The message says how much it needs, what the
account uses, and the limit. Nothing is lost: the sandbox goes on as it was. Requests that are made
at the same time cannot pass the limit together.

The size of a save is known only once it is written, so a refused one takes as long as any other. One
user's imports are stored one at a time, and so are one tenant's saves.

A task that is already running is not refused. Result files that do not fit are left out, and the
task's *results* says so. If its output does not fit either, the last 4K of each stream are kept. So
the tasks that were queued before the limit was reached can pass it by 8K each.

An account is also over its limit if the limit is lowered, or if an image that its snapshots use is
removed. sbx then removes nothing. All that is stored can still be resumed, cloned with *--from*,
read, exported and removed, and new sandboxes still start.

When root pauses a user's sandbox, it counts against that user. When root pauses a tenant's with
sbxctl, it counts against the tenant, but is never refused.

# THE WHOLE HOST

*sbxctl df* also shows what no limit here counts. The largest account comes first:

```
$ sudo sbxctl df
KIND                            SIZE
images                          1.1G
templates                       412M
snapshots and paused sandboxes  3.2G
volumes                         0
disks of running sandboxes      940M
records of runs                 61M
tasks and the API's registry    18M

OWNER    TENANT  TOTAL  DISKS  SNAPSHOTS  PAUSED  OTHER SAVES  TASKS  IMAGES  VOLUMES  RECORDS
sbx-api  acme    2.9G   900M   1.5G       500M    0            12M    0       0        40M
alice    -       1.2G   40M    1G         190M    0            0      0       0        21M

The file system of /var/lib/sbx has 71G free, of 98G.
```

The first table counts a file with several links once. In the second, _other saves_ are *forks* and
*running* above. Records that the API no longer knows count for sbx-api, with no tenant. Any other user
than root sees only its own account, without its disks and records.

## Freeing space

*sbxctl prune* removes what nobody can miss, and lists it. Only root may use it. It is safe while sandboxes
run, and with *--dry-run* it only lists.

*template*
	A template that no sandbox runs from, and that has not been used for an hour or whose image
	is gone. The next sandbox of that shape builds it again.

*image*
	An old version of an image, which was kept for a sandbox that has ended since.

*leftover*
	The disks, drafts and saved state that a killed process or a power cut has left.

*record*
	Only with *--records*: the record of a run that ended over an hour ago, unless its sandbox is
	paused. Its owner loses its status and the output of its commands.

*--older-than* _TIME_ replaces the hour. A template that was used in the last minute always stays. One
call removes up to 15000 things. The sizes leave out files that have another link, but not blocks that the
file system shares between files.

It never removes a snapshot, a paused sandbox, a volume, a task or an image that has a name. Root can remove
anybody's with *sbxctl snapshot remove*, *stop*, *volume remove*, *task remove* and *image remove*.

# FILES

/var/lib/sbx/api/storage/_ACCOUNT_.tasks
	A symbolic link whose target is the number of bytes in the account's tasks, or somewhat more.
	A user's _ACCOUNT_ is uid:_UID_ here. The link is a cache, from which *sbx-launch*(8) learns
	of a user's tasks. *sbxctl storage* brings it up to date.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx.conf*(5), *sbx.snapshot*(5), *sbx.task*(7), *sbx.usage*(7), *sbx-api*(8)
