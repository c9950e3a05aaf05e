sbx.e2b-commands(7)

# NAME

sbx.e2b-commands - commands, terminals and files with E2B's SDKs

# DESCRIPTION

Once *sbx-e2b*(8) is set up, E2B's SDKs run commands and handle files as they do at E2B:

```
from e2b import Sandbox

sandbox = Sandbox.create()
sandbox.files.write("hello.py", "print('hello')")
print(sandbox.commands.run("python3 hello.py").stdout)
```

At E2B, a daemon in each guest serves these calls. sbx-e2b answers in its place, as release 0.6.4 of
that daemon, envd. An image needs only bash, with which the SDKs start commands.

# USERS AND PATHS

A request that names no user is from the template's, which is normally *user*. A relative path starts
at that user's home, and *~* stands for it. An unknown user gives the status 401.

A command has its user's rights. Work on files is done as root, as at E2B: the user only decides the
home, and who owns what is made. An empty path stands for the default folder, except that a move
and a removal refuse it.

# COMMANDS AND TERMINALS

A command is an ordinary execution, which sbxctl and *sbx-api*(8) list too. Its pid is the real one in
the guest. It outlives its connection, a pause, and a restart of sbx-e2b. A client that connects to it
again gets the output from then on. For 30 seconds after its end, such a client still gets the exit code.

While a client is connected, the command waits for that client to read, so no output is lost. Once
no client is, it goes on freely. If several are, the fastest sets the pace, and one that falls 1M
behind gets the error *data_loss*.

A command ends once its process has exited and nothing has its output open any more. To leave a
server running, redirect its output or pass *background*. A terminal ends with its shell.

*kill()* signals only the command's own process, so what that has started in the background goes on.
A timeout kills all of them, where E2B kills only the first. The time of a pause does not count.

A timeout that is absent, or above a ceiling of the key or the host, is shortened to that ceiling.
By default that is an hour, so a key for long-running servers needs a larger *--max-timeout*.

The name of a variable may have only letters, digits and '\_', and may not start with a digit.

## Endings

A command that ran out of memory, or that was cancelled through sbxctl or the API, ends as one that
SIGKILL has killed, with the code -1. A line that starts with "sbx:" is added to its standard error,
because the SDKs' exception shows only that. A program that is not found gives such a line, and the
code 127.

If a failed command has met a full disk, or a network that it may not use, the result's *error* says so.

If the sandbox ends or is paused meanwhile, the stream ends with *unavailable*. Its message says why.

# FILES

Uploads and downloads are streamed. An upload may be a form or plain bytes, and may be compressed with
gzip or deflate. A file is changed only once all of its content has arrived. If a request with several
files fails, some of the earlier ones may have been written.

A download has the bytes up to the size that the file had at its start, so a log can be read while it
grows. It is never compressed. It may ask for one range of bytes.

Metadata is kept in the extended attributes *user.e2b.*_KEY_, with the key in lower case. An upload
replaces all of a file's metadata.

In a listing, a name that is not UTF-8 has U+FFFD for its other bytes. Devices, FIFOs, sockets and
broken links have no type, and the SDKs may leave them out.

## Signed URLs

*download_url()* and *upload_url()* give a URL that needs no token. It opens one path of one sandbox, for
one user and one direction, until its time is up or its key is revoked. The URL of an upload with no
path can write any file.

A web page of any origin may use such a URL. A browser shows images, audio, video and plain text. It
downloads any other file, also HTML, SVG and PDF, since the files of all sandboxes share one origin. To
show a page, serve it from a port of the sandbox.

## Watches

A watcher lives in the guest. One that the client polls, as the blocking Python SDK does, outlives a
pause and a restart of sbx-e2b, and ends once nobody has read it for an hour. One that is streamed ends
with its stream.

Equal events that follow each other unread are joined. If events are lost because they came too fast,
the read fails. A folder on a network mount is watched even without *allow_network_mounts*.

# LIMITS

*Commands*
	128 commands, transfers and streamed watches at once in a sandbox. A command's arguments and variables
	may have 2M together, and its tag 256 bytes. A list shows at most 12K of them.

*Messages*
	16M of JSON, which holds a little less than 12M of input. Connect's binary encoding and its
	compression are not served; the SDKs use neither.

*Transfers*
	*APIMaxTransfer=* in *sbx.conf*(5), which is 1G by default. It applies to an upload both before and
	after decompression. An upload may have 20,000 files, with 4K of metadata and 32K of headers each.

*Listings*
	64 levels, and 1,000,000 entries. A longer listing is cut off, and the client gets an error.

*Watchers*
	32 in a sandbox.

# SEE ALSO

*sbx-e2b*(8), *sbx.e2b-templates*(7), *sbx-api*(8), *sbx*(7)
