sbx.snapshot(5)

# NAME

sbx.snapshot - a saved sandbox, on the host and as an exported file

# SYNOPSIS

/var/lib/sbx/snapshots/_UID_/_NAME_.snapshot/++
/var/lib/sbx/snapshots/_UID_/_NAME_.paused/

# DESCRIPTION

To save the sandbox $box, and move the snapshot to another host:

```
sbxctl snapshot create "$box" ready
sbxctl snapshot export --key-file ready.key ready ready.sbx
```

The export makes the key file if there is none. Copy both files to the other host, and run this
there:

```
sbxctl snapshot import --key-file ready.key ready.sbx
```

*sbx.clone*(7) explains snapshots. This page describes their files. A snapshot is in format 3 if it
has *memory.changes* or volumes, in format 2 if it has the disks alone or a deny list, and otherwise in format
1. sbx refuses a snapshot in a newer format than it knows, as version 0.1.0 does with 2 and 3.

Only root can enter /var/lib/sbx/snapshots, and an owner reaches their own folder through
*sbx-launch*(8). Each owner has a separate set of snapshot names, and root starts sandboxes only from
its own snapshots. Root can list and remove anybody's; see *sbxctl*(1). sbx removes a snapshot only
when its owner or root asks.

A snapshot is written and synced in another folder, and then renamed into place. So once sbx has
reported a snapshot as made or as removed, a power cut does not undo that.

The same folder has the owner's volumes, *sbx.volume*(7), and built images, *sbx.image*(5). There
are also some temporary entries. _NAME_.fork exists while the clones of a fork
start. .paused/_NAME_.job is a link to the paused sandbox of that name. .saves and .drafts hold
saves that are in progress. *sbx-launch*(8) keeps a draft or a fork locked with *flock*(2) while it is
in use, and one that is not locked is removed by the next sweep.

*sbx.storage*(7) says how much an owner may keep.

# FILES

*snapshot.json*
	Has *format*, *kind*, *name*, *owner* (a uid) and *created_usec*. *sandbox* and *invocation*
	name the run that was saved. *imported* is present if the snapshot was imported, and
	*uses_max* if its uses are limited. *earlier_clones* is the number of clones that had been
	forked from the sandbox before. *disks_only* is true if it has no memory, and *has_changes*
	if it has *memory.changes*. A sandbox that paused itself
	has *sleep*, with *wakes* and *until_usec*; see *sbx.sleep*(7). *machine* has these members:

	*first_invocation*, *publish*
		The id of the sandbox's first run, and the text of Publish= if it has one. Only
		the resume of a paused sandbox uses them.

	*settings*
		Image=, VCPUs=, Memory=, Disk=, DiskBandwidth=, DiskIOPS= and Network=, as text.
		With a network it also has NetworkBandwidth=, and with lists Allow= and Deny=.

	*grants*
		Grant=, as text, if the sandbox had any.

	*volumes*, *volume_drives*
		If the sandbox had volumes, an array as in *sbx.run*(5), and the letter r or w for
		each one's drive. The files volume0 to volume7 are the copies of the writable ones.
		An entry with *imported* has no *owner* and no *created_usec*, and has such a file
		even if it is read-only.

	*vmm*, *vmm_version*, *emulated*, *cpu*, *cpu_features*, *link_version*
		What a host must match to restore the snapshot. They are ignored if it has no memory.

	*architecture*
		amd64 or arm64. If it is absent, it is amd64. A host of the other architecture does not
		start the snapshot, even if it has no memory.

	*cpu_masked*
		True if the guest was booted with nested virtualization and the performance counters
		hidden. If it is false or absent, the guest is restored with the CPU that it was saved
		with, and the journal says so. An imported snapshot can keep these features whatever
		this says, because Firecracker takes the CPU from *state*. See *nested* in
		*sbx-doctor*(8).

	*balloon*
		True if the guest has the device with which it gives free memory back to the host.
		If it is false or absent, the guest is restored without that device.

*uses*
	Holds no data. Its length is the number of sandboxes that have started from the snapshot.

*memory*, *state*
	The guest's RAM, as a sparse image, and the VMM's state of the devices. In a snapshot of the
	disks alone, both are empty.

*memory.changes*
	The pages that differ from *memory*, which is then a hard link to the memory of a template
	or of an earlier save. See CHANGES TO THE MEMORY.

*scratch.img*, *workspace.img*
	The disks, which are ext4. A guest wrote them, so never mount them. Read them with
	*sbxctl snapshot extract*.

*base.erofs*
	The image's root file system, as a hard link if possible. So a snapshot still works after
	its image is removed.

*sandbox.json*
	The saved supervisor state. It has:

	- *nonce*, a random value, by which a task tells the snapshot from others; see *sbx.task*(7);
	- *settings*, *environment* with its values, and *has_secrets*;
	- *last_channel* and *last_execution*, the last numbers that were used;
	- *ttl_left_usec* and *age_usec*;
	- *shells*, the names and users of the kept shells, *sbx.shell*(7);
	- *updated*, the settings that an update has changed;
	- *labels* and *labels_partial*, as in *sbx.run*(5);
	- *main_execution*, the number of a job file's command, or 0;
	- in a pause, *usage*, the totals of *sbx.usage*(7);
	- *channels*, the commands and copies that were open. An entry may have *errno*, which
	  version 0.1.0 ignores;
	- *finished*, the executions that had ended;
	- *files*, an index of the file *executions*.

*executions*
	The executions' records, rings and reports, *sbx.run*(5), one after the other. A sandbox
	cannot be saved while they take more than 384M, which only running calls of *eval* can cause.

# CHANGES TO THE MEMORY

A guest that was restored from a template or a save is saved as that memory, its *base*, and one
file of changes. The file holds all that differs from the base, however many saves lie between
them. Once the changes pass both 32M and an eighth of the base, or the guest has freed three
quarters of the base, sbx merges the two into a new *memory*, which later saves take as their base.
On Firecracker it also does that for a fork whose clones' copies of the changes would take more than
the new *memory*.

The base is a hard link, so it stays for as long as any save or sandbox needs it. Any snapshot or
template can be removed at any time. To copy snapshots with their sharing, use a program that keeps
hard links, or export them. The base still has the old content of pages that the guest has since
changed. An export does not.

A save has a whole *memory* and no changes in these cases:

- The guest was booted, and not restored. Only the pages that it has used are read.
- The folders templates, jails and snapshots of /var/lib/sbx are not on one file system.
- The base has 30000 hard links already.
- The sandbox's supervisor, the client or the running *sbx-launch*(8) is from version 0.1.0.
- The host lets no process read another's memory, as with *kernel.yama.ptrace_scope=3*. The VMM then
  writes out all of the memory, which is slow, and the journal says so. On such a host Firecracker
  cannot restore a save that has changes; export and import it.

All numbers in *memory.changes* have 64 bits and are little-endian. Offsets and sizes are in bytes,
and those in the table are multiples of 4096.

- The header has the 8 bytes "sbxmem\\n\\0", the version, which is 1, the size of the guest's
  memory, the offset of the table, and the number of its rows.
- The pages start at the offset 65536.
- The table ends the file. Each row has an offset into *memory*, a size, a kind, and for the kind 0
  the offset of the pages in this file. The kind 1 is zeroes, and 2 is memory that the guest has
  freed. The rows ascend, do not overlap, and number at most 4194304.

# EXPORTED FILES

An exported file is a header, followed by encrypted messages. It holds the memory as one image, and
so needs no other file. It has the format that its snapshot would have without changes. Numbers are little-endian.

The header has the 8 bytes "sbxsnap\\n", the format in 32 bits, a salt of 16 bytes, and the 24 bytes
that begin a libsodium secretstream (XChaCha20-Poly1305). The key is derived from the key file and
the salt with Argon2id, in 2 passes over 64M. A key file has 8 bytes to 64K. A byte order mark, and
white space at the file's end, are ignored.

Each message is the length of its plaintext in 32 bits, followed by the sealed bytes. The file's
header is the additional data.

- The first message is JSON, with *name*, *sandbox*, *machine*, *once*, and *sizes*, the sizes of
  the files. Each of the machine's *volumes* has exactly the members *name*, *path*, *size_bytes*,
  *read_only*, *private* and *imported*.
- Each following message is a 64-bit offset and up to 1M of data. The offset is into the
  concatenation of state, memory, scratch.img, workspace.img, executions, sandbox.json and
  base.erofs, followed by volume0 and so on for each volume. Bytes that no message covers are zero.
- The last message is empty, and has the final tag. Nothing may follow it.

# IMPORTING

sbxctl decrypts an import with the caller's rights, into an unnamed file in *TMPDIR*. It passes that
file to sbx-launch only once all of it has been authenticated.

The key proves who made a file, but not that the file is harmless. Whoever can import a snapshot can
put a VMM into any state, and it is the jail that contains such a VMM. In particular:

- On Firecracker, the saved state includes the disks' rate limits, so an import can lift them.
  *IOWriteBandwidthMax=* on microvm.slice still applies, and so does the cap on the network's
  bandwidth.
- An imported Allow= opens no more than an ordinary user could ask for.
- Imported grants are ignored.
- An import brings the disks of its volumes, and cannot name a volume of this host's; see
  *sbx.volume*(7).
- A snapshot of the disks alone gives the VMM no state and no kernel. Only the guest reads its bytes.
- If a snapshot that has only one use is exported, each import of it can be used once.

# SEE ALSO

*sbx.clone*(7), *sbxctl*(1), *sbx.run*(5)
