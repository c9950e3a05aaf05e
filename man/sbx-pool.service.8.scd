sbx-pool.service(8)

# NAME

sbx-pool.service - keep sandboxes ready in advance

# SYNOPSIS

*systemctl start*|*restart*|*stop sbx-pool*

# DESCRIPTION

The pool makes starts faster, by keeping sandboxes ready for callers. It needs no setting up. Here
the third command gets a sandbox that is waiting for it:

```
sbxctl run -- true
sbxctl run -- true
sleep 2; sbxctl run -- true
```

A member of the pool is already restored and has its own identity. It is an ordinary
*sbx@.service*(8), under the same limits, and is used only once. The sandbox keeps the member's
name, and its deadlines start when it is handed out. If no member is ready, a sandbox is started as
usual.

A member is also warm. It has run a trial command, so its first real command is about as fast as
later ones. The trial leaves no file and no record, and in a snapshot's member it runs no program
from the snapshot's disks.

A member runs no workload while it waits, and can reach neither its network nor a data source.
A snapshot's hooks, which *sbx.clone*(7) describes, run when the member starts.
*sbxctl list* and *sbxctl usage* leave it out, it counts against no user's limits, and it leaves no
record unless it is used. *systemctl status* shows it as waiting in the pool.

Members give way. If a start needs their memory, disk space, uids or places under *MaxSandboxes=*,
they are stopped first. They are also stopped if a snapshot, a fork or a pause finds the disk too
full, also when a sandbox pauses itself, and the save is then tried again.

# FOLLOWING DEMAND

With *Pool=auto* in *sbx.conf*(5), which is the default, the pool keeps members for each shape that
a user has started twice within *PoolIdle=*. A shape is all that a start says about its machine: the
image or snapshot, the sizes, the network and the grants. The workspace, the variables, the
user and the deadlines are no part of it. A member serves only the user that it was started for. The
API's tenants count as one user, but a tenant gets a member only of a snapshot or an image that it
may use.

The pool serves *sbxctl run*, *create* and *mcp*, and the API and all that is built on it. It
begins with one member of a shape. Starts that find none ready raise the number, up to as many as
came within one second, and further if members start more slowly than they are taken. The number
halves for each *PoolIdle=* in which every start was served. A member ends by itself once it has
waited for *PoolIdle=*, so an idle host has none.

*PoolMaxMembers=* and *PoolMaxMemory=* limit the whole pool. When it is full, the user or the shape
with the most members gives one up. The pool remembers at most 256 shapes, and starts one member of
a shape at a time for every four CPUs. A shape whose member fails to start gets no other for 30
seconds.

No member is kept for:

- a start with a name, other than a task's, and the clones of *sbxctl fork*;
- *Cold=yes*, *Publish=*, or a *Rewrite=* other than *all*;
- a snapshot that was made with *--once*, or whose guest has secrets;
- any start, if sbx.conf has *Secret=*, or an *EnvironmentFile=* that is missing or in a home folder;
- a snapshot or a network, if *AddressPool=* has no more subnets than *MaxSandboxes=*.

A snapshot's member counts as a use of it when it is handed out. Grants are checked again at that
moment too.

# TASKS

With *Pool=auto*, the pool also keeps members for queued tasks. Whenever a task starts, the next
tasks of the same tenant and machine get a member each, for as many of them as are running, up to 64.
So in a backlog, such as many rollouts from one snapshot, a task's sandbox is prepared while
earlier tasks run.

An attempt always runs as sbx@_ID_._N_.service, and systemd cannot rename a unit. So such a member
has the name of its attempt from the start, and serves no other. *systemctl* and the journal show
the unit while the task is still queued. That is no attempt yet: *sbxctl task status* says when one
has begun. Stopping the member does not affect the task.

An attempt waits for its member if that is still starting. If the member is out of date, or was made
with other settings, it is stopped and the attempt starts as usual. A member is also stopped when its
task is cancelled or goes to another host, and when the worker drains.

These tasks get no member:

- A task that is submitted after the last start of its kind, as to an empty queue. Its id follows
  from the caller's idempotency key, so nobody can know it in advance.
- In a fleet, a task that another active host could run too, because most hosts would prepare for it
  in vain.
- A task that waits longer than *PoolIdle=* after its member has started.

# A FIXED SIZE

To keep four sandboxes ready at all times, put this in sbx.conf, and run
*systemctl restart sbx-pool*:

```
[Host]
Pool=4
```

These members have the default image and machine of sbx.conf, and serve any user who asks for just
that, with no name and no grant. The pool then does not follow demand. *Pool=0* turns it off.

This unit brings the pool to its size when it starts, and empties it when it stops. It starts at
boot if *Pool=* is a number above 0. *sbx-launch*(8) also brings the pool to its size after each
request that has no name. So to keep the pool empty, set *Pool=0*; stopping this unit is not enough.

# CHANGES TO THE HOST

A member is never handed out after a change to sbx.conf, an *EnvironmentFile=*, the host's images,
its own snapshot or built image, the VMM or sbx, or after *systemctl daemon-reload*. Removing or
replacing a snapshot, an image or a volume also stops its members.

With a fixed size, a change to an *EnvironmentFile=* in a home folder is not noticed, so restart this
unit after one.

# SEE ALSO

*sbx.clone*(7), *sbx.conf*(5)
