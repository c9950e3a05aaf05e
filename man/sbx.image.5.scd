sbx.image(5)

# NAME

sbx.image - how the host's images and built images are stored and started

# SYNOPSIS

/var/lib/sbx/images/_NAME_++
/var/lib/sbx/images/.store/_ID_/++
/var/lib/sbx/snapshots/_UID_/_ID_.image/

# DESCRIPTION

The *host's images* are the admin's, and every user can start from them. A *built image* comes from a
user's or a tenant's Dockerfile, and only its owner can; see *BUILT IMAGES*. Both are in format 1, and
sbx refuses an image in a newer format than its own.

To make and remove the host's images, use *sbx-image*(8). To look inside one:

```
ls -lL /var/lib/sbx/images/python/
jq . /var/lib/sbx/images/python/manifest.json
```

_NAME_ is a relative link to a *version* of the image, .store/_ID_. A version never changes once it
is published. Versions belong to root, and all users can read them. The guest's PID 1 and agent are
not part of an image, so images need no rebuild when sbx is upgraded. The folder of images may be on
a read-only mount.

Each sandbox pins the version that it uses, with the link /run/sbx/jobs/_JOB_.job/image. A version
that has neither a name nor a pin is deleted the next time that an image is built or removed, or a
sandbox ends.

Pinning and publishing a version take a shared *flock*(2) on .store/.lock. Choosing which versions
to delete takes an exclusive one. Any other name in .store that begins with '.' is a build or a
removal that has not finished.

# FILES

*vmlinux*
	The kernel, unpacked: an ELF file on x86-64, and an Image on arm64.

*root.erofs*
	The root file system, uncompressed.

*modules.cpio*
	The kernel's modules, as an uncompressed newc archive. Its size is a multiple of 4, so that
	another archive can be appended to it.

	It holds an uncompressed modules/_MODULE_.ko for virtio_mmio, virtio_blk, virtio_console,
	virtio_net, vmw_vsock_virtio_transport, erofs, overlay, ext4 and tcp_diag, for vmgenid and
	virtio_balloon if the kernel has them, and for all of their dependencies.

	modules/index has a line for each module that is named above. The line has the module's
	name, a colon, and the modules to load in order, ending with the module itself. If the
	module is built into the kernel, nothing follows the colon.

*manifest.json*
	One object, with the members below.

# MANIFEST

*format*
	1.

*name*, *description*, *suite*, *kernel*
	The name that the image was built under, the recipe's description, the Debian release and
	the kernel's release. An imported image has no *suite*, and its description names its
	source.

*architecture*
	amd64 or arm64. If it is absent, it is amd64. A host of the other architecture refuses the image.

*own_kernel*
	True if the kernel is not from the default package. This member may be absent.

*working_directory*
	An absolute path, if the image has one.

*built*
	Seconds since the epoch.

*memory*
	The bytes of guest memory that the image asks for, or 0.

*environment*
	An array of KEY=VALUE.

*accounts*
	An array of *name*, *uid* and *gid*, from the image's /etc/passwd; at most 4096.

*files*
	For each of the three other files, its *size* in bytes, its *mtime* in whole seconds and its
	*crc32c*.

# VERIFICATION

Before each start, sbx compares the files' sizes with the manifest, and checks that the kernel and
the root file system begin as their formats require. It computes a file's checksum only if the
file's mtime differs from the manifest's. So keep the mtimes when you copy images (*cp -a*), or
every start will read the whole image.

These checks find accidental damage. They are no defence against someone who can write to the
images.

# BUILT IMAGES

This builds an image from a Dockerfile, as *sbx.build*(7) describes, gives it a second name, uses it,
and removes the first name:

```
sbxctl image build --file Dockerfile --context . app:v1
sbxctl image tag app:v1 app
sbxctl run --image app -- pytest
sbxctl image remove app:v1
```

## Names

A built image has an id, which is img\_ and 24 letters and digits, and any number of names. A name is
_NAME_ or _NAME_:_TAG_, of at most 64 letters, digits, '\_', '.' and '-' in all. It does not begin with
'.' or '-', and _NAME_:latest is the same as _NAME_. An owner's images may have 4096 names together.

*Image=* takes a name or an id. It looks among the owner's images first, and then among the host's.
A job file's owner is root. The default in *sbx.conf*(5) always means one of the host's images. So a
built image can hide one of the host's, but only from its own owner.

An image that loses its last name, to a removal, a build or a tag, is removed; but see *Tasks*.
Removing an id removes the image with all its names. Its running and paused sandboxes and their snapshots keep working,
because they hold its root file system. Removing the last tag of a name also removes that name's
cache of build steps.

A built image counts against its owner's limit in bytes, *sbx.storage*(7). A user's also counts against
*MaxSnapshotsPerUser=*. Through the API, a sandbox's *image* is the id.

## Defaults

The Dockerfile's ENV, WORKDIR and USER are the defaults of *Environment=*, *WorkingDirectory=* and
*User=*. Without USER, commands run as root. A variable in *sbx.conf*(5) wins over the image's. A
sandbox that is given a workspace starts its commands in /workspace, and otherwise /workspace starts
with the files that the image has there. The CPUs and memory that the build asked for are the
defaults of *VCPUs=* and *Memory=*.

The kernel and the agent never come from a build. The kernel is that of the first of the host's
images, by name, that has the distribution's kernel.

## Start commands

When a sandbox boots from an image that has a start command, /bin/sh runs it in the background, as
the image's user and in the image's folder. If that folder is below /workspace, and the given
workspace lacks it, the command runs in /workspace. The readiness check is then repeated every 0.1 seconds.
The sandbox is ready once the check succeeds. The start fails with the reason *start_failed*, and the
end of their output, if the start command exits with a code other than 0 before that, or if the check
has not passed in time. The output until then is that of one of the sandbox's executions, and
later output is discarded.

The server has no timeout, and does not keep the sandbox from being idle. It is not started again
if it ends, or when a save of the disks alone is resumed.

## The started guest

A build ends by booting the new image once, with none of the build's secrets, and saving that guest
when it is ready. This is the owner's snapshot _ID_-started. If the build had a network, the guest gets
the same one and is saved as _ID_-started-network, and a second guest without a network is tried as
well. An image whose first guest does not get ready is not kept.

A sandbox starts as a clone of that snapshot, as in *sbx.clone*(7), with its own network and grants. So
its server is up at once, but has not seen the sandbox's own variables. No template is ever made from
a built image. The sandbox boots instead, and runs the start command itself:

- if it asks for other sizes, for *Cold=yes*, or for a workspace
- if it is a local user's task
- if the snapshot was removed, did not fit in the quota, or has had the uses that *MaxForks=* allows
- if sbx, the guests' kernel, the VMM or the CPU has changed since. The journal then has a warning.

*sbxctl image warm* _NAME_ saves the started guests anew.

## Tasks

A task runs on the host that has its image, and starts from the image that the name stood for when
the task was submitted.

So an image that an unfinished task needs is not removed when a build or a tag takes its last name. It
gets the name for-tasks:_ID_, and still counts against the quota. Once its tasks have finished, it goes
with the next build or tag that replaces one of the owner's images. If you remove an image yourself, its
queued tasks fail with *bad_image*.

## Files

A built image is a folder _ID_.image beside its owner's snapshots, with the files of
*sbx.snapshot*(5). A user's name for it is the link _NAME_.name, and a tenant's names are in the API's
database. All parts but these two are empty:

*base.erofs*
	The root file system. Only guests mount it.

*sandbox.json*
	The configuration: one object of at most 1M, which may be followed by spaces. No process reads
	it as root.

The configuration has these members, of which only the first is required:

*format*
	1.

*environment*, *working_directory*, *accounts*
	As in a manifest.

*user*
	A name among the accounts, or a uid.

*vcpus*, *memory*, *disk*
	Default sizes, each as the text of its setting.

*start_command*, *ready_command*, *ready_timeout_usec*
	Two shell commands of at most 32K each, and a time from 1 second to 30 minutes. The default is
	2 minutes, and *MaxTimeout=* lowers it.

*has_workspace*
	True if /.sbx-workspace has the files that /workspace starts with.

*command*, *entrypoint*
	ENTRYPOINT followed by CMD, and ENTRYPOINT alone. A sandbox runs neither by itself.

*build_key*
	A hash of the build's inputs.

# SEE ALSO

*sbx-image*(8), *sbx.recipe*(5), *sbx.build*(7), *sbx.snapshot*(5)
