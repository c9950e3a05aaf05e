sbx.usage(7)

# NAME

sbx.usage - what a sandbox uses, and how that is measured

# DESCRIPTION

*sbxctl list* shows each sandbox's CPU time and memory. To see more of the sandbox named box:

```
$ sbxctl usage box
     CPU: 41s in 12min 5s of running; now 99.5% of one CPU
  Memory: 212M of the host's
    Peak: 260M of the host's memory

As the guest reports it:
  Memory: 96M of 212M used, and 88M of cache
   Disks: 40M of 973M used in /workspace, and 1.2M of 973M outside it
```

A program asks with *GET /v1/sandboxes/*_ID_*/usage*, or with the *usage* method of a sandbox in
its SDK. Asking is not activity, so it does not keep a sandbox from its *Idle=*, and it never wakes
one. For the host's disk space, see *sbx.storage*(7).

# THE HOST'S FIGURES

The host's kernel counts these in the cgroup of the sandbox's unit, and the guest has no say in them.
They include the VMM and the sandbox's other processes on the host, and the work of starting and
saving it. The names are those of *sbxctl --json*. The API gives times in seconds.

*cpu_usec*
	The CPU time, in total. What a member of the pool used before it was handed out does not count.

*running_usec*
	The time for which the sandbox was not paused, in total. This includes its starts.

*memory_peak_bytes*
	The most memory that it has taken. This needs the memory controller and Linux 5.19.

*io_read_bytes*, *io_written_bytes*
	What it has read from and written to the host's disks, in total. This needs the io
	controller. Reads and writes that only reach the host's page cache do not count.

*memory_current_bytes*
	The memory that it takes now, with the page cache of its disks. A page that clones share
	counts for the one that first read it. On a host without the memory controller, sbxctl gives
	the VMM's resident size instead, and the API leaves the figure out.

*cpu_percent*
	The CPU use over a fifth of a second, for which the request waits. 100 is one whole CPU.
	*list* and *status* leave it out. For an average over a longer time, take the difference of
	two totals.

The last two are present only while the sandbox runs. Any other figure that the host cannot measure
is 0.

## Totals

A total covers the sandbox's whole life. It holds across a pause, and a rollback does not take it back.
A clone starts from zero.

After a sandbox has ended, sbxctl shows its total for as long as the record of its last run is kept;
see *sbx.run*(5). The API also stores the highest total that it has seen, for a week after the end. So
the totals that it gives never fall.

Three things are lost from a total:

- the moment from when a pause has been written until the unit has stopped;
- the run that a power cut ends, except for what the API had seen of it;
- the runs before a pause that version 0.1.0 wrote.

# THE GUEST'S FIGURES

The member *guest_reported* holds what the guest says of itself. Code that is root in the sandbox can
choose these figures, so show them, but never bill or decide by them. sbx only makes sure that no total
is above the size of the machine, and that no part is above its total.

*memory_total_bytes*, *memory_used_bytes*, *memory_cache_bytes*
	As *free*(1) gives total, used and buff/cache. The total is less than *Memory=*, because the
	guest's kernel keeps some for itself.

*workspace_total_bytes*, *workspace_used_bytes*
	As *df*(1) gives them for /workspace.

*disk_total_bytes*, *disk_used_bytes*
	The same for the scratch disk, which holds whatever is written outside /workspace.

A sandbox that runs but gives no figures has *guest_error* instead. That is *old_agent* for a guest that
version 0.1.0 started or saved, and otherwise *no_answer*. The guest has 10 seconds to answer. The
question also waits for a save that is under way.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx-api*(8), *sbx.storage*(7), *sbx@.service*(8)
