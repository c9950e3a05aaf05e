sbx-broker(8)

# NAME

sbx-broker, sbx-broker.socket, sbx-broker.service, sbx-front, sbx-source - use data sources on behalf of sandboxes

# SYNOPSIS

sbx-broker.socket++
sbx-broker.service++
*sbxctl broker rotate-key* [*--revoke*]

# DESCRIPTION

These programs let a sandbox use databases and APIs without seeing their credentials. To set a
source up, see *sbx.source*(5), and to use one, *sbx.broker*(7). *JOURNAL* shows how to see what a job has
asked for.

The programs are in /usr/libexec/sbx. None is meant to be run by hand, and none runs as root.

*sbx-front*
	Parses the HTTP requests of one guest, with a process for each connection. *sbx-vm*(8)
	starts it in the sandbox's unit, with the supervisor's uid and a narrower seccomp filter. It
	holds no credential and no key.

*sbx-broker*
	The main process of sbx-broker.service, which runs as the user sbx-broker. It signs and
	checks tokens, enforces the limits and logs each call. It serves a caller only if the
	caller's unit and uid are those of a running sandbox, and the token was made for that run.

*sbx-source*
	A source process, in the same service. It talks to one source for one sandbox, one call at a
	time, and keeps its connection between calls. It exits when the sandbox ends, or after 30
	idle seconds, and takes no new call once it is 5 minutes old. There can be 1024 source
	processes. Each is shut off from the signing key, the other credentials and all other
	processes; see *sbx.source*(5).

# THE SERVICE

Each sandbox's unit starts sbx-broker.socket. The service starts on demand, and exits after 30
seconds with no call. A restart or a crash fails only the calls in flight, and tokens stay valid.

systemd passes credentials to a service only when it starts; see *sbx-generator*(8). So after a
*systemctl daemon-reload*, the broker restarts when a call arrives and no other call is running. If
a source has failed, the broker waits only 30 seconds for such a moment, and then restarts anyway.

While the service cannot start, calls fail, and commands in sandboxes with grants fail as no_broker.
Other sandboxes are not affected. After 50 attempts to start it in 10 seconds, systemd stops the
socket until the next sandbox starts.

The service may use a quarter of the host's memory. To change that, set *MemoryMax=* with
*systemctl edit sbx-broker*. When the memory runs out, the kernel kills a source process, and only
that process's call fails.

# THE SIGNING KEY

The broker makes its signing key on first use. *sbxctl broker rotate-key* replaces the key while
sandboxes run. Tokens that were signed with the last 16 keys are still accepted for an hour, which
is the longest that a token can live. With *--revoke*, all existing tokens are refused at once. A
process in a guest then asks for a new token, as it does when one expires.

The key is stored in keys.json, which is one JSON object and is replaced by rename. Format 1 has
these members:

*version*
	1.

*seed*
	The 32 bytes that the Ed25519 key is made from, in hexadecimal.

*retired*
	Earlier keys, the latest first, each with *public*, in hexadecimal, and *retired_usec*, in
	microseconds since the epoch.

If the file is damaged or has a later version, the broker leaves it alone, and neither signs nor
accepts tokens. *sbxctl broker rotate-key --revoke* replaces it. The file needs no backup.

# JOURNAL

```
journalctl SBX_EVENT=call SBX_JOB=report     # what one job asked for
journalctl SBX_EVENT=call SBX_SOURCE=shop    # who used a source
journalctl SBX_EVENT=broker                  # the key, and warnings
```

The broker writes one record of the event *call* when a call ends, whether it was allowed or
refused. The record has the fields in *sbx*(7), and these:

*SBX_OWNER*, *SBX_SOURCE*
	The uid of the sandbox's owner, and the source that was asked for.

*SBX_OPERATION*
	query, request, describe, sources or token; or invalid, if the request was none of these.

*SBX_QUERY*, *SBX_QUERY_BYTES*
	The SQL, the query's name, or the method and path; and the full length of that text. The
	guest wrote the text, so it is escaped. It is cut to 255 bytes if the call reached no source
	process, or while the sandbox's long queries exceed 64K a second, with bursts of 2M.

*SBX_VERDICT*
	ok; an error code from *sbx.broker*(7); or cancelled, if the caller disconnected or the
	sandbox ended.

*SBX_ROWS*, *SBX_BYTES*, *SBX_TRUNCATED*, *SBX_DURATION_USEC*
	The rows that were returned or changed, the size of the reply, whether it was truncated (0
	or 1), and how long the call took.

*SBX_HTTP_STATUS*
	The status that an HTTP source answered with. The verdict is ok whatever this status is.

For source_unavailable, the record's message gives the cause, which the guest is not told.
Parameters, query strings and bodies are not logged, but a database's error message may quote a
value. Tokens are logged as [token], and the credential as [redacted].

If a sandbox is refused as rate_limited more than 100 times in a second, the further refusals are
combined into shared records, with their count in *SBX_CALLS*.

The event *broker* is logged when the signing key is made or rotated, when a source protects less
than its file says, and when a process outside any sandbox is refused.

# FILES

/run/sbx/broker/jobs/socket
	The broker's socket. Other users cannot enter /run/sbx/broker, so a supervisor binds the
	folder jobs into its own root while it is still root. The only request that the broker takes
	from root is to rotate the key.

/var/lib/sbx/broker/keys.json
	The signing key, which only the user sbx-broker and root can read.

/run/sbx/jobs/_NAME_.job/grants.json
	The sources and limits that a sandbox was admitted with.

# EXIT STATUS

0 on success, 125 on failure.

# SEE ALSO

*sbx.broker*(7), *sbx.source*(5), *sbx.conf*(5), *sbx-vm*(8), *sbx-generator*(8), *sbxctl*(1)
