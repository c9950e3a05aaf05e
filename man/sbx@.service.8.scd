sbx.service(8)

# NAME

sbx@.service, microvm.slice - the units that sandboxes run in

# SYNOPSIS

*systemctl start* [*--wait*] *sbx@*_NAME_++
*systemctl stop sbx@*_NAME_++
*systemctl edit sbx@*_NAME_|*sbx@.service*|*microvm.slice*

# DESCRIPTION

Every sandbox is an instance of sbx@.service in microvm.slice, whether systemctl or *sbxctl*(1)
started it. To run the job file /etc/sbx/jobs/report.conf, *sbx.job*(5), and read its output:

```
systemctl start --wait sbx@report
journalctl -u sbx@report
```

*systemctl start* returns once the guest is ready, or with *--wait* once the job has ended. If a
sandbox of that name is paused, the start resumes it. If there is no job file, it starts a held
sandbox with the default settings, and the status line and the journal say that no file was found.
*systemctl enable* starts a job at boot.

*systemctl status* shows what the sandbox is doing: booting, restoring, running a program, idle,
saving or copying out results. Afterwards it shows how the sandbox ended. *sbx*(7) lists the journal
records.

*systemctl reload* does not read the job file again. It is how *sbxctl update* puts a new network in
force; see *sbx-net*(8).

*systemctl stop* kills the VM at once, without warning the guest. A job file's results are then
salvaged from its disk.

The unit's main process is *sbx-vm*(8), and *sbx-disk*(8) and *sbx-net*(8) run before and after it.
The unit also starts the sockets of *sbx-broker*(8), sbx-net and *sbx-sleep*(8). While a sandbox sleeps, its
unit is inactive; see *sbx.sleep*(7).

# SUCCESS AND FAILURE

The unit of a job file with *Exec=* succeeds if the command exited with 0 and all of its results
arrived. Any other ending, including *systemctl stop*, fails the unit with the exit code that
*sbx*(7) lists.

A held sandbox's unit succeeds if the sandbox was stopped or paused, or reached its *TTL=* or
*Idle=*, and all of its results arrived.

A unit that sbxctl started is never left in the failed state, because its caller is told how it
ended. The ending is in the journal too.

# LIMITS

There are two kinds of limit. The keys of *sbx.job*(5) set the size of the guest. systemd's
settings, *systemd.resource-control*(5), cap the whole unit: the VMM with its guest, the supervisor,
and any sbx-proxy and sbx-front. A cap never resizes a guest.

|[ *Sizes the guest*
:[ *Caps the unit*
:< *The cap, unless an admin sets it*
|  Memory=
:  MemoryHigh=
:  Memory= plus the VMM's overhead
|  Memory=
:  MemoryMax=
:  MemoryHigh=, plus 1/32 of that, plus 16M
|  VCPUs=
:  CPUQuota=
:  100% for each of VCPUs=, plus 100%
|  -
:  CPUQuotaPeriodSec=
:  20ms
|  -
:  TasksMax=
:  256 plus the guest's CPUs
|  -
:  MemorySwapMax=
:  0

*TasksMax=* counts threads on the host, and not the guest's processes. *Disk=*, *DiskBandwidth=* and
*DiskIOPS=* are enforced by the VMM, and *NetworkBandwidth=* by the kernel, so they need no cap on
the unit. The ceilings in *sbx.conf*(5) limit what a job or a caller may ask for.

The overhead is the sum of 1/128 of *Memory=*, 48M if there is a network, 48M if there are grants,
and these:

|[ *VMM*
:[ *Fixed*
:[ *For each CPU*
|  Firecracker
:  48M
:  1M
|  QEMU
:  96M
:  2M
|  QEMU, emulating
:  288M
:  2M

microvm.slice caps all sandboxes together. It allows no swap, has the same short period, and gets
its other defaults from *sbx-generator*(8). Its *MemoryMax=* also decides how many sandboxes are
admitted, each with *Memory=* plus its overhead; see *MemoryOvercommit=* in *sbx.conf*(5).

## CPU time

The extra 100% is for the VMM's I/O, the supervisor, sbx-proxy and sbx-front, so that a busy guest
does not stall its own commands, deadlines and network. The guest cannot compute with it, because
each of its CPUs is one thread on the host. It can make sbx use it, by heavy I/O.

If *VCPUs=* is not a whole number, the VMM is also held to exactly *VCPUs=* in its own cgroup, *vmm*.
That includes the VMM's I/O.

## The page cache

The host's cache of a sandbox's disks, saves and record counts against its unit, and may use
whatever memory the guest has not touched. At *MemoryHigh=*, the kernel drops clean pages, sbx has
the dirty ones written, and a writer that is faster than the host's disk is slowed down. So heavy
writing makes a sandbox slow, and does not end it.

The room up to *MemoryMax=* is what the kernel needs to slow a writer down, to 4 MB/s or less. It is
used only while the disk catches up, and admission does not reserve it.

# OVERRIDING LIMITS

An admin's setting always wins, and no caller can exceed it. At each start, sbx sets *MemoryHigh=*,
*MemoryMax=*, *CPUQuota=* and *TasksMax=* as runtime properties, and it removes them when the sandbox
ends. If the unit's file or one of its drop-ins assigns one of these, whether higher or lower, sbx
leaves that one alone.

With an admin's *MemoryMax=*, sbx puts *MemoryHigh=* the usual room below it, but never below what
the guest and its overhead need. An admin's *CPUQuota=* caps the guest and its control path
together, so make it larger than *VCPUs=*.

If a guest and its overhead do not fit under the *MemoryMax=* of the unit or the slice, the start is
refused as over_limit, and the message gives both numbers.

On a running sandbox:

- *systemctl set-property* takes effect at once. The setting also applies to later runs of that
  name, or with *--runtime* until the next boot. *systemctl revert* removes it, together with the
  unit's drop-ins.
- A new drop-in takes effect at the daemon-reload if its name sorts after sbx's own drop-ins, which
  begin with 50-. The override.conf of *systemctl edit* does. A drop-in that sorts earlier applies
  from the next start.
- Setting *MemoryMax=* below what the VM uses ends the sandbox as host_oom.
- To give a sandbox more memory for the page cache, raise both *MemoryHigh=* and *MemoryMax=*.

# OTHER SETTINGS

*TimeoutStartSec=* is 30min, which limits the copying of a large workspace. *TimeoutStopSec=* is
2min, which limits its salvage. A job's own deadlines are set in *sbx.job*(5), and a daemon-reload
does not move them.

*User=*, *Environment=* and similar settings in a drop-in apply to sbx's programs on the host, and
not to the guest. Those programs must start as root. Leave *Delegate=*, *KillMode=* and *OOMPolicy=*
as they are, or sbx cannot record why a sandbox ended. A sandbox does not start
without *PrivateNetwork=yes*.

# EXAMPLES

Keep all sandboxes together to 16G and four cores:

```
systemctl set-property microvm.slice MemoryMax=16G CPUQuota=400%
```

Slow one down while it runs:

```
systemctl set-property --runtime sbx@report CPUQuota=20%
```

Limit every sandbox to one core, together with its VMM and supervisor, in
/etc/systemd/system/sbx@.service.d/cpu.conf. A guest that asks for less still gets only that:

```
[Service]
CPUQuota=100%
```

# SEE ALSO

*sbx*(7), *sbx.job*(5), *sbx.conf*(5), *sbx.network*(7), *sbx-generator*(8), *systemctl*(1),
*systemd.resource-control*(5)
