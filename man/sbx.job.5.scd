sbx.job(5)

# NAME

sbx.job - what a sandbox is and what it runs

# SYNOPSIS

/etc/sbx/jobs/_NAME_.conf++
/etc/sbx/jobs/_NAME_.conf.d/\*.conf

# DESCRIPTION

A job file describes the sandbox that sbx@_NAME_.service runs. For example,
/etc/sbx/jobs/hello.conf:

```
[Sandbox]
Exec=python3 -c 'print(6 * 7)'
```

To run it, and read what it wrote, as root:

```
systemctl start --wait sbx@hello
journalctl -u sbx@hello
```

The file has one section, *[Sandbox]*, whose keys override the defaults in *sbx.conf*(5). It is read
at each start, so a change needs no *systemctl daemon-reload*, except to *OnCalendar=*.
*sbx@.service*(8) says more about the unit, and when it fails.

# SYNTAX

The syntax is that of *systemd.syntax*(7). Each setting is a _KEY_=_VALUE_ line, and a backslash
continues a line. A comment is a line of its own that begins with # or ;. A file is UTF-8, and may
be up to 1M. A byte order mark, CRLF line ends, spaces around the = and long lines are all accepted.

An unknown key or a bad value stops the start, with a message that names the file and the line. So
does a setting on the same line as a section's header, or a no-break space outside quotes.

Up to 256 drop-ins are read after the file, in the order of their names. They also work without the
file. A drop-in that is a link to /dev/null is ignored. If a key is set more than once, the last
value wins, unless the key's description says otherwise. An empty value restores the built-in
default, and not the default from *sbx.conf*(5).

Values have these forms:

_SIZE_
	Bytes, or a number with K, M, G or T, to the base 1024: 512M, 1.5G.

_RATE_
	Bits a second, or a number with K, M or G, to the base 1000: 500K, 100Mbit/s.

_TIME_
	Seconds, or numbers with us, ms, s, min, h, d, w, month or y: 90, 1h 30min. The minimum is
	1ms, and *infinity* means no limit.

_BOOLEAN_
	yes, true, on or 1; no, false, off or 0.

_WORDS_
	Up to 8192 words, with the quotes and backslash escapes of *ExecStart=*. Nothing is
	expanded: $ and % are ordinary characters.

# KEYS

## The machine

*Image=*_NAME_
	The image to boot: one that the sandbox's owner has built, *sbx.image*(5), or else one of the
	host's, *sbx-image*(8). The default is python.

*VCPUs=*_N_
	CPU time, in cores, from 0.05 to 32. The guest sees this many CPUs, rounded up. The VMM's
	I/O and the supervisor get time beyond this; see *sbx@.service*(8). The default is 1. An arm64
	host with a GICv2, such as a Raspberry Pi, allows at most 8.

*Memory=*_SIZE_
	The guest's RAM, including what its kernel uses; 128M to 4T. The default is 256M, or what
	the image asks for if that is more: 512M for python. The host provides it as the guest uses
	it, and takes back what the guest frees; see *sbx.clone*(7).

*Disk=*_SIZE_
	The size of each of the guest's two disks; 8M to 4T. One is /workspace. The other, the scratch
	disk, takes whatever is written anywhere else. The default is 1G.

*DiskBandwidth=*_SIZE_, *DiskIOPS=*_N_
	Bytes a second and operations a second, counting reads and writes together. The limits apply
	separately to the image, the scratch disk, the workspace and each volume. A burst may use one
	second's worth, or on Firecracker two seconds' worth after an idle period. The minimums are 1M
	and 10, and either may be *infinity*. The defaults are 256M and 65536.

	Firecracker takes one piece of guest memory in an operation, which can be as little as 4K. So
	if *DiskIOPS=* is not set, a larger *DiskBandwidth=* raises it to one operation for each 4K.
	A snapshot or a paused sandbox keeps the limits that it was saved with.

## The network

*sbx.network*(7) explains these.

*Network=*none|public|listed
	With none, the default, the guest has no network device. With public, it reaches the
	internet, but not the host or any private address. With listed, it reaches what *Allow=*
	lists. *Allow=* implies listed, so you need not write both.

*Allow=*_LIST_
	Names, ranges and presets, such as pypi.org, \*.example.org:443, 203.0.113.0/24 or @npm. The
	sandbox gets a network that reaches only these, even if *Network=public* is also set.
	Together with *Network=none*, it is refused. Each line adds to the lines before it.

	If the job sets *Allow=*, or sets *Network=* to none or public, a default list in
	*sbx.conf*(5) does not apply.

*Deny=*_LIST_
	Names, ranges and presets that the sandbox never reaches, whatever *Network=* and *Allow=*
	say. Each line adds to the lines before it. It cannot be a default in *sbx.conf*(5).

*NetworkBandwidth=*_RATE_
	The cap for each direction; at least 100K, or *infinity*. The default is 100M.

## Volumes, ports and data sources

*Volume=*_LIST_
	Volumes to mount in the guest, each as _NAME_:_PATH_ or _NAME_:_PATH_:ro; see *sbx.volume*(7).
	The list has up to 8 entries, separated by spaces or commas, and each line adds to the lines
	before it. The default is none, or with *From=* the snapshot's.

*Publish=*_LIST_
	Ports of the host that lead into the guest, each as [_ADDRESS_:]_HOST_:_GUEST_; see *sbx.port*(7).
	The list has up to 16 entries, separated by spaces or commas, and each line adds to the
	lines before it. It needs no network. The default is none, also with *From=*.

*Grant=*_LIST_
	The sources, *sbx.source*(5), that the guest may use through the broker, *sbx.broker*(7).
	The list has up to 32 names, separated by spaces or commas, and each line adds to the lines
	before it. The start is refused if a source does not exist, has a mistake in its file, or
	does not have the sandbox's owner in its *Users=*. A grant needs no network. The default is
	no grants, or with *From=* the snapshot's grants.

## The start

*sbx.clone*(7) explains these.

*From=*_SNAPSHOT_
	Start as a clone of one of root's snapshots. The machine and the workspace then come from
	the snapshot, and a key that asks for different ones is refused. The job may change its
	grants, and what its network reaches.

*Cold=*_BOOLEAN_
	Boot the guest, instead of restoring it from a template. The default is no.

*Rewrite=*all|names|none
	How much of a restored guest's identity is rewritten. The default is all. With names, the
	guest keeps its random state. With none, it also keeps its names, clock and connections. The
	value none exists so that *sbxctl audit-clones* has something to compare with.

## Deadlines

The host enforces these, whatever the guest does.

*Timeout=*_TIME_
	How long each command may run. The default is 5min.

*TTL=*_TIME_
	The time to live: how long the sandbox may run, counted from when it is ready. The default
	is 15min.

	If the job or its caller sets a timeout but no *TTL=*, the default does not cut a running
	command short. The sandbox lives until such commands have ended, and for one more minute in
	which to fetch files.

*Idle=*_TIME_
	Ends the sandbox after this long with no execution or copy in progress. The default is 2min.
	Traffic to its ports restarts the timer. So do *sbxctl attach*, *cancel* and *extend*, but
	*list*, *status* and *logs* do not. A process that a finished command left in the background
	does not keep the sandbox alive.

*OnTTL=*stop|pause|pause-disks, *OnIdle=*stop|pause|pause-disks
	What happens when *TTL=* or *Idle=* runs out. The default, stop, ends the sandbox. With pause
	it is stored, and sleeps until it is used again; see *sbx.sleep*(7). With pause-disks only its
	files are stored, and a wake boots it.

*Wake=*auto|manual
	With auto, the default, any command, file call or connection to a port wakes a sandbox that
	has paused itself. With manual, only a resume does.

*SleepTTL=*_TIME_
	A sandbox that has paused itself is removed after this long, unless it is woken; 1s to 3650d.
	The default is 7d.

## The command

*Exec=*_WORDS_
	The program to run, and its arguments. The sandbox ends when the program does. A program
	with no slash in its name is looked for in the guest's PATH. The special prefixes of
	*ExecStart=* have no meaning here. Standard input is empty, and output goes to the journal.

	A file may have only one *Exec=*, but a drop-in may replace it. Without *Exec=*, the sandbox
	is held: it waits for commands from *sbxctl exec*.

*User=*_NAME_|_UID_
	The user in the guest: an account of the image, such as root, or any number. The default is
	the account named user. An image that was built from a Dockerfile has a default of its own; see
	*sbx.image*(5).

*WorkingDirectory=*_PATH_
	A folder in the guest. A relative path starts at /workspace. The default is /workspace. But
	if the image was imported or built with a WORKDIR, and the job has neither *Workspace=* nor
	*Results=*, the default is that WORKDIR.

*Environment=*_WORDS_
	KEY=VALUE pairs. A key has letters, digits and '\_', and does not begin with a digit. Each
	line adds to the lines before it. *sbx*(7) describes the rest of the environment, and its
	limits.

*EnvironmentFile=*[-]_PATH_
	A file of variables on the host, which is read at each start; see *ENVIRONMENT FILES*. The
	path is absolute. With the prefix '-', the file may be missing. Each line adds a file.

	sbx can read the file whatever its mode, so put secrets here, in a file that only root can
	read. As in systemd, links are followed, so keep the file in a folder that only root can
	write to. On NFS or FUSE, a file that only root can read does not work, because sbx reads it
	with CAP_DAC_READ_SEARCH and not as root, and those file systems ignore that capability.

*Secret=*_WORDS_
	Marks variables as secret, so that the guest is cloned only with *--copy-secrets*. Each word
	is either KEY=VALUE, as in *Environment=*, or just the key of a variable that *Environment=*
	or *EnvironmentFile=* has set.

## Labels

*Label=*_WORDS_
	Labels by which to find the sandbox, each KEY=VALUE, quoted as in *Environment=*. Each line
	adds to the lines before it. They are the same thing as the metadata of *sbx-api*(8), and
	the guest never sees them. They cannot be a default in *sbx.conf*(5).

	A sandbox has at most 20. A key has 1 to 40 characters and a value up to 500, in UTF-8.

	A pause and a rollback keep the labels, a fork inherits them, and the record of a sandbox
	that has ended still has them. A sandbox that starts from a snapshot has only its own.

## Files

*sbx*(7) says what is copied, and under which guards. Both paths are absolute. Each folder is used
with the rights of its owner. A link in the path is followed only if nobody but root could have put
it there.

*Workspace=*_PATH_
	The folder to copy to /workspace. On NFS or FUSE, a folder that only root can read cannot be
	copied, as for *EnvironmentFile=*.

*Results=*_PATH_
	The folder to copy the results to. They then belong to the folder's owner. If the folder or
	its parents are missing, they are created, and belong to the owner of the folder above them.
	Without *Exec=*, the results are salvaged from the disk after the sandbox has ended.

*ResultsFrom=*_PATH_
	The guest's folder that the results come from. A relative _PATH_ starts at /workspace, which
	is the default.

*ResultsDeletions=*ignore|report|apply
	With report, the run's record lists the files that the job deleted. With apply, they are
	also removed from *Results=*, unless the results were salvaged. The default is ignore. See
	*WORKSPACE AND RESULTS* in *sbx*(7) for both keys.

## The schedule

*OnCalendar=*_EXPRESSION_
	Starts the job at the times of a calendar event, *systemd.time*(7), through a timer from
	*sbx-generator*(8). Each line adds an event, up to 64.

# ENVIRONMENT FILES

An environment file holds _KEY_=_VALUE_ lines, as for systemd's *EnvironmentFile=*, and may be up to
1M. Lines that begin with # or ; are comments. A key may have *export* in front of it. Nothing is
expanded.

An unquoted value runs to the end of the line, and spaces at its ends are removed. In it, a
backslash makes the next character literal, or continues the line. A value that begins with a quote
runs to the closing quote, which may be on a later line. Within double quotes, a backslash escapes
", \\, $, the backquote and the end of a line.

# EXAMPLES

/etc/sbx/jobs/report.conf, which runs every morning:

```
[Sandbox]
Exec=python3 report.py --title "Daily sales"
Workspace=/srv/report/in
Results=/srv/report/out
EnvironmentFile=-/etc/sbx/report.env
Memory=1G
Timeout=20min
OnCalendar=*-*-* 06:00
```

A held sandbox with half a core, for root to use with *sbxctl exec*:

```
[Sandbox]
Image=base
VCPUs=0.5
TTL=infinity
Idle=infinity
```

# SEE ALSO

*sbx*(7), *sbx.conf*(5), *sbx.network*(7), *sbx.source*(5), *sbx.sleep*(7), *sbx.volume*(7),
*sbx@.service*(8), *sbxctl*(1)
