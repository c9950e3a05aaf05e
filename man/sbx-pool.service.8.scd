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
they are stopped first. They are also stopped if a snapshot, a fork or *sbxctl pause* finds the disk
too full, and the save is then tried again.

# FOLLOWING DEMAND

With *Pool=auto* in *sbx.conf*(5), which is the default, the pool keeps members for each shape that
a user has started twice within *PoolIdle=*. A shape is all that a start says about its machine: the
image or snapshot, the sizes, the network and the grants. The workspace, the variables, the
user and the deadlines are no part of it. A member serves only the user that it was started for. The
API's tenants count as one user, but a tenant gets a member only of a snapshot or an image that it
may use.

The pool serves *sbxctl run*, *create* and *mcp*, the API and all that is built on it, and tasks. It
begins with one member of a shape. Starts that find none ready raise the number, up to as many as
came within one second, and further if members start more slowly than they are taken. The number
halves for each *PoolIdle=* in which every start was served. A member ends by itself once it has
waited for *PoolIdle=*, so an idle host has none.

*PoolMaxMembers=* and *PoolMaxMemory=* limit the whole pool. When it is full, the user or the shape
with the most members gives one up. The pool remembers at most 256 shapes, and starts one member of
a shape at a time for every four CPUs. A shape whose member fails to start gets no other for 30
seconds.

No member is kept for:

- a start with a name, and the clones of *sbxctl fork*;
- *Cold=yes*, *Publish=*, or a *Rewrite=* other than *all*;
- a snapshot that was made with *--once*, or whose guest has secrets;
- any start, if sbx.conf has *Secret=*, or an *EnvironmentFile=* that is missing or in a home folder;
- a snapshot or a network, if *AddressPool=* has no more subnets than *MaxSandboxes=*.

A snapshot's member counts as a use of it when it is handed out. Grants are checked again at that
moment too.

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
