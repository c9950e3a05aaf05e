sbx-image(8)

# NAME

sbx-image - build, import, list and remove the images that sandboxes boot

# SYNOPSIS

*sbxctl image build* [_OPTIONS_] _NAME_++
*sbxctl image import* [_OPTIONS_] _SOURCE_ _NAME_++
*sbxctl image list* [_OPTIONS_]++
*sbxctl image remove* [_OPTIONS_] _NAME_++
*sbxctl image tag* _IMAGE_ _NAME_++
*sbxctl image warm* _NAME_

# DESCRIPTION

An image is the kernel and the root file system that a sandbox starts from. Build one from Debian's
packages, or import a container image:

```
sudo sbxctl image build python
sudo sbxctl image import docker://alpine:3 alpine
sbxctl run --image alpine -- cat /etc/os-release
```

Those images serve all users of the host. A user can also build an image of their own from a
Dockerfile, with no root; see *sbx.build*(7). The verbs *list*, *remove*, *tag* and *warm* on this page
also handle such builds.

*sbxctl image* runs /usr/libexec/sbx/sbx-image, which does not need systemd. An image's name is 1 to
64 letters, digits, '\_', '.' or '-', and does not begin with '.'.

# VERBS

*build* _NAME_
	Builds the image from its recipe, *sbx.recipe*(5), and shows progress on standard error. It
	needs root, and the packages mmdebstrap, erofs-utils and kmod. Build the image again to get
	Debian's security updates.

	The name switches to the new version atomically, and running sandboxes keep the version that
	they started with. If a build fails, is killed or fills the disk, the old image stays as it
	was, and no mount or process is left behind. The next build removes any leftover files.
	Several builds may run at the same time. A build is ended after 4 hours.

*import* _SOURCE_ _NAME_
	Makes the image from a container image, a tar or a folder; see *IMPORTING*. It needs root
	and erofs-utils, and for a container image also skopeo and umoci. As with *build*, the name
	switches atomically, a failure leaves the old image, and the time limit is 4 hours.

*list*
	Lists the images, each as *ready* or, with the reason, *unusable*. Any user may run it.
	The caller's own builds follow the host's images, with a row for each name. In JSON such a row
	has *own*, *id*, *names*, *started_guest_bytes* and the image's defaults.

*remove* _NAME_
	Removes the name. The image's files are deleted once no sandbox uses them. The caller's own
	build of that name or id is meant if there is one. Only root can remove one of the host's.

*tag* _IMAGE_ _NAME_
	Gives one of the caller's own builds one more name. *sbx.image*(5) has the rules.

*warm* _NAME_
	Boots one of the caller's own builds, and saves the running guest that its sandboxes start from;
	see "The started guest" in *sbx.image*(5). Run it after an upgrade, so that they start fast again.

# OPTIONS

*--directory* _DIR_
	Where the images are. The default is /var/lib/sbx/images; it is created if need be.

*--json*
	*build* and *import* print one object, and *list* an array of them, with *name*, *state*,
	*path*, *size*, *description*, *suite*, *kernel*, *built*, *memory* and *working_directory*.
	An unusable image has only *name*, *state* and *error*. *remove* prints *name* and *state*.

## For build and import

*--env* _KEY_=_VALUE_
	Sets a variable for every command that runs in the image, and overrides a value from the
	recipe or the source. It may be repeated. Any user of the host can read the value.

*--memory* _SIZE_
	As *Memory=* in *sbx.recipe*(5).

*--kernel* _PATH_
	As *Kernel=* in *sbx.recipe*(5), but the path may be relative, as in ./vmlinux. Only *build*
	takes the name of a package.

## For build

*--base* _RECIPE_, *--recipe* _FILE_
	Use the recipe named _RECIPE_, or the file _FILE_ and its drop-ins, instead of the recipe
	that has the image's name.

*--packages* _LIST_, *--pip* _LIST_
	Add to the recipe's *Packages=* and *Pip=*. Both may be repeated. The recipe's file is not
	changed, so repeat these options when you rebuild the image.

*--suite* _SUITE_
	The Debian release to build, such as trixie. The default is the recipe's *Suite=*, or else
	the host's own release, or trixie on a host that does not run Debian; see *HOSTS*.

## For import

*--cwd* _DIR_
	The image's working directory, in place of the source's WORKDIR.

*--kernel-from* _IMAGE_
	Copy the kernel from _IMAGE_.

*--own-kernel*
	Take the kernel from the source itself. The source must contain one boot/vmlinuz-\* and its
	lib/modules/_RELEASE_.

*--authfile* _FILE_
	The logins for a registry, *containers-auth.json*(5). The default is *REGISTRY_AUTH_FILE*,
	or else the file that root's *skopeo login* or *docker login* wrote. Credential helpers are
	not supported.

*--max-size* _SIZE_
	The limit on the source's unpacked size, from 1M to 1T. The default is 16G.

# IMPORTING

_SOURCE_ is one of these:

*docker://*_REFERENCE_
	An image in a registry. The prefix can be left out if the reference begins with the
	registry's host. The signature policy, mirrors and insecure registries in /etc/containers
	apply, and so do *https_proxy* and *no_proxy*. Any keys and certificates that those settings
	name must be in /etc/containers, /etc/docker/certs.d, /etc/ssl/certs or /usr.

_FILE_, or *-* for standard input
	A tar, either plain or compressed with gzip, bzip2, xz or zstd. sbx-image detects whether it
	is an OCI archive, the output of *docker save*, or a root file system.

	It is refused if a checksum is wrong, if the block of zeroes that ends a tar is missing, or if
	anything but zeroes follows that block. A plain tar has no checksum for the content of its
	files. The layers of a container image are checked against their digests.

_FOLDER_
	An OCI layout, or else a root file system. File systems that are mounted below it are left
	out. The import fails if a file changes while the folder is being copied.

*oci:*|*oci-archive:*|*docker-archive:*_PATH_[:_REFERENCE_]
	The same as _PATH_ alone. _REFERENCE_ chooses one of several images in it.

A container image must be for the host's platform, linux/amd64 or linux/arm64. It needs no shell, no passwd file and no particular C
library. If a source has no program that a guest can run, the import succeeds with a warning.

## What is kept

Files keep their owners, modes, mtimes, hard links and capabilities. Device nodes, FIFOs and sockets
are left out.

ENV becomes the image's variables. A variable is left out if its name has characters other than
letters, digits and '\_'. ENTRYPOINT, CMD and USER are ignored, because each sandbox names its own
command and user.

WORKDIR becomes the default of *WorkingDirectory=*; see *sbx.job*(5). A sandbox that is started with
a workspace or with a results folder still begins in /workspace, where its files are. If the WORKDIR
does not exist, it is created and given to *user*. If it exists, all users are allowed to enter it.
A WORKDIR below /workspace, /run, /dev, /proc or /sys is dropped with a warning, because the guest
mounts over those folders.

## What is added

The accounts *root* and *user* are added, unless the image has accounts of those names. *user* has
uid and gid 1000, and the home /home/user. If the image already has an account with uid 1000, *user*
is a second name for that uid.

/dev, /proc, /run, /sys, /tmp and /workspace are made into folders. The guest writes its own
/etc/hosts, /etc/hostname, /etc/machine-id and /etc/resolv.conf.

The kernel is copied from a *kernel source image*. By default that is the most recently built image
that has Debian's default kernel. So an import needs no network for its kernel, but one image, such
as *base*, must have been built first. To get the kernel's security updates, rebuild that image and
import again. A custom kernel is copied only if *--kernel-from* names its image.

## Hostile sources

An imported source may be hostile. So each step that reads it, whether sbx's own code or another
tool, runs in namespaces of its own, under a seccomp filter. The step has uid 0, but only the
capabilities that are needed to set files' owners and modes. It can read the source and /usr. It can
write only to the import's own folder, in which devices cannot be opened and programs cannot be run.
Only the download from a registry has a network. If any of this cannot be set up, the import fails.

A path or link is resolved as if the image were the root. A plain tar with .. in a name is refused,
and so is a hard link to a file that is not in the image.

[[ *limit*
:[ *value*
|  size, with holes, and at least 4K for each file
:  *--max-size*
|  files, folders and links
:  500000
|  names in a path
:  128
|  memory of each process
:  4G
|  configuration
:  4M, with 1024 variables and a WORKDIR of 1024 bytes
|  /etc/passwd and /etc/group
:  1M each, and 4096 accounts

An import makes at most six copies of the source on the disk that holds the images, and the first
three limits apply to each copy. They are also checked at intervals while a tool runs, so a tool can
exceed them briefly.

# HOSTS

An image is always built from Debian's packages, whatever the host runs. A host counts as Debian if
/etc/os-release has ID=debian, or the code name of a Debian release as VERSION_CODENAME.

Any other host, such as Ubuntu, needs apt, dpkg, mmdebstrap, erofs-utils, kmod, and Debian's keys in
/usr/share/keyrings/debian-archive-keyring.gpg, which the package debian-archive-keyring installs.
There, a build trusts those keys and none of the host's own. It uses one of the host's sources only
if that has a Signed-By which names a debian-archive-\* keyring.

# APT SOURCES

A build downloads packages from the host's apt sources, in either of apt's formats, but only from
those that are Debian's own. It takes a source to be Debian's if the source is enabled and has:

- the component main;
- as its suite the host's release, the release being built, stable or oldstable, either alone or
  with -updates or -security;
- no Signed-By, or one that names a debian-archive-\* keyring.

The source's suite is replaced by the release that is being built. To exclude a third party's source
that passes these tests, give it a Signed-By. If the host has no source for the release itself,
mmdebstrap's default mirror is used. At most 256 sources are used.

To give builds a mirror without changing the host's apt, write /etc/sbx/apt/sources.list, or files in
/etc/sbx/apt/sources.list.d:

```
deb https://mirror.example.org/debian stable main
deb https://mirror.example.org/debian stable-updates main
deb https://mirror.example.org/debian-security stable-security main
```

If /etc/sbx/apt exists, the host's sources are not read, and the default mirror is never used. The
tests above apply, except that Signed-By may name any keyring. So use Signed-By for a mirror with keys
of its own, or for a release that is newer than the host's Debian keyring.

The build also uses apt's Acquire options, /etc/apt/auth.conf and auth.conf.d, a Debian host's trusted
keys, and the variables *http_proxy*, *https_proxy* and *no_proxy*. None of these is left in the
image.

*Pip=* uses the host's name servers, /etc/hosts, certificates, /etc/pip.conf and proxy variables,
and *PIP_INDEX_URL*, *PIP_EXTRA_INDEX_URL* and *PIP_TRUSTED_HOST*. These are not left in the image
either.

# EXAMPLES

As root, build one of the recipes that come with sbx, a recipe with more packages, and an image with
a kernel of your own:

```
sbxctl image build go
sbxctl image build --base python --packages 'git jq' --pip polars tools
sbxctl image build --base base --kernel ./linux-image-6.12.1.deb testing
```

Import an image from a registry, one from Docker, and a root file system:

```
sbxctl image import docker://alpine:3 alpine
docker save app | sbxctl image import --memory 1G - app
sbxctl image import --env PATH=/opt/bin --cwd /srv rootfs.tar.gz service
```

# EXIT STATUS

0 on success. 125 on failure, after one line that says what is wrong.

# SEE ALSO

*sbxctl*(1), *sbx.recipe*(5), *sbx.image*(5), *sbx.build*(7), *mmdebstrap*(1), *skopeo*(1), *umoci*(1)
