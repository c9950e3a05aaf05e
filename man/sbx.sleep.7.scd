sbx.sleep(7)

# NAME

sbx.sleep - sandboxes that pause themselves, and wake when they are used

# DESCRIPTION

A sandbox normally ends when it has been idle for two minutes, or has run for fifteen. To have it
pause instead, here after ten idle seconds:

```
box=$(sbxctl create --on-idle pause --on-ttl pause --idle 10s)
sbxctl exec "$box" -- mkdir -p project/src
sleep 20
sbxctl list                         # its state is paused
sbxctl exec "$box" -- ls project    # wakes it, and runs
```

A sandbox that has paused itself is a *sleeper*. It is stored as *sbxctl pause* would store it, with
its processes, memory and files. It has no unit, and uses no memory or CPU. Its state is paused.

The keys are *OnIdle=*, *OnTTL=*, *Wake=* and *SleepTTL=* in *sbx.job*(5). sbxctl has an option for
each, and the API has *on_idle*, *on_ttl*, *wake* and *sleep_ttl_seconds*. A clone has the settings
of the sandbox that it was made from. The sandbox of *sbxctl run* or of a task never pauses.

# WAKING

Any request that needs the guest wakes a sleeper, waits for it, and is then served: a command, a
file call, a connection to a port, a snapshot or a fork. So does a change to its limits.
*sbxctl resume* wakes it too. With *Wake=manual* only a resume does, and other requests are refused
as for a sandbox that was paused by hand.

*sbxctl list*, *status*, *usage*, *logs*, *ps* and *shell list* neither wake a sandbox nor keep it
awake, and neither do their counterparts in the API. The last two show what a paused sandbox was
saved with. Reading an execution that has ended does not wake it.

Each request is served exactly once, however many arrive together. A request that arrives while the
sandbox is being stored waits until it is, and then wakes it.

A woken sandbox has its whole *TTL=* again, or what it had left if that is more. *MaxTTL=* in
*sbx.conf*(5) counts all the time that a sandbox has been awake, and always ends it. The sandbox
keeps its name, labels, environment, secrets, grants and allowed destinations. Its network
connections are lost; see *sbx.clone*(7).

A wake needs room on the host, as any start does. If there is none, the request is refused with the
reason *capacity* or *no_space*, and the sandbox sleeps on. A tenant's sleeper counts against
*--max-sandboxes* the whole time, so a wake never exceeds that. It does not count against
*MaxSandboxesPerUser=* until it is woken.

*sbxctl pause* turns a sleeper into a sandbox that was paused by hand, which nothing wakes and no
time limit removes. It wakes the sandbox to do so. With *Wake=manual* it changes nothing.

# FALLING ASLEEP

With *OnIdle=pause*, the sandbox pauses after *Idle=* with no execution or copy in progress and no
traffic on a port. Processes in the background are saved, and go on after the wake.

A command that was started with *exec --detach*, or with an SDK's *start*, is an execution in
progress, and keeps the sandbox awake for as long as it runs. So start a server as a background job:

```
box=$(sbxctl create --on-idle pause --publish 8080:3000)
sbxctl exec --shell main "$box" -- 'python3 -m http.server 3000 >server.log 2>&1 &'
```

With *OnTTL=pause*, it pauses when *TTL=* runs out, whatever it is doing. A request or a
connection that is under way gets up to 30 seconds from its start to finish. A command that takes longer is saved too. Its
caller is told that the sandbox is paused, and can attach to the execution again, which wakes the
sandbox. A copy that takes longer is dropped, and must be made again. Any pause resets the
connections to ports that are still open.

With the value pause-disks, only the disks are stored. That takes less time and room, but every
process is lost, and a wake boots the sandbox.

A stop of the unit or a shutdown of the host does not put a running sandbox to sleep. It ends it.

A sleeper's memory is on the host's disk, with any secret that the guest has seen.

# HOW LONG IT SLEEPS

A sleeper that nothing has woken for *SleepTTL=* is removed. The default is a week, and the host's
ceiling is *MaxSleepTTL=*. The time is fixed when the sandbox falls asleep, and runs while the host
is off. *sbxctl status* shows it. Afterwards the sandbox's status is vanished, with the reason
*sleep_ttl*, and its executions' output is gone.

*sbxctl stop* removes a sleeper at once.

# WHEN IT CANNOT BE STORED

A sleeper counts against its owner's quota as any paused sandbox does; see *sbx.storage*(7). A
tenant's limit is that of its most generous key. If the pause does not fit in the quota or on the
disk, the sandbox runs on with nothing lost. *sbxctl status* and the API's *sleep_problem* give the
cause, and the journal has the event *sleep_failed*.

The sandbox tries again after 5 seconds, and then at doubling intervals of up to 30 minutes.
Meanwhile neither *TTL=* nor *Idle=* ends it, and a request gives it a new *TTL=* as a wake would.
If it is neither stored nor used for *MaxPauseDelay=*, a day by default, it ends with the reason
*pause_failed*. It never runs on for longer than its *SleepTTL=*. A hostile guest can make its own
pause fail, so on a host that must end guests on time, lower *MaxPauseDelay=* or set *MaxTTL=*.

# JOB FILES

This server runs only while it has visitors:

```
[Sandbox]
Workspace=/srv/site
Exec=python3 -m http.server 8000
Publish=8080:8000
Timeout=infinity
OnIdle=pause
```

If a job file has *OnIdle=pause*, its *Exec=* does not count as activity. The command is saved with
the sandbox, and the job still ends when the command does. A job with *Exec=* pauses only if its own
file says so, and not because of a default in *sbx.conf*(5). It cannot have *Results=* or
pause-disks as well, and cannot be paused by hand.

The unit of a sleeper is inactive, and has succeeded. *systemctl start* wakes it, and does not run
*Exec=* again. *systemctl stop* has nothing to stop, so the sandbox sleeps on and can still be woken.
To remove it, so that the next start begins anew, use *sbxctl stop*.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx.job*(5), *sbx.conf*(5), *sbx.clone*(7), *sbx.storage*(7), *sbx-sleep*(8)
