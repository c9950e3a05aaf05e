sbx.mcp(7)

# NAME

sbx.mcp - give an agent a sandbox, over the Model Context Protocol

# SYNOPSIS

*sbxctl mcp* [_OPTIONS_]

# DESCRIPTION

*sbxctl mcp* is a server of the Model Context Protocol (MCP). It gives a client's model a shell, a
notebook and files in one sandbox. To add it to Claude Code, on this host or from a laptop with no KVM:

```
claude mcp add sbx -- sbxctl mcp --allow @pypi
claude mcp add sbx -- ssh -T HOST sbxctl mcp --allow @pypi
```

Most other clients take this in their settings:

```
{"mcpServers": {"sbx": {"command": "sbxctl",
                        "args": ["mcp", "--allow", "@pypi"]}}}
```

# OPTIONS

The options are those of *sbxctl create*, *sbxctl*(1). They set what the model may do, because no
tool has an argument for the network, the grants, the size, the user or a folder of the host. If the
model meets a limit, it is told which option to ask you for. These options differ, or are added:

*--image* _NAME_
	The default is the *Image=* of *sbx.conf*(5), if that is set. Otherwise it is the first of the
	images data, dev and python that has been built. With *--workspace*, dev comes before data. The
	image dev has compilers and Node.js, but no matplotlib; see *sbx.recipe*(5).

*--name* _NAME_
	Use your sandbox of that name, or start it, and keep it and its checkpoints after the client has
	gone. It is still removed if it sleeps for *--sleep-ttl*, a week by default. If *sbxctl mcp* made it
	with other options for its machine, network, grants or workspace, every call is refused.

*--workspace* _DIR_
	Copy _DIR_ to /workspace when the sandbox starts. The model works on the copy.

*--results* _DIR_
	When the client has gone, copy the new and changed files of /workspace to _DIR_. Without this
	option, nothing reaches a folder of the host. *--results-from* and *--results-deletions* apply;
	see *sbx*(7). To get a file sooner, use *sbxctl list* and *sbxctl cp*.

*--timeout* _TIME_
	The longest that a command may run. Without this option the default is five minutes, and the
	model may ask for up to an hour.

*--on-idle*, *--on-ttl*
	The default of both is pause.

*--copy-secrets*
	Allow checkpoints of a sandbox that has a *--secret*. A checkpoint is a snapshot, and so holds it.

This lets an agent work on a project, and applies its changes when you close the client:

```
sbxctl mcp --workspace . --results . --results-deletions apply
```

# TOOLS

A relative path starts at /workspace. An argument in brackets is optional. Any other argument is refused,
and null counts as left out.

*shell* command [timeout_seconds] [background]
	Runs a command of up to 1M in a kept shell, *sbx.shell*(7), so the folder, variables and jobs last. Standard
	output and error come together. With *background*, it returns a process id and the path of a log.
	If another call keeps the shell busy for a second, the command runs in a second bash, which has the
	same folder but none of the shell's variables.

*run_code* code [language] [timeout_seconds]
	Runs a notebook cell, *sbx.eval*(7) and *sbx.language*(7). Cells of one language take turns. Up to 8
	figures come as images, of 3.6M each and 6M together.

*read_file* path [offset] [limit]
	Gives up to 32K of lines from the first 64M of a file, and the offset of the next line. A PNG, JPEG,
	GIF or WebP file comes as an image.

*write_file* path content
	Writes a file, and makes the folders above it.

*edit_file* path old_text new_text [all]
	Replaces text that occurs exactly once, or with *all* every occurrence.

*search_files* [pattern] [path] [glob] [ignore_case]
	Gives up to 200 matching lines, or without a pattern up to 200 paths. It leaves .git out. See
	*sbx.files*(7).

*expose_port* port
	Gives a URL for a server in the sandbox, once that listens. It is the address of *--publish*, if you
	gave that for the port. Otherwise it is a free port of 127.0.0.1, which every user of the host can
	reach until the client has gone. The model may expose 16 ports. Over ssh, use *--publish* and
	*ssh -L*.

*query_source* [source] [sql] [query_name] [params] [path]
	With no arguments, lists the granted sources. With only *source*, describes one. Otherwise it runs a
	statement or a named query, or gets a path of an API. The request is sent from inside the sandbox, and
	the output is the reply of *sbx.broker*(7).

*checkpoint* [name]
	Saves the files, processes and variables. It replaces a checkpoint of the same name, which is default
	if none is given. A sandbox may have 16.

*restore* [name]
	Rolls the sandbox back to that checkpoint, or to the newest; see *sbx.clone*(7). This ends the calls
	that are running.

# RESULTS

A result's first text block is the output, and any images follow. If there is more to tell, a last block
has a note. The structured content has the same text, and the note as *note*. For *shell* and *run_code*
it also has the *status* of *sbx*(7) and the *exit_code*. A result is an error unless the exit code is 0.

After a failure, the note says whether the model's code was at fault, and what to do next. If the sandbox
was refused a connection, the note names the option that would allow it, even if the command succeeded.

Of an output of more than 16K, the model gets the first and last 8K. A line between them names a file in
/tmp/sbx-output of the sandbox, which has the first 4M. That file lasts for at least 31 further commands.

# THE SANDBOX

The first call starts the sandbox, and its note describes the image, the network, the sources, the
workspace and the results. After two minutes with no call the sandbox sleeps, and the next call wakes it;
see *sbx.sleep*(7). Background jobs stand still meanwhile. Give a longer *--idle* if they should not.

If the sandbox dies, the call that finds this out says so, and does not run again. The next call starts a
new sandbox, with a new copy of the workspace. Checkpoints outlive the death, so *restore* brings the work
back. They are snapshots named _SANDBOX_.mcp._NAME_._XXXX_, and count against your quota.

A sandbox with no *--name* is removed with its checkpoints when the client has gone, even while it sleeps.
A detached process does that, so it also happens if the client kills *sbxctl*. If that process is lost
too, as in a power cut, your next *sbxctl mcp* removes them. Such a sandbox's name starts with mcp-tmp-.

With *--results* the name starts with mcp-out-, and nothing is removed unless all results have arrived.
Otherwise sbxctl says so on standard error. Fetch the rest with *sbxctl cp* or *sbxctl snapshot extract*,
and then use *sbxctl stop* and *sbxctl snapshot remove*.

# OVER HTTP

*sbx-api*(8) serves the same tools at /mcp, over the transport Streamable HTTP. A client needs the
URL and a key, and can do only what that key may:

```
claude mcp add --transport http sbx 'https://sbx.example.org/mcp?allow=@pypi' \\
    --header "Authorization: Bearer $SBX_API_KEY"
```

The URL takes the place of the options. These parameters mean what they do when the API starts a
sandbox: *image*, *snapshot*, *vcpus*, *memory_mib*, *disk_mib*, *network*, *allow*, *deny*,
*grants*, *timeout_seconds*, *ttl_seconds*, *idle_seconds*, *user* and *cwd*. A list has commas
between its items. *volumes* lists the tenant's volumes to mount, each as _NAME_:_PATH_[:ro]. With a writable
one, a checkpoint cannot be restored; see *sbx.volume*(7). Two more parameters choose the sandbox:

*name*=_ALIAS_
	Use the tenant's sandbox of that alias, or start it, and keep it after the client has gone.

*session*=_WORD_
	Give clients that share a key a sandbox for each _WORD_.

A client that begins with *initialize* gets a session, and each session has a sandbox of its own.
Version 2026-07-28 has no sessions, so *all such clients that have the same key and the same URL
share one sandbox*. Give each agent its own key, or its own *session*.

A DELETE request with the same key, URL and Mcp-Session-Id removes the sandbox, unless it has a
*name*. Most clients that have a session send one as they close. A later request of that session gets
404, and one with no session starts a new sandbox.

If the URL has neither *network* nor *allow*, the sandbox may reach all that the key may. If it has no
*grants*, the sandbox has all of the key's. Write *network=none* or *grants=* for less. A *name* whose
sandbox was made with other parameters, or by a key with other rights to networks or sources, is refused.

HTTP does not show that a client has gone. So a sandbox with no *name* is removed with its checkpoints
once it has slept for an hour. Sandboxes and checkpoints count against the key's *--max-sandboxes* and
*--max-snapshots*. A command may take half of the key's *--max-ttl*; if too little of that is left, the
sandbox is first paused and resumed. *expose_port* makes a preview, which needs *sbx-preview*(8). A
result's images may have 600K together. There is no workspace, and there are no results.

A request that has the header Origin is refused with 403, so no web page can use /mcp. Only the
API's own origin on the loopback is allowed. GET is
refused with 405, because the server never speaks first. The journal has a record of each call,
without its arguments: *journalctl SBX_EVENT=tool*. *sbx-broker*(8) does log the queries of a data source.

# PROTOCOL

The server speaks version 2026-07-28 of the Model Context Protocol, with *server/discover*. A client
that begins with *initialize* may choose 2025-11-25, 2025-06-18, 2025-03-26 or 2024-11-05. The server
offers tools, and no resources or prompts. It does not have the deprecated transport HTTP+SSE.

*Calls at the same time*
	On standard input, 32 calls run at once, and further ones wait their turn. A call is refused
	while 128 have not finished. Over HTTP each call counts as one of the key's connections. A
	batch, which only version 2025-03-26 has, may hold 32 messages. Over HTTP its calls take turns.

*Progress*
	A call that has a progress token reports once a second.

*Cancellation*
	Cancelling a call stops its command. On standard input and within an HTTP session, a client
	cancels with notifications/cancelled, and a call outlives a lost HTTP connection. An HTTP
	client with no session cancels by closing the connection.

*The end*
	*sbxctl mcp* ends when its input does, when nothing reads its output, or on SIGTERM, SIGINT
	or SIGHUP. It cancels the calls that have not finished. So a script must keep the input open
	until it has read its answers.

*Messages*
	A message may have 4M, with 100000 values and a depth of 16, and no string in it may hold a
	NUL. One that cannot be read gets an error, which has the request's id if that can be found.

# EXIT STATUS

*sbxctl mcp* exits with 0, or with 125 if an option is wrong, the results did not all arrive, or the
sandbox could not be removed.

# SEE ALSO

*sbxctl*(1), *sbx*(7), *sbx-api*(8), *sbx.shell*(7), *sbx.eval*(7), *sbx.network*(7), *sbx.broker*(7),
*sbx.sleep*(7)
