sbx-disk(8)

# NAME

sbx-disk, sbx-bake, sbx-sweep.service - admit a sandbox, make its disks, and clean up after it

# SYNOPSIS

*/usr/libexec/sbx/sbx-disk prepare* _NAME_++
*/usr/libexec/sbx/sbx-disk teardown* _NAME_++
*/usr/libexec/sbx/sbx-disk sweep*++
*/usr/libexec/sbx/sbx-disk space* _REQUEST_++
*/usr/libexec/sbx/sbx-disk rehearse*|*publish* @_KEY_++
*/usr/libexec/sbx/sbx-disk bake*|*bake-as-owner* _FOLDER_ _UID_ _GID_++
*/usr/libexec/sbx/sbx-disk bake-blank*++
*/usr/libexec/sbx/sbx-disk bake-initrd* _IMAGE_++
/usr/libexec/sbx/sbx-bake

# DESCRIPTION

sbx-disk decides whether a sandbox may start, gives it its disks, and removes them when it ends.
*sbx@.service*(8) runs it, and it is not meant to be run by hand. To see why it refused a job:

```
journalctl SBX_JOB=report SBX_EVENT=refused
```

sbx-disk never parses what a guest or a VMM wrote. It starts as root, but leaves most of its work to
two kinds of child:

- A child that runs as the user sbx-reader parses sbx.conf, job files, environment files, source
  files, callers' settings and images' manifests. Such a child also decides whether a sandbox is
  admitted, which limits its unit gets, and what is pruned. Its only capability is CAP_DAC_READ_SEARCH, so it can read every
  file, but has no more right to write than any other user.
- *sbx-bake* makes an ext4 file system in a plain file, with *mke2fs*(8), and fills it with
  libext2fs. It uses no loop device, and mounts no disk. It also writes the initramfs for a boot. It
  needs no privilege, and reads a folder with whatever rights it was started with. *sbxctl*(1) runs
  it directly for *--workspace*, with the caller's own rights.

# VERBS

*prepare* _NAME_
	The unit's *ExecStartPre=*. It:

	. creates the run's record;
	. reads *sbx.conf*(5), and either the job file or the request from *sbx-launch*(8);
	. chooses the VMM, pins and verifies the image or checks the snapshot, and applies the
	  ceilings;
	. checks that the owner may have the network, the sources and the volumes that the job asks for;
	. sets the unit's limits;
	. checks that the host has room, and reserves two uids, memory and disk space. It holds a
	  lock for this, so that simultaneous starts cannot exceed the host's capacity. Before it
	  refuses, it waits for disks that are being freed;
	. builds a template if there is none, and has the kernel read the template's memory ahead;
	. copies the disks of the template or snapshot, or else makes blank disks and an initramfs;
	. counts one use of the snapshot, if there is one;
	. runs *sbx-net up*, if the job has a network.

	If a step fails, sbx-disk logs the event *refused*, with one line that says why.

	If the launcher that left a request has ended, the start is refused. Without its request,
	the sandbox would be root's.

*teardown* _NAME_
	The unit's *ExecStopPost=*, which runs as root however far the start got. It kills what
	is left of the VMM, and runs *sbx-net down* if the job has a network. It removes the disks
	and the limits that *prepare* set, and unpins the image.
	Then it writes the run's verdict, which includes an ending if the supervisor could
	not write one. Finally it logs the event *released*, and prunes old records and templates.

	If *sbx-launch*(8) asked for the sandbox and it has no job file, the teardown resets the
	unit's failed state. systemd then logs the unit as stopped, and a start that has failed as
	canceled. The events *refused* and *ended* say what happened.

	If the teardown itself is killed, the disks are removed when the next sandbox is admitted,
	or at the next boot.

*sweep*
	Removes what killed processes and power cuts have left: the disks of jobs that have ended,
	drafts of snapshots, the saved state of forks and of pauses that were cut short or resumed,
	requests of a launcher that no start is queued for, and old versions of images that were kept
	only for a running job. sbx-sweep.service runs it at each boot, and *sbx-launch*(8) when it
	stops or one of its processes is killed. It is safe to run while sandboxes run.

*space* _REQUEST_
	*sbxctl df* and *sbxctl prune* run this. _REQUEST_ and the answer on standard output are JSON
	objects. A child works the answer out as sbx-reader.

	With *measure*, the answer has *holdings*, the disks and records by owner, and *kinds*. The
	members of that are *images_bytes*, *templates_bytes*, *saved_bytes*, *volumes_bytes*, *disks_bytes*,
	*records_bytes* and *api_bytes*.

	Otherwise it has *items*, which are what can be freed, by *older_than_usec* and *records*. With
	*remove*, the templates and records among them are removed. The others are left to *sweep*.

*rehearse*, *publish*
	*sbx-template@.service*(8) runs these before and after its trial restore.

*bake* _FOLDER_ _UID_ _GID_
	Runs sbx-bake with the caller's own rights. Standard input is a file that already has the
	disk's size. It becomes an ext4 file system with a copy of _FOLDER_, whose files belong to
	_UID_ and _GID_. The copy keeps modes, times, hard links, holes and special files, but no
	extended attributes. It fails if a file cannot be read, or changes while it is read.

*bake-as-owner* _FOLDER_ _UID_ _GID_
	The same, for a job file's *Workspace=*. sbx-disk starts as root, and changes to the
	folder's uid and gid, with no other groups, before it runs sbx-bake. If the folder belongs
	to root, it changes to the VMM's uid instead, and keeps CAP_DAC_READ_SEARCH so that it can
	read the folder. No symbolic link in the folder is followed, even one that appears during
	the copy.

*bake-blank*, *bake-initrd* _IMAGE_
	These change to the VMM's uid, with CAP_DAC_READ_SEARCH, and run sbx-bake. The first makes
	an empty file system on standard input. The second writes the initramfs for the image in the
	folder _IMAGE_ there.

# ENVIRONMENT

*prepare* and *teardown* need systemd's *INVOCATION_ID*. *teardown* also reads *SERVICE_RESULT* and
*EXIT_CODE*.

# EXIT STATUS

0 on success, 125 on failure.

# SEE ALSO

*sbx*(7), *sbx@.service*(8), *sbx-net*(8), *sbx-vm*(8), *sbx.run*(5), *sbx.image*(5),
*sbx.network*(7), *sbx.source*(5)
