sbx-api(8)

# NAME

sbx-api, sbx-api.service, sbx-api.socket, sbx-api-local.socket - sandboxes and tasks over HTTP

# SYNOPSIS

sbx-api.socket++
sbx-api-local.socket++
sbx-api.service++
/usr/libexec/sbx/sbx-api

# DESCRIPTION

sbx-api lets programs use sandboxes, executions, files, snapshots, volumes, images and tasks over
HTTP. sbx's SDKs for Python, TypeScript and Go are its clients, and so is curl. This makes a key,
starts a sandbox, runs a command in it, and stops it:

```
export SBX_API_KEY=$(sudo sbxctl key create agent)
api() { curl -sS --unix-socket /run/sbx/api.sock "http://localhost/v1/$1" \\
        -H "Authorization: Bearer $SBX_API_KEY" "${@:2}"; }
box=$(api sandboxes -X POST | jq -r .id)
run=$(api sandboxes/$box/executions -d '{"command": ["uname", "-a"]}' | jq -r .id)
api "sandboxes/$box/executions/$run?wait_seconds=60" | jq .output.stdout
api sandboxes/$box -X DELETE
```

Every operation is described in the API's contract, which is /usr/share/sbx/openapi.yaml and is also
served at /v1/openapi.json. This page has the rules that apply to all operations. At /mcp the
API serves agents over the Model Context Protocol; see *sbx.mcp*(7).

sbx-api runs as the user sbx-api, with no more rights than a member of the group sbx. All of its
sandboxes belong to that user. So *sbxctl list* shows them to root, and *MaxSandboxesPerUser=* and
*MaxSnapshotsPerUser=* in *sbx.conf*(5) limit all keys and tasks together. *MaxStoragePerUser=* does
not apply to sbx-api: each tenant has a limit in bytes of its own, *sbx.storage*(7).

The service can be restarted or killed at any time. Sandboxes and executions keep running, new
connections wait in the socket, and an interrupted request can be sent again. Settings are read for
each new connection, except *APIMaxConnections=*.

# LISTENING

sbx-api.socket listens on /run/sbx/api.sock, which is open to root and the group sbx. Callers on
this socket are identified only by their API key. To listen on TCP as well, run *systemctl edit
sbx-api.socket*, add these lines, and then run *systemctl restart sbx-api.socket*:

```
[Socket]
ListenStream=127.0.0.1:8477
```

A client that is not on the loopback is answered only over TLS. If a proxy in front of the API
provides the TLS, set *APIPlaintext=yes* in *sbx.conf*(5).

To turn TLS on, put the certificate and its chain in /etc/credstore/sbx.api.certificate and the
private key in /etc/credstore/sbx.api.key, both as PEM, and restart sbx-api.service. Every TCP
connection must then use TLS 1.2 or 1.3. A drop-in can load either file from another place; see
*LoadCredential=* in *systemd.exec*(5).

sbx-api-local.socket listens on /run/sbx/local.sock, for *sbxctl*(1). A caller on this socket is
identified by its uid, and needs no key for tasks and images. Keys and workers can be managed only
on this socket, and only by root. Never put a proxy in front of it, because every remote caller
would get the rights of the proxy's uid.

# KEYS

*sbxctl key create* prints a new key once, and the host stores only its SHA-256 hash. A caller sends
the key as *Authorization: Bearer* _KEY_. A revoked key is refused from its next request on, but
whatever it has started keeps running. A sandbox or a snapshot that it is still making is removed.
A sandbox that sleeps and has a published port can then still be woken, for as long as it has visitors.

*sbxctl key revoke --stop* also ends what the key started: its running and paused sandboxes, the clones
that it made, and its queued and running tasks. It waits for a sandbox that is starting, and up to a minute
for the tasks to end. It leaves snapshots, and whatever the tenant's other keys started. It can be repeated,
also for a key that is revoked already. Version 0.1.0 did not record which key started a sandbox or a task.
Such work is ended if only one key can have started it. Otherwise it is left, and sbxctl says so.

A key belongs to a *tenant*, and sees only that tenant's sandboxes, snapshots, volumes, built images
and tasks. By default each key has a tenant of its own, which is named after the key's id. All keys
of one tenant can use and clone what the tenant owns, whatever size, network and grants it has. To
replace a key, create the new one with the old one's *--tenant*, and then revoke the old one.

A key is valid only on the host that made it. On two hosts of a fleet, keys of the same tenant see
the same tasks.

A key's rights are set by these options of *sbxctl key create*, and cannot be changed later:

|[ *Option*
:< *Default*
:< *Limits*
|  --max-vcpus, --max-memory, --max-disk
:  4, 4G, 16G
:  each sandbox and task
|  --max-timeout
:  1h
:  each command
|  --max-ttl
:  1d
:  a sandbox's lifetime since its start, resume or wake; a running command may finish
|  --max-sandboxes, --max-snapshots
:  32, 32
:  how many the tenant has; paused sandboxes count, and it may have as many volumes, and as many images, as snapshots
|  --max-storage
:  MaxStoragePerTenant=
:  the bytes in the tenant's saved sandboxes, volumes, images and tasks; see *sbx.storage*(7)
|  --max-tasks
:  10000
:  the tenant's queued and running tasks
|  --max-rate
:  200
:  requests a second; a burst may use two seconds' worth
|  --allow
:  none
:  what its sandboxes may reach, written as for *Allow=*; @public is the internet
|  --grant
:  none
:  the sources that it may grant
|  --max-publish
:  none
:  the host's ports that its sandboxes may publish; see *sbx.port*(7)
|  --build
:  no
:  whether it may build, tag and remove its tenant's images; see *sbx.image*(5)
|  --metrics
:  no
:  whether it may read /metrics
|  --public-ports
:  no
:  whether it may make previews that need no token; see *sbx-preview*(8)

A request for more than a ceiling is refused, and a default that is above a ceiling is lowered to
it. The host's own ceilings apply as well.

The host's default network does not apply to the API: a request that asks for no network gets none.
The host's default environment variables do apply, so they reach the guests of every key.

An update is held to the rights of the key that sends it. Shortening a life, closing a network and
adding denials need no right. To take a denial away, the key needs the right to all that the sandbox
is allowed.

A key reaches a private address range only if its own *--allow* names that range. To be granted
through the API, a source must also list sbx-api in its *Users=*; see *sbx.source*(5). *@sbx* does
not include that user.

# CONVENTIONS

Ids have a prefix: sb\_, exe\_, snap\_, vol\_, img\_, wat\_, pv\_, task\_, key\_, wrk\_ or req\_.
The id of one of the host's images is its name. Times are seconds since the epoch.

A body is parsed as JSON whatever its Content-Type. A member or a query parameter that is not in the
contract is refused. A later release may add members to replies. Every file path is a path in the
guest, and no reply contains the value of an environment variable.

A list has the members *data* and *has_more*. To get the next page, pass the last id as
*starting_after*.

Each reply has the header *Request-Id*. *journalctl SBX_REQUEST=*_ID_ shows the request's journal
record; see *sbx*(7).

## Metadata

A sandbox's *metadata* is its labels; see *Label=* in *sbx.job*(5). Root sees them in *sbxctl list*,
and what root changes with *sbxctl update* shows in the API. A list can be filtered by them:

```
curl --unix-socket /run/sbx/api.sock -H "Authorization: Bearer $SBX_API_KEY" \\
    -G --data-urlencode 'metadata={"team": "red"}' http://localhost/v1/sandboxes
```

A sandbox that version 0.1.0 started keeps its metadata. The host shows it as labels once the sandbox
has been paused and resumed, and an update has set its metadata again.

## Retries

To make a request that creates something or sends a signal safe to retry, send the header
*Idempotency-Key* with a random value. When the same tenant sends that value again:

- If the first request succeeded, the retry gets the same answer, with *Idempotent-Replayed: true*.
- If the first request is still running, the retry waits for it.
- If the first request failed, the retry runs afresh, because failures are not stored.
- If the API died during the first request, the retry returns what was created. Anything that was
  half created is removed, and created again.
- If the path or the body is different, the retry is refused.

An idempotency key is remembered for a day, but only a tenant's newest 100000 are kept. The one that
created a task is remembered by all hosts of a fleet, for as long as the task exists.

Any other request can simply be sent again. The exception is a write to an execution's input, which
is safe to repeat only with its *offset*. A repeated request for a private preview makes a second
token, because the first is not stored.

## Writing files

Writing a file does in the guest what a program's write does. A symbolic link is followed, and a
device such as /dev/null is written to. A file that exists keeps its owner and its hard links, and
also its mode unless the request gives one. A new file gets the mode 644 by default. The files of an
archive replace whatever has their names, as with *tar*(1). *COPYING* in *sbxctl*(1) has the
details, and says what happens to a file that changes while it is read.

## Aliases

An *alias* is a name that a tenant gives a sandbox, such as the id of a conversation. *POST
/v1/aliases/*_ALIAS_ answers with the tenant's sandbox of that alias, and starts it from the body only if
there is none. Of requests that race, one starts the sandbox, and the others wait up to 8 minutes for it.
*existed* is false in the reply to that one alone. With an *Idempotency-Key*, that also holds for its retry.

A sandbox that exists is not changed, woken or resumed, and is not compared with the body. Its alias is free
again once it has ended. Clones have no alias, and each tenant has aliases of its own. An alias has up to 128
letters, digits and characters of \_.:@-, and starts with a letter, a digit or \_.

## Volumes

A tenant's volume has an id and a name, and either will do in a path or in the member *volumes* of a
sandbox or a task. *sbx.volume*(7) says who can use a volume at the same time. A new volume is empty.
To fill it, send a tar to its archive route, as the SDKs do when they are given a folder or a tar.

The host never reads a volume, so each request for its files starts a sandbox that has it mounted.
That sandbox counts against *--max-sandboxes* while the request lasts, and has the metadata
sbx.volume. A write is answered once it is on the host's disk. Such requests wait up to 2 minutes for
each other, but are refused with *volume_in_use* if any other sandbox's use is in their way.

## Builds

This builds the Dockerfile in the folder named context, as *sbx.build*(7) describes. The key needs
*--build*, and here also *--allow @public*:

```
{ echo '{"name": "app", "network": "public"}'; tar -cz -C context .; } |
    curl -N -T - -X POST -H "Authorization: Bearer $SBX_API_KEY" \\
    --unix-socket /run/sbx/api.sock http://localhost/v1/builds
```

The body's first line is the request in JSON, of at most 4M. The rest is a tar of the context, within
*APIMaxTransfer=*. The reply is the log as server-sent events. What the key's rights do not allow is
refused with a status, and any later failure is the last event. Hanging up, or a restart of the API,
cancels the build.

The builder is one of the tenant's sandboxes, with the label sbx.build, and its defaults are lowered
to the key's ceilings. So is the new image's guest, until it is saved. The tenant's keys can see
both and stop them, and can do nothing else with them. So no other key can read the build's secrets.

The files that the context's .dockerignore names never reach the builder. That list must be a regular
file. The SDKs still send those files to the host, unless their *exclude* names them.

A build counts as one of the tenant's 8 large transfers; see *LIMITS*. A tenant may have
as many images as *--max-snapshots* says, and a build needs room for one more, even if it replaces one.
The tenant's images, their started guests and their caches all count against the *MaxSnapshotsPerUser=* that
tenants share.

## Pauses

A request that arrives while its sandbox is being saved waits for the save. After a snapshot or a
fork it is then carried out. After a pause it gets *sandbox_paused*, and is dropped: send it again
after the resume. That also holds for a copy that was under way, and for an eval whose code had not
all arrived. Only an execution that had started goes on after the resume.

A sandbox that has paused itself is different: the request wakes it, and is served. See
*sbx.sleep*(7).

A resume answers when the sandbox takes commands. If another request is resuming it, the resume
waits up to 5 minutes for that one.

## Output

An execution runs whether or not anybody reads its output, and the host keeps the last 1M of each
stream. A reader that falls further behind is told how much was dropped.

To lose no output, start the execution with *lossless*. The command is then blocked whenever it is
512K ahead of the reader, and its timeout still runs. If the connection breaks, the reader can
continue from its offsets with nothing missing.

# ERRORS

Every error has the form below. Programs should match on *code*. If *retryable* is true, the same
request may succeed in a moment, and the reply has a *Retry-After* header.

```
{"error": {"code": "over_limit", "param": "memory_mib", "retryable": false,
           "message": "memory_mib: is above this key's ceiling of 4G",
           "request_id": "req_7mw2qk4xhd9a3fu6bn5e"}}
```

If one member or parameter of the request is at fault, *param* names it. If an operation on files
fails in the guest, *errno* names the cause, and *sbx.files*(7) lists the further codes.

A command that fails is not an API error: its execution has an *outcome* that says how it ended. The
error codes are the reasons for *failed* in *sbx*(7), and some that only the API uses:

|[ *Status*
:< *Codes*
|  400
:  bad_request, bad_image, bad_volume, bad_workspace, unknown_user
|  401
:  unauthorized
|  403
:  not_allowed, over_limit; needs_tls
|  404
:  no_route, no_sandbox, no_execution, no_context, no_snapshot, no_volume, no_image, no_preview, no_task, no_file, no_key, no_worker. An id that belongs to another tenant is also not found.
|  405
:  bad_method
|  409
:  sandbox_ended and sandbox_paused, with the sandbox's *outcome*; has_secrets, spent, incompatible, old_agent, bad_snapshot, copy_failed; input_in_use, while sbxctl attach has the terminal; not_finished, for a task; volume_exists, volume_in_use; worker_active; port_closed, port_in_use; previews_off. Retryable: not_ready, in_progress, name_in_use.
|  413
:  too_large
|  422
:  idempotency_mismatch; build_failed, bad_build_result, start_failed
|  429
:  quota, until something is removed or has ended. Retryable: rate_limited, no_resources.
|  500
:  bad_config, bad_store, and any other reason. The host is at fault.
|  503
:  no_space. Retryable: capacity, busy, store_unavailable, unresponsive, no_broker, unhealthy.

A request that is not well-formed HTTP, or has over 160K of headers, is refused by the HTTP library,
without a JSON body. A connection for which the API cannot start a process gets *busy* before its
request is read, so that reply does not use TLS.

## Mistakes in sbx.conf

The error *bad_config* names the file and the line. Which requests get it depends on the key:

- An unknown key, or a bad value for any key but the two kinds below, fails every route except those
  that manage API keys.
- A bad value for a key that begins with Task fails only the routes for tasks and workers.
  /v1/health still answers 200, and /metrics shows sbx_task_store_up 0.
- A bad value for *TokenLifetime=*, or for a key that begins with Broker, does not affect the API
  itself.

# LIMITS

*JSON bodies*
	4M, with 100000 values and a depth of 16. A task's body may also hold *TaskMaxFiles=* of
	files, in base64.

*Transfers*
	A file, an archive or a write to a command's input may be as large as *APIMaxTransfer=*,
	both packed and unpacked. Files and archives stream, as *sbx.files*(7) describes. A tenant can
	have 8 large transfers at a time, and a further one waits up to 30 seconds for its turn. Every
	download of an archive counts as large.

*Tar archives*
	200000 entries, nested 64 deep. Their names and headers may take another *APIMaxTransfer=*
	or 16M, whichever is more. Absolute paths and ".." are refused. A hard link may name only an
	earlier file or link of the same tar. A sparse file keeps its holes, and only the first 4K of
	each hole counts towards the size. All holes together may have 1T.

	A tar is checked to its end before anything is written. It is refused if a checksum of gzip
	or of a header is wrong, if the block of zeroes that ends a tar is missing, or if anything but
	up to 16M of zeroes follows that block. A plain tar has no checksum for the content of its
	files, so use gzip if that could be damaged on its way.

*Connections*
	Callers may hold *APIMaxConnections=* together, which is 1024 by default, and one key or user
	may hold 256. The local socket has room for 64 more. A connection is closed after 60 seconds
	of silence.

*Connections with no key*
	A connection does not count against those limits until it presents a valid key, and stops
	counting with any request that has none. Such a connection is closed after 10 seconds, or
	sooner to make room: when one and a half times *APIMaxConnections=* are open, each new
	connection replaces the oldest one with no key, from the address or user that has the most.
	An IPv6 /64 counts as one address. Every connection first gets half a second to present its
	key, and new ones wait in the socket meanwhile.

*Commands and copies*
	A sandbox runs 128 at a time, and further ones wait their turn. They get *no_resources* once
	none has been able to start for 30 seconds.

*Local users*
	Each may make 1000 requests a second, and have 100000 tasks.

*Health*
	It is checked at most 20 times a second. Further requests get the last result.

# METRICS

/metrics has these, in Prometheus's text format. The counters are reset when the service starts.

*sbx_api_requests_total*{operation, status}, *sbx_api_request_seconds*{operation}
	The number of requests answered, and a histogram of how long they took.

*sbx_api_connections*{caller}, *sbx_api_connections_dropped_total*
	The open connections, whose caller is known or unknown, and how many of the second kind were
	closed to make room.

*sbx_sandboxes*{state}, *sbx_memory_admitted_bytes*
	This host's sandboxes, running or pooled, and the memory that they were admitted with.

*sbx_tasks*{state}, *sbx_workers*{state}, *sbx_task_store_up*
	The tasks and workers of all hosts that share the task store, and whether the store answers.
	The first two are missing while it is down.

# FILES

/var/lib/sbx/api/api.db
	A SQLite database. It holds the keys' hashes and rights, the tenant of each sandbox and
	snapshot, and the stored answers for retries. Back it up together with the snapshots. The
	table sbx_schema has its version, which is 1, and sbx-api refuses a newer version.

/usr/share/sbx/openapi.yaml
	The contract.

# SEE ALSO

*sbx*(7), *sbx.eval*(7), *sbx.files*(7), *sbx.mcp*(7), *sbx.shell*(7), *sbx.task*(7), *sbx.port*(7),
*sbx.volume*(7), *sbx.build*(7), *sbx-preview*(8), *sbx-e2b*(8), *sbxctl*(1), *sbx.conf*(5)
