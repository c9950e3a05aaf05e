sbx-generator(8)

# NAME

sbx-generator - make the ceilings of microvm.slice, the timers of jobs and the broker's credentials

# SYNOPSIS

/usr/lib/systemd/system-generators/sbx-generator

# DESCRIPTION

sbx-generator turns sbx's configuration into units and drop-ins. systemd runs it at boot and at each
reload; see *systemd.generator*(7). To apply a new schedule or credential, as root:

```
systemctl daemon-reload
```

It logs to the kernel's log. A mistake in a job file or a source file never makes it fail.

# CEILINGS

The drop-in microvm.slice.d/00-sbx-generator.conf limits all sandboxes together, so that part of the
machine stays free for the host:

*MemoryMax=*
	The host's memory, less a reserve of a tenth. The reserve is at least 512M, but never more
	than half of the memory.

*CPUQuota=*
	95% for each CPU that is online.

*TasksMax=*
	Half of kernel.pid_max or kernel.threads-max, whichever is less.

To override these, use *systemctl edit* or *systemctl set-property*. Their drop-ins sort later, and
so they win.

# THE POOL

If *Pool=* in *sbx.conf*(5) is a number above 0, multi-user.target wants *sbx-pool.service*(8).

# CREDENTIALS

The drop-in sbx-broker.service.d/credentials.conf loads each source's credential under the source's
name; see *sbx.source*(5). The drop-in contains paths, and no secret. If a source's file has a
mistake, that is logged and the source gets no credential, so reload again after fixing it. At most
1024 sources are read.

With each credential, the broker gets a number that is derived from the source's address. This lets
it refuse to send an old credential to a new address.

At a reload, the generator first tries to decrypt each encrypted credential, and leaves it out if
that fails. It does not do so at boot.

On each run, the generator writes a new number into the drop-in, and into the file *stamp* beside
it. A running *sbx-broker*(8) compares the two, to learn that its credentials may be out of date.

# TIMERS

Each job file with *OnCalendar=* gets the timer sbx@_NAME_.timer, which timers.target wants. The
timer is accurate to a second, and does not catch up on runs that were missed while the host was
off. After adding a schedule, start its timer. Otherwise it starts only at the next boot:

```
systemctl daemon-reload
systemctl start sbx@report.timer
systemctl list-timers 'sbx@*'
```

The generator looks only at *OnCalendar=*. A job with a mistake in another key keeps its timer, and
each start then reports the mistake. If a line cannot be parsed at all, the generator uses the
events before that line.

The generator has *systemd-analyze calendar* check each expression, and leaves a bad one out. It
logs the first mistake with the job's file and line, and repeats that in the timer's description,
which *systemctl status* shows. A timer with no good expression cannot be started. *sbxctl doctor*
reports the same mistake.

At most 4096 jobs are read.

# SEE ALSO

*sbx*(7), *sbx.job*(5), *sbx.source*(5), *sbx@.service*(8), *systemd.timer*(5)
