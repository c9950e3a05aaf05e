sbx.task(7)

# NAME

sbx.task - commands that queue until some host has room

# DESCRIPTION

A task is a command that waits in a queue until some host has room, and then runs in a fresh
sandbox. This submits one, waits for it, and fetches its results:

```
id=$(sbxctl task submit --workspace ./in -- python3 chart.py)
sbxctl task wait --results ./out "$id"
```

Programs do the same through *sbx-api*(8). On a single host, this needs no set-up.

A task consists of an image or a snapshot, input files, a command and its limits. Its ending, the last 1M of each
output stream and its result files are kept for *TaskRetention=*, which is a week by default. For
several steps that share state, use a held sandbox instead. Such a sandbox does not queue, so a full
host refuses it.

A task is *queued*, *running* or *finished*. It belongs to the *tenant* of the key that submitted
it, or to the tenant user:_NAME_ if it came from sbxctl. Only that tenant and root can see it.

Settings that a request leaves out get the defaults of the host that receives the request. A task
has no standard input, and no network unless it asks for one. To grant a source to a task, the user
or the key must be allowed to grant it, and the source must also have sbx-api in its *Users=*.

*sbxctl task status* says what a queued task waits for, and so does the member *waiting* in the API.

# STARTING FROM A SNAPSHOT

One set-up can serve any number of tasks. Here set-up and rollout are programs in the current folder:

```
box=$(sbxctl create --allow @pypi --workspace .)
sbxctl exec "$box" -- ./set-up
sbxctl snapshot create "$box" ready
for seed in $(seq 1000); do
	sbxctl task submit --from ready --network none -- ./rollout "$seed"
done
```

In the API, the member *snapshot* has the id of one of the tenant's snapshots. Each attempt is a clone,
with the snapshot's files, processes and environment, and is one of its uses; see *sbx.clone*(7). The
host that receives the task must have the snapshot.

The task has the snapshot's image and sizes. It also has its network and grants, unless it asks for
others. The submitter needs the rights for all of these when the task is submitted, as if it had
asked for them. The timeout is the task's own.

Input files are copied over the snapshot's /workspace, with the rights of the task's user. The results
and deletions are what changes after that, and so do not include the set-up. The folder of the results
may hold about a million entries. With a snapshot from version 0.1.0, the results also include what
the saved sandbox had changed, and the input files.

A snapshot that was made with *--once* serves one attempt of one task, whatever *--max-attempts*
says. Other tasks that name it fail as *spent*.

A task means the snapshot as it was when the task was submitted, and never a later one of the same
name. It waits for a host that has that snapshot, and whose VMM and CPU can resume it. A task does not
keep a snapshot from being removed. Once no host is left that could start it, it fails without an
attempt, as *no_snapshot*, *spent*, *incompatible* or *bad_snapshot*.

To let more hosts of a fleet run the tasks, export the snapshot and import it on each, under the same
name and as the user of the same name; see *sbx.snapshot*(5). Queued tasks find a copy within a
*TaskLease=*. For a tenant's snapshot, an admin does that with *sudo -u sbx-api -g sbx sbxctl*,
and the snapshot's id is its name. Such a copy counts against no tenant, and stays until the admin removes it.

# VOLUMES

A task can mount its submitter's volumes; see *sbx.volume*(7):

```
sbxctl task submit --volume corpus:/data:ro --volume scores:/out \\
    --workspace . -- ./score
```

The task runs on the host that has them. It waits
while another sandbox's use of one is in its way, and that costs it no attempt. So tasks that write to one
volume run one after the other, and later tasks that only read it wait for them. If a volume is removed, the
tasks that wait for it fail as *no_volume*, even if a new one gets its name.

When a task has finished, all that it wrote is in the volume, and the volume is free. If its guest could not
finish writing, a task that exited fails as *volume_not_flushed*. A second attempt finds whatever the first
one had synced.

A task from a snapshot has the volumes of that snapshot, with a private copy of each writable one. It can
name others only if the snapshot is of the disks alone.

# ORDER

Each host has a *worker*, *sbx-worker*(8), which takes tasks from the queue and runs up to *TaskSlots=*
of them at a time. It holds a *lease* on each, which it must renew within *TaskLease=*.

A worker with a free slot first chooses a tenant. It takes the one with the fewest tasks running,
and among those the one that was served longest ago. Of that tenant's tasks, it takes the one with
the highest priority, and among those the oldest. So priorities only order a tenant's own tasks, and
neither a high priority nor a long queue keeps another tenant waiting. A running task is never
preempted.

A worker skips a task if it lacks the task's image, sources or secrets key, if its host is not of the
task's *--architecture*, or if the task's memory, CPUs or disk exceed the host's ceilings. It does
not check *MaxTimeout=*, *MaxTTL=* and *MaxAllow=* in advance. A task that exceeds those fails on the
host that takes it, so use the same values on all hosts of a fleet.

A worker takes a task only when there is enough free memory for it. So that small tasks cannot keep
a large one waiting for ever, the worker holds them back if the next task would fit once its running
tasks have ended:

- The tenant's smaller tasks wait for the large one.
- If other tenants' tasks are using the memory, then all tenants' tasks wait, for 5 minutes in every
  20.

If no known host could ever run a task, it finishes as *failed*, with the reason *unschedulable*.
The message says what the closest match among the hosts lacks. A host that is drained or down still
counts as known, until it has been silent for a week or *sbxctl worker forget* removes it.

# ATTEMPTS

Each start of a task is an attempt, and runs as the job _ID_._N_, in the unit sbx@_ID_._N_.service.
That unit may exist while the task is still queued; see *sbx-pool.service*(8). Users cannot give
such a name to a sandbox of their own.

The task is tried again if its sandbox vanished, if the host failed to start it, or if the host's
lease expired. After *--max-attempts* such attempts, 3 by default, the last one's ending becomes the
task's. For an expired lease, that is *vanished* with the reason *host_lost*. If a host turns out to
be full, that does not count as an attempt.

These endings are final, and are not retried: an exit with any code, a timeout, running out of
memory, and a command that cannot start.

A task gets exactly one result. Once it has passed to another host, anything that the old host
reports is rejected. But its command can run more than once. If a host is cut off from the database,
its attempt can even run at the same time as the next one. Use *--max-attempts 1* if that would do
harm.

The input files keep their modes, times, links and holes. Devices, FIFOs and sockets are left out.
*sbxctl task submit --workspace* warns of those, and fails if a file cannot be read or changes while
it is read. A tar is checked when the task is submitted, by the rules in *sbx-api*(8).

The results are the files that the command made or changed in /workspace, up to *TaskMaxFiles=*, and
under the guards in *sbx*(7). They are fetched however the command ended, unless the sandbox
vanished. *results_from* takes them from another folder. With *results_deletions* set to report, the
task's *results* name what it deleted. On a worker of version 0.1.0, a task with either of them fails
without running.

# SECRETS

Variables that are given with *--secret* are encrypted in the task store, and can be decrypted only
together with the task's own command and files. If one cannot be decrypted, the task fails as
*bad_task*. Variables that are given with *--env* are stored unencrypted.

The encryption key is not in the store. It is /etc/credstore/sbx.tasks.key if that exists, and
otherwise /var/lib/sbx/api/tasks.key, which is made on first use. Only hosts with the same key can
take the task.

When the task ends, both kinds of variable are deleted, together with its input files and all but
the first 200 bytes of its command line. The database's logs and backups may keep the old bytes for
a while.

# A FLEET

A fleet is several hosts that share one queue. On PostgreSQL 15 or later, create a role, and a
database that it owns. Then, on every host, put the role's password in /etc/credstore/sbx.tasks.password,
and the certificate of the authority that signed the server's in /etc/sbx/db-ca.pem. Write this
in /etc/sbx/sbx.conf, and run *systemctl restart sbx-api sbx-worker*:

```
[Host]
TaskStore=postgresql://sbx@db.example.org/sbx?sslmode=verify-full&sslrootcert=/etc/sbx/db-ca.pem
```

The first host to connect creates the tables. Tasks can then be submitted and read through any host.
Tasks in a host's own SQLite store are not moved, and reappear if you remove the setting.

A task with secrets runs only on a host that has the key. To let such tasks run on every host, copy
one host's /var/lib/sbx/api/tasks.key to /etc/credstore/sbx.tasks.key on each. Otherwise they run
where they were submitted.

Hosts of version 0.1.0 can stay in a fleet. They leave a task to the others if it has a built image, a
snapshot or volumes, or asks for arm64.

There is no coordinator. Workers lease tasks with SKIP LOCKED, and time their leases by the
database's clock. Any worker takes back a task whose lease has expired. A worker that has just
connected waits for one *TaskLease=* before it does that, so a restart of the database costs no task
an attempt.

*TaskStore=* may list several hosts, and the first that accepts writes is used. An address that does
not answer is given up on after a sixth of *TaskLease=*, but at least 2 and at most 10 seconds. To
choose another time, put connect_timeout in the connection.

Each worker holds one connection to the database, which must support LISTEN. It briefly opens
another at the start and at the end of each task. Each host's API holds up to 4 connections, and
briefly opens up to 8 more.

Whoever can write to the database can read all output, and can run commands in a sandbox on every
host. Those commands can have any network and source that the user sbx-api may have there. Users
with the same name on two hosts are the same tenant.

# LIMITS

A tenant's queued tasks may ask for 256 different combinations of image or snapshot, size, network,
grants and volumes.

The files and output of a tenant's tasks may take *TaskMaxUse=* in the store. Tasks of under 64K are
not counted. Above that limit, submissions are refused and result files are left out.

A store on this host also counts against the tenant's or user's limit in *sbx.storage*(7), and there
small tasks count too.

About the newest 100000 of a tenant's finished tasks are kept.

# THE STORE

Without *TaskStore=*, the store is the SQLite database /var/lib/sbx/api/tasks.db. The table
sbx_schema has the schema's version, which is 1. When a program connects, it migrates an older
schema in one transaction, and refuses a newer one. So once one host of a fleet has been upgraded,
upgrade the others too. Times are microseconds since the epoch.

*sbx_tasks*
	A row for each task. *attempt* is increased each time that a worker leases the task, and
	each write by that worker must name the current value. *attempts* is the number of attempts
	that count towards the limit. *summary* and *result* are JSON. *lane* combines the tenant
	with what the task needs from a host.

*sbx_task_files*
	The task's data. Before it ends, that is *order*, which is the request as JSON; *secrets*;
	and the tars *archive* and *files*. Afterwards it is *stdout*, *stderr* and the tar
	*results*. *secrets* is the byte 1, a nonce, and JSON that is encrypted with
	XChaCha20-Poly1305.

*sbx_workers*
	A row for each host, with a description in JSON of what it can run. That includes what it has
	found out about the snapshots and volumes that queued tasks need.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx-worker*(8), *sbx-api*(8), *sbx.conf*(5)
