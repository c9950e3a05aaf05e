sbx.files(7)

# NAME

sbx.files - reading, changing, searching and watching a sandbox's files through the API

# DESCRIPTION

The API and the SDKs work on a sandbox's files without running a command, so the image needs no
program for it. With the Python SDK, and a key from *sbx-api*(8) in *SBX_API_KEY*:

```
import sbx

box = sbx.Client().create_sandbox()
box.upload("./project", "project", exclude=[".git"])
for match in box.search("project", glob="*.py", pattern="debug")["matches"]:
    print(match["path"], match["line"], match["text"])
box.edit("project/app.py", "debug=True", "debug=False")
box.download("project/dist", "./dist")
```

This page says how each operation behaves. /v1/openapi.json lists their routes and members. The
names here are those of the Python SDK. For the command line, see *COPYING* in *sbxctl*(1).

# PATHS AND USERS

A relative path starts at /workspace. Every path in an answer is absolute, but for the name in an
event.

An operation has the rights of the guest's user that its argument *user* names. The default is the
sandbox's own user. With the user root, the argument *owner* names a user who gets the files that
are written and the folders that are made.

A file's name need not be UTF-8. An answer then has its bytes in *path_base64*, and a request with
*encoding* set to base64 has all of its paths in base64. The Python and Go SDKs do both by
themselves, and the TypeScript SDK takes such a path as bytes.

A sandbox that was started or saved by version 0.1.0 can only read and write whole files and
archives. Anything else gives *old_agent*.

# OPERATIONS

*stat*
	Gives an entry: the type, size, mode, time of the last change, owner and group, and the
	extended attributes whose names start with "user.". For a symbolic link it describes the link,
	and adds its target and the type of what that leads to.

*list_files*
	Gives the entries of a folder, in the order of their bytes, and each folder's own right after
	it, to a depth of 1 by default and 64 at most. It follows no link below the top. A folder that
	the user may not read is marked *unreadable*. A page has up to 1000 entries. An entry that is
	there during the whole listing comes exactly once, whatever else changes.

*make_dir*
	Makes a folder and those above it. A folder that exists is no error, unless *exclusive* is set.

*move*
	Gives a file or a folder a new path, and makes the folders above that. It replaces a file or
	an empty folder, unless *exclusive* is set. Between /workspace and the rest of the guest, the
	source is copied, and is removed only once the copy is complete and in place. Hard links then
	become separate files.

*remove*
	Removes a file, a link or an empty folder, or with *recursive* a folder and all that is in it.
	It follows no link, and refuses /, /workspace and any other mount point. With *missing_ok*, a
	path that is not there is no error.

*read_file*
	Reads a file, or with *offset* and *length* a range of it. A negative offset counts back from
	the end, and a range beyond the end is empty. A whole file that is changed while it is read
	gives an error, unless it was only appended to. A range has no such check.

*write_file*, *write_files*
	Write one file or several, and make the folders above them. Links are followed, and a file
	that exists keeps its inode. *write_files* can also set extended attributes. It writes its
	files in order, and stops at the first failure. One request has up to 1000 files in 4M of JSON,
	and the SDKs make as many requests as they need.

*upload*, *download*
	The SDKs stream a local file, or the contents of a local folder as a tar. Modes, times and
	symbolic links are kept, and devices, FIFOs and sockets are left out. Both make the folders above
	their target. A download leaves out a link that is absolute or leads outside its folder, writes
	through no link, and leaves no file half written.

## Searching

*search* takes a folder, or with a pattern also a file. With only *glob*, each entry that fits is a
match. With *pattern*, each line that fits is a match, in the files that fit the glob.

A glob with no slash is compared with a name, and any other with the path from the folder. It has
\*, ? and [...] as in a shell, \*\* for any number of folders, and {a,b} for either text. *exclude* has
globs for what to leave out, which is .git by default. Links are not followed, and /proc and /sys are
searched only if the search starts in them.

A pattern is an extended regular expression, as for *grep -E*, with \\b, \\s, \\w, \\d and \\t. With
*literal* it is plain text. It is compared with bytes, so *ignore_case* knows only A to Z. Lines may
end in CR LF. A line of more than 1M is searched in pieces. A file is binary from the first block of 1M
that has a NUL, and is counted in *skipped*, as is whatever the user may not read.

A search that meets a limit gives what it has found, with *complete* false and the limit's name in
*stopped_by*. A pattern that is not valid is refused as *bad_pattern*, with the status 400. These are
the limits:

|[ *Limit*
:< *Is*
|  matches
:  *max_matches*, 200 by default and 5000 at most, or 4M of them
|  time
:  *timeout_seconds*, 10 by default and 60 at most, however slow the pattern is
|  bytes
:  4G read
|  memory
:  48M for the pattern

## Editing

*edit* replaces *old_text* with *new_text* in a file of up to 16M. If the file does not have the old
text exactly once, nothing changes, and the error is *no_match* or *ambiguous_match*. With *all*, every
occurrence is replaced. If every line of the file ends in CR LF, a newline in either text stands for
CR LF. All other bytes stay as they are, even if they are not UTF-8.

The file keeps its mode, its owner and its extended attributes, and is replaced in one step, so a reader
sees the old content or the new. Where that cannot be, because the file has several names, belongs to
another user or is in a folder that takes no new file, it is rewritten in place. Edits of one file take
turns. If another program changes the file meanwhile and the edit notices, the error is *file_changed*.

## Watching

```
with box.watch("src", recursive=True) as watcher:
    for event in watcher:
        print(event["type"], event["name"])
```

An event's type is create, write, remove, rename or chmod. A move is a rename of the old name and a
create of the new one. A file that appears with content also gets a write, and what is in a folder
that appears gets a create, so an event may come twice. With *entries*, an event also describes its
file. If the watched folder itself is removed or moved, that is the last event, and its name is ".".

A watcher is a process in the guest. It keeps its events until they have been read, so none is lost to
a broken connection, a restart of the API or a pause. A clone has its own copy of each watcher, under
the same id. A watcher keeps up to 1M of events. Beyond that, one event of the type overflow stands for
those that were lost, and the caller should list the folder again. A rollback gives back the watchers of
its snapshot and ends the others. A caller that has read events since that snapshot then gets an overflow too.

Waiting for events is not activity: it does not keep a sandbox from its idle time, and does not wake one
that sleeps. A wait that is under way goes on through a pause or a rollback. A read with no wait is a file call like any other.

A sandbox can have 32 watchers. One ends when nobody has read it for an hour, when a command kills it,
and when the guest boots again. Its id then gives *no_watcher*.

# TRANSFERS

Files and archives stream through the API in both directions, and the host stores none of them.

A download that fails within its first 1M gets an error. So does a folder with a file that the user may not
read, or that is too large. A later failure cuts the reply: it ends short of its Content-Length, or
without its last chunk, and a tar also lacks its end. The request's record in the journal has the reason.

An upload that is cut changes no file, because the guest holds the content back until all of it has
come. Folders that were made for a file of more than 1M remain. A tar writes nothing at all unless it is
whole. For a sandbox of version 0.1.0, the host holds an upload in /var/tmp instead.

# ERRORS

If an operation fails in the guest, the error has the name of its errno in the member *errno*, and one
of these codes:

|[ *Status*
:< *Code*
:< *errno*
|  400
:  bad_path
:  EINVAL, as for a folder that is moved into itself
|  400
:  name_too_long
:  ENAMETOOLONG
|  403
:  permission_denied
:  EACCES, EPERM
|  404
:  no_file
:  ENOENT
|  409
:  disk_full
:  ENOSPC, EDQUOT
|  409
:  file_busy
:  EBUSY, ETXTBSY
|  409
:  file_changed
:  ESTALE
|  409
:  file_exists
:  EEXIST
|  409
:  folder_not_empty
:  ENOTEMPTY
|  409
:  is_a_folder, not_a_folder
:  EISDIR, ENOTDIR
|  409
:  link_loop
:  ELOOP
|  409
:  read_only
:  EROFS
|  409
:  special_file
:  ENXIO, for a device, FIFO or socket
|  409
:  too_many_open
:  EMFILE, at the limit of watchers
|  409
:  query_failed
:  any other; or none, if the guest's answer was malformed or late
|  413
:  too_large
:  EFBIG, E2BIG

GET and PUT of /files and /archive have *errno* too, but fewer codes. A read gives no_file, too_large,
or bad_request for what is not a plain file. Their other failures in the guest are all copy_failed.

# SEE ALSO

*sbx*(7), *sbx-api*(8), *sbxctl*(1), *glob*(7), *regex*(7), *inotify*(7)
