sbx-worker(8)

# NAME

sbx-worker, sbx-worker.service, sbx-worker.socket - run this host's share of the tasks

# SYNOPSIS

sbx-worker.service++
sbx-worker.socket++
/usr/libexec/sbx/sbx-worker

# DESCRIPTION

sbx-worker takes tasks from the queue, which is the task store, and runs them; see *sbx.task*(7). It
holds a *lease* on each of them. If it does not renew a lease in time, another host may take the task.
To see each host's worker:

```
sudo sbxctl worker list
```

It runs up to *TaskSlots=* tasks at a time, each in an ordinary *sbx@.service*(8). It runs as the
user sbx-api, with no more rights than a member of the group sbx.

The worker starts at boot, and exits at once if the host has no task store yet. *sbx-api*(8) starts
it, and wakes it for new tasks, through sbx-worker.socket. Six times in each *TaskLease=*, the
worker renews its leases, and reads its settings, images and sources again. Restart it after
changing *TaskStore=* or a credential.

# FAILURES

If the worker is stopped or killed, its tasks' sandboxes keep running, and it continues with them
when it starts again. The exception is in a fleet, if their leases have expired and another host has
taken the tasks back. After its command has ended, a sandbox waits 30 minutes for the worker to
collect the result.

While the task store cannot be reached, running tasks continue, and their results are held for a
day.

If this host fails to start a task's sandbox, the worker leases no task of that tenant for 2
seconds. The delay doubles with each further failure, up to 5 minutes.

The worker leases no tasks at all while *sbx-launch*(8) does not answer, or while sbx.conf has a
mistake that affects it, and its status then says so. Such a mistake is an unknown key, or a bad
value for any key but those of the API and the broker; see *sbx.conf*(5). If the worker finds one
when it starts, it names the line and exits.

# DRAINING

To reboot a host without interrupting a task:

```
sudo sbxctl worker drain && sudo reboot
sudo sbxctl worker resume    # once the host is up again
```

*sbxctl worker drain* tells a worker to lease no more tasks, and waits for its running tasks to
finish. The worker stays drained, even after a reboot, until *sbxctl worker resume*. Both verbs can
be given another host's name, and work from any host of a fleet.

*sbxctl worker list* shows each worker as *active*, *draining*, *drained* or *gone*. A worker is
gone if it has been silent for longer than its lease. A worker is identified by its host's machine
id and host name together.

# JOURNAL

```
journalctl SBX_TASK=task_0f3a9c1e7b5d2a4c6e8f0a1b    # its requests and attempts on this host
```

*sbx*(7) lists the events *task* and *worker*. A task's output is not logged.

# SEE ALSO

*sbx.task*(7), *sbxctl*(1), *sbx.conf*(5), *sbx*(7)
