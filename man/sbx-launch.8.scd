sbx-launch(8)

# NAME

sbx-launch, sbx-launch.socket, sbx-launch.service, sbx-launch-config, sbx-launch-config.socket, sbx-launch-config.service - start and stop sandboxes for users

# SYNOPSIS

sbx-launch.socket++
sbx-launch.service++
/usr/libexec/sbx/sbx-launch++
sbx-launch-config.socket++
sbx-launch-config.service++
/usr/libexec/sbx/sbx-launch-config

# DESCRIPTION

sbx-launch, the launcher, does the few things for *sbxctl*(1) that need root. Its socket,
/run/sbx/launch.sock, is started at boot, and is open to root and the group sbx. To let the user alice
run sandboxes, from her next login on:

```
sudo usermod -aG sbx alice
```

For a caller, the launcher:

- starts, resumes, rolls back and stops an *sbx@.service*(8), or hands over a sandbox from the pool;
- reports how much memory sandboxes may have;
- changes a running sandbox's network, which it has *sbx-net*(8) put in force;
- opens a run's record, *sbx.run*(5);
- stores, opens, imports and removes snapshots, *sbx.snapshot*(5);
- stores, names and removes built images, *sbx.image*(5), and stores and removes volumes, *sbx.volume*(7);
- opens the disk of a caller's volume for reading, for an export;
- has systemd listen on a sandbox's published ports, *sbx.port*(7);
- says whether a task could use a snapshot or a volume, *sbx.task*(7);
- reports what a user stores, *sbx.storage*(7).

For *sbx-sleep*(8), it stores a sandbox that is pausing itself, removes one whose time is up, and
reopens a sleeper's published ports after a reboot.
For the relay of a published port, *sbx.port*(7), it wakes the sleeping sandbox that publishes it.
A relay may neither start a sandbox nor import a snapshot.

It identifies a caller by the uid that the kernel reports for the connection. A caller other than
root can act only on what it owns. If a caller disconnects while its sandbox is starting, the
launcher stops the unit. If a caller disconnects before its snapshot is stored, the snapshot is
dropped.

A caller that stops a sandbox may name the run that it means. If a later sandbox has the name by
then, that one is neither stopped nor, if it is paused, removed.

The API and the MCP servers are told of a sandbox's end before the host has freed its disks. Its
name, its share of the host and its quota are free by then, and its record is complete. A start that
needs the disk space waits for it. *sbxctl stop* returns only when the space is free.

The service starts on demand, and exits after a minute with nothing to do. It keeps no state, so
stopping or upgrading it does not affect running sandboxes. While the socket is stopped, sbxctl
cannot start or stop a sandbox or read a record, but systemctl still works.

If the launcher ends, or loses contact with systemd, before *sbx-disk*(8) has taken a request, that
start fails. It never goes on as root's sandbox. A fork, an import or a save that is under way fails
too, and the sandbox that it was made from goes on. *sbx-disk sweep* then removes what was written.
It runs whenever the service stops, and whenever the process for one request is killed.

*sbx-pool.service*(8) runs the same program, with the argument *fill-pool* or *drain-pool*.
*sbx-image*(8) runs it with *trim-pool*, which stops the members that are out of date.

# PRIVILEGES

The launcher runs as uid 0. Its only capabilities are CAP_CHOWN and CAP_SYS_RESOURCE, and it can
write only to /run/sbx and /var/lib/sbx.

A request holds names, and a machine's size, network and grants. It never holds a path of the host, a
command or an environment variable. To store an imported snapshot, a built image or a new volume, the
caller passes one open file, which the launcher copies without parsing it.

The launcher does not parse *sbx.conf*(5) or the values of a caller's settings. *sbx-launch-config*
does that for it. It also chooses which member of the pool is handed out or stopped, and decides
whether a snapshot fits in its owner's limits. It runs as the user sbx-launch-config, with
CAP_DAC_READ_SEARCH as its only capability. It listens on
/run/sbx/launch-config.sock, which only root can connect to. sbx-launch.service and sbx-pool.service
start that socket. sbx-launch-config.service exits after a minute with nothing to do, and is started
again on demand.

# LIMITS

The launcher serves 1024 requests at a time, of which 256 may be from one user other than root.
Further requests are refused as capacity. Up to 256 requests that have been answered, and only go on
to look after the pool, count for no user. A request may be up to 16K long, and must arrive within
10 seconds of the connection.

# EXIT STATUS

0 when it exits because it is idle. 1 if it was not started by its socket, or on an internal error.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx.storage*(7), *sbx@.service*(8)
