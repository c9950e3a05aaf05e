sbx.recipe(5)

# NAME

sbx.recipe - what an image is built from

# SYNOPSIS

/etc/sbx/recipes/_NAME_.conf++
/usr/share/sbx/recipes/_NAME_.conf

# DESCRIPTION

A recipe says which packages an image has. To make an image of your own, put this in
/etc/sbx/recipes/science.conf, and run *sbxctl image build science* as root:

```
[Image]
Base=python
Description=Python with SciPy, jq and Polars
Packages=python3-scipy jq
Pip=polars
Memory=1G
```

A recipe is an *[Image]* section in the syntax of *systemd.syntax*(7). A recipe in /etc replaces the
one of the same name in /usr, and that one's drop-ins. Drop-ins in /etc/sbx/recipes/_NAME_.conf.d/
are read last. sbx comes with these recipes:

[[ *recipe*
:[ *has*
:[ *memory*
|  base
:  a shell and core tools, which all the others have too
:  256M
|  python
:  Python with pip, venv, IPython, numpy, pandas, matplotlib, requests and httpx
:  512M
|  utilities
:  git, curl, wget, jq, ripgrep, patch, zip, unzip, time zones, Python with pip and venv, sudo and apt
:  512M
|  dev
:  utilities, with gcc, g++, make, IPython, pytest, Node.js and npm
:  1G
|  data
:  utilities, with the Python libraries listed below and a Chinese, Japanese and Korean font
:  1G
|  node
:  Node.js, npm, tsc and ts-node
:  1G
|  go
:  Go, without cgo
:  1G
|  rust
:  rustc, cargo and gcc
:  1G
|  builder
:  buildah, for *sbxctl image build --file*; it is always Debian 13
:  1G

*data* has IPython, pandas, numpy, matplotlib, SciPy, scikit-learn, seaborn, plotly, pyarrow,
openpyxl, Pillow, tabulate, lxml, Beautiful Soup, PyYAML, requests and pytest. Its recipe pins a
recent release of each, which pip downloads during the build. It also has Node.js, without npm.
The font is Noto Sans CJK JP.
matplotlib falls back on it under its own styles and under seaborn's themes.

The other programs' versions are those of the Debian release. When the account *user* runs *pip install*,
*npm install --global* or *cargo install*, the programs go in ~/.local/bin, which is in the PATH.
Go's standard library is precompiled, in a cache that all of the guest's users share.

In *utilities*, *dev* and *data*, every account can become root with sudo and no password, so
*User=* does not limit what a command can do inside the guest. apt needs a network that reaches
Debian's archive:

```
sbxctl run --image dev --allow @debian -- \\
    sh -c 'sudo apt-get update && sudo apt-get install -y cmake'
```

During a build, packages' scripts, pip and the recipe's commands run as root on the host, in a
chroot. That is no security boundary, so build only recipes and packages that you trust.

Every image has Debian's essential packages, the C.UTF-8 locale, /workspace and an empty
/etc/machine-id. It has the account *user*, with uid and gid 1000, the home /home/user and the shell
bash. It has no /etc/hostname, /etc/resolv.conf, random seed or package lists, even if a command
wrote them. Its only apt sources are those that its recipe writes, and never the host's.

# KEYS

A list has up to 8192 words, which are separated by spaces and may be quoted. Each line of a list,
and each *Copy=* and *Run=*, adds to the lines before it. An empty value resets any key except *Base=*.

*Base=*_NAME_
	Start from another recipe, which may have a base of its own, up to 8 recipes deep. This must
	be the first key. If the recipe was given with *--recipe*, _NAME_.conf is first looked for
	in the same folder.

*Description=*_TEXT_
	Shown by *sbxctl image list*.

*Suite=*_SUITE_
	The Debian release to build, such as trixie. *--suite* overrides it, and *sbx-image*(8) gives
	the default.

*Packages=*_LIST_
	Debian packages to install, with what they depend on but not what they recommend.

*Omit=*_LIST_
	Packages to leave out, together with their own dependencies, even though other packages
	depend on them. A package that is also in *Packages=* is installed.

*Pip=*_LIST_
	Python packages to install for all users. This happens after *Exclude=* and before *Run=*.
	Each entry is a pip requirement, such as rich or "httpx[http2]>=0.27", and may not be an
	option or a path. Using this key also installs the Debian package python3-pip.
	*sbx-image*(8) says how pip reaches its index.

*Kernel=*_PACKAGE_|_PATH_
	The guest's kernel. The default is the package linux-image-cloud-amd64, or on arm64
	linux-image-cloud-arm64. The kernel is unpacked beside the root file system, and is not
	installed in it. It must provide the modules that *sbx.image*(5) lists, either as modules or
	built in. An absolute path names one of these:

	- a .deb, such as the kernel's *make bindeb-pkg* writes;
	- a folder with one boot/vmlinuz-\* and its lib/modules/_RELEASE_;
	- a kernel of up to 512M, with all of those modules built in. On x86-64 that is a bzImage or an
	  ELF vmlinux, and on arm64 an Image, which may be compressed.

*Memory=*_SIZE_
	The guest's memory if a sandbox does not set its own, in whole megabytes up to 1T.

*Environment=*_LIST_
	KEY=VALUE pairs for every command that runs in the image, including *Run=*. A sandbox's own
	variables override them. Any user of the host can read them.

*Exclude=*_LIST_
	Absolute paths to remove after the packages are installed, and before *Run=*. They may hold
	the patterns of *glob*(7), and {a,b}.

*Copy=*_SOURCE_ _TARGET_
	Copies a file or a folder of the host into the image. Copies and *Run=* commands happen in
	the order of their lines, so a command can use what was copied before it:

	```
	Copy=app /opt/app
	Copy="site settings.ini" /etc/app.ini
	Run=chown -R user: /opt/app
	```

	A relative _SOURCE_ starts from the folder of the file that has the line. It is not a
	pattern. _TARGET_ is absolute, and missing folders above it are created. A folder's contents
	are merged into _TARGET_. A file becomes _TARGET_, or goes into it if _TARGET_ is a folder or
	ends with /.

	The copies belong to root, and keep their modes and mtimes. If _SOURCE_ is a link, it is
	followed; links inside a folder are copied as links. Any user of the host can read an image,
	so copy no secrets.

	_TARGET_ may not be in /workspace, /run, /dev, /proc or /sys, which the guest mounts over.
	/tmp is emptied at the end of the build, so it suits a file that only a command needs. A
	recipe has at most 256 copies.

*Run=*_COMMAND_
	A command for the image's /bin/sh -e, run as root in the new root with /proc and /dev
	mounted. It has no name servers or proxy settings. If it fails, so does the build. At most
	256 commands run, in order.

# PRELOADING

An image can name files to load into memory in advance, one a line, in /etc/sbx-preload. A template
reads those files before it is saved, as *user* and with the image's own sh, xargs and cat.
Sandboxes then start with the files already cached, in memory that they share.

The recipes *go* and *rust* write this file with *Run=*, to speed up the first compile. It has no
effect on a start with *Cold=*.

# SEE ALSO

*sbx-image*(8), *sbx.image*(5)
