sbx.broker(7)

# NAME

sbx.broker - use databases and APIs from a sandbox, with no credential

# DESCRIPTION

A sandbox can use a database or an API without ever seeing its password or key. A broker on the host
holds the credential, and the guest sends it plain HTTP at *http://proxy.internal*. The guest needs
no network for this.

Once the admin has defined a source, as *sbx.source*(5) describes, grant it with *--grant* or
*Grant=*. This queries the source shop:

```
sbxctl run --grant shop -- python3 -c 'import os, requests
print(requests.post("http://proxy.internal/invoke",
    json={"source": "shop", "q": "SELECT count(*) FROM orders"},
    headers={"Authorization": "Bearer " + os.environ["JOB_TOKEN"]}).json())'
```

Every request except *POST /token* must carry the token from the variable *JOB_TOKEN*. The usual
place is the header *Authorization: Bearer*, but any other header works too, and so does Basic
authentication. A token in the URL is not accepted.

Every call is logged on the host with its SQL or path, but without its parameters, query string or
body.

# ROUTES

*POST /invoke*
	Runs a query; see *QUERIES*.

*GET /sources*
	Returns *sources*, an array with the *name*, *type* and *description* of each granted
	source. An API also has its *base_url*. The type is postgresql, sqlite or http, or null if
	the source's file has a mistake.

*GET /sources/*_NAME_
	Describes one source, with *name*, *type*, *description*, *queries* and *tables*. Each query
	has *name* and *sql*. Each table has *name*, in PostgreSQL also *schema*, and *columns*,
	each with *name*, *type* and *nullable*. Only tables and columns that may be read are
	listed, and none are if the source does not accept the guest's own SQL. A database also has
	*read_only* and *free_sql*. An API also has *base_url*, *methods* and *paths*.

*/http/*_NAME_*/*...
	The base URL of an API; see *APIS*.

*POST /token*
	Returns a new *token*, and *expires_in*, its lifetime in seconds.

# QUERIES

The body of *POST /invoke* is a JSON object. Members that are null or unknown are ignored.

*source*
	The source's name.

*op*
	query, which is the default; describe, which is the same as *GET /sources/*_NAME_; or
	sources, which is the same as *GET /sources*.

*q*, *name*
	Give one of these: *q* is a SQL statement, and *name* is the name of one of the source's
	queries.

*params*
	An array of values; see *PARAMETERS*.

*format*
	json or csv. The default is json, or csv if the Accept header begins with text/csv.

Each call runs one statement, in a transaction of its own. Session state, such as a setting, a
temporary table or a lock, does not last beyond the call.

In PostgreSQL, COPY, DO, ALTER ROLE, ALTER DATABASE, CREATE FUNCTION and CREATE PROCEDURE are
refused. In SQLite, ATTACH, extensions, and all pragmas except those that describe tables are
refused.

The reply in JSON is:

```
{"columns": ["id", "name"], "types": ["integer", "text"],
 "rows": [[1, "nut"], [2, "bolt"]], "truncated": false}
```

For PostgreSQL, *types* gives the name of each common type, with [] for an array, and "other" for
the rest. For SQLite, it gives each column's declared type, or null. After a write, the reply also
has *changed*, the number of rows that were changed.

CSV is UTF-8, with a line of column names first. Text is always in double quotes.

# VALUES

|[ *Type*
:[ *In JSON*
:[ *In CSV*
|  NULL
:  null
:  nothing; "" if it is the only column
|  boolean
:  true, false
:  the same
|  integers
:  a number, exact to 64 bits
:  the same
|  floats
:  a number, with a point or an exponent
:  the same
|  NaN, infinities
:  "NaN", "Infinity", "-Infinity"
:  with no quotes
|  numeric
:  a string: "1.10"
:  with no quotes
|  times, intervals
:  a string
:  the same
|  bytes
:  {"base64": "AP8="}
:  \\x00ff
|  json, jsonb
:  the value itself
:  its text
|  array
:  an array, without its bounds
:  that JSON, as text
|  any other
:  the server's text
:  the same

Dates, times and intervals are as in ISO 8601: 2024-02-29, 2024-01-02T03:04:05.678+01:00 and P1DT2S.

These come as the server's text: an array whose elements have the type "other", an infinite time,
and a year BC. Text that is not UTF-8 comes as bytes, and in CSV so does text that contains a NUL.
SQLite has only NULL, integers, floats, text and bytes.

When pandas reads CSV, it treats empty text, and text such as NA, as missing unless you pass
*keep_default_na=False*. Use JSON if you need to tell NULL from text.

# PARAMETERS

Parameters are bound, and never pasted into the SQL. Write them as $1, $2 and so on. SQLite also
accepts ?, and accepts :_name_ if *params* is an object.

null, booleans, numbers and strings are passed as they are, and {"base64": ...} is passed as bytes.
Send a decimal, a time, NaN or an integer beyond 64 bits as a string.

In PostgreSQL:

- A number is an integer, a bigint or a double precision.
- A string gets the type that the statement expects there. If that is ambiguous, add a cast such as
  $1::numeric. A string that is passed for json is therefore read as JSON text.
- An array is a PostgreSQL array, as in *id = ANY($1)*. Where json, jsonb or text is expected, it is
  passed as JSON.
- An object is passed as JSON.
- Text cannot contain a NUL.

In SQLite, a boolean is 1 or 0. An array or an object is passed as JSON text, which *json_each* can
read.

# LONG RESULTS

When a result reaches the source's *MaxRows=* or *MaxBytes=*, it stops at the end of a row, and
*truncated* is true. A statement that writes is still carried out in full.

A result of up to 256K in JSON, or 1M in CSV, is sent only once it is complete. So a failure has its
own HTTP status, and the header *Sbx-Truncated* is true or false. A longer result is streamed with
the status 200, and only its end shows whether it is complete:

- Incomplete JSON ends with *truncated* set to true, and after a failure it also has *error*. Always
  check *truncated*.
- CSV has no place for such a mark. At a limit or a failure, the broker closes the connection
  without sending the last chunk, and the client raises an error such as IncompleteRead.

If the broker dies, or the reader has stalled, both formats are cut off by closing the connection.

HTTP/1.0 has no chunks, so its clients could not tell such a reply from a whole one. They get every
reply, an API's too, only once it is complete, and an error otherwise. It may then be 16M at most.

To cancel a query, close the connection. Shutting down only its sending half also cancels the query,
once the reply has been silent for 2 seconds.

# APIS

To use an API, give its client http://proxy.internal/http/_NAME_ as the base URL, and the token as
the API key. The broker removes the token, adds the real key, and forwards the request. It passes
the API's own status and body back as they arrive. If the reply breaks off or exceeds a limit, the
broker closes the connection without the last chunk. A request whose body breaks off reaches the API
in the same way, as an incomplete one.

A reply to HEAD, or with the status 304, has the API's own Content-Length. It has none if the API
sent none, or gave the length of a compressed body.

The source must allow the method and the path. A path that servers could read in more than one way
is refused. That is any path with an empty, . or .. segment, a ; or a backslash, or an escaped /, %,
? or #.

Cookies, ranges and upgrades are not forwarded, and *sbx.source*(5) lists the other headers that are
dropped. The broker follows no redirect. If a redirect stays within the source, the broker rewrites
it so that the client can follow it. If the real key appears in a reply, it is replaced
by [redacted].

# TOKENS

Each command, and each call of *sbxctl eval*, finds a new token in *JOB_TOKEN*. The token is valid
for *TokenLifetime=*, which is 10 minutes by default, and is checked when a call begins. A process
that runs for longer gets a new one with *POST /token*, which needs no token.

A token works only in the run that it was made for. A fork's clone, a sandbox that started from a
snapshot, and a resumed sandbox are each a new run. There, the tokens that running processes hold
are refused as wrong_job, and their connections to the broker have been reset. New commands get
valid tokens, and older processes must ask for one. The parent of a fork is not affected.

A token is a JWT, signed with Ed25519. Its payload has *sub*, the job's name; *run*, the invocation
ID; *grants*; *iat*; *exp*; and *jti*.

# ERRORS

The body is {"error": {"code": ..., "message": ...}}. Match on the code; the message says what to
do.

*bad_request* (400)
	The body, a member or a parameter is wrong, or the source is of another type.

*query_failed* (400)
	The database refused the statement. The message quotes the database's error, and its
	SQLSTATE if there is one.

*no_token*, *bad_token*, *token_expired* (401)
	In that order: the request had no token; the token was altered or revoked; the token is too
	old.

*wrong_job* (403)
	The token is another sandbox's, or from before a fork or a pause.

*not_granted* (403)
	The sandbox was not granted that source.

*not_allowed* (403)
	The source does not accept that statement, method or path, or does not accept the guest's
	own SQL. Or the sandbox's owner has been removed from the source's *Users=*.

*read_only* (403)
	The statement would write, or in PostgreSQL returns no rows.

*not_found* (404)
	There is no such route or named query.

*too_large* (413)
	The request or the reply is over a limit, or the query needs too much memory.

*rate_limited*, *too_many_calls* (429)
	There are too many calls a second, or too many at once. The limit is either this sandbox's,
	or the source's limit for all sandboxes. The reply has *Retry-After*.

*internal* (500)
	Anything else that went wrong on the host.

*source_unavailable* (502)
	The source cannot be reached, is misconfigured, or has broken its reply off. The cause is in
	the host's journal.

*broker_unavailable* (503)
	The broker is full, or exited during the call. The reply has *Retry-After*. A write may or
	may not have been made.

*timeout* (504)
	The call was cancelled, because it ran past the source's *Timeout=* or its reply was not
	read.

# LIMITS

Keys that begin with Broker are in *sbx.conf*(5), and the others in *sbx.source*(5).

|[ *Limit*
:[ *Default*
:[ *Key*
|  calls a second
:  500
:  BrokerRate=
|  calls to sources at once
:  16
:  BrokerConcurrency=
|  calls to one source, of all sandboxes
:  256; for PostgreSQL 64
:  MaxConnections=
|  a body for an API
:  32M
:  BrokerMaxRequest=
|  rows of a result
:  1000000
:  MaxRows=
|  bytes of a reply
:  256M
:  MaxBytes=
|  a call, with the reading of its reply
:  1min; for an API 10min
:  Timeout=

These are fixed:

- A sandbox may have 32 grants, and 64 connections to the broker. A further connection waits. A
  connection that is silent for a minute is closed, unless it is waiting for a reply.
- The body of /invoke may be 1M, with 128K of SQL and 32766 parameters.
- A request's headers may be 128K, and an API's path and query string 16K.
- Connecting may take 15 seconds for each address of a source; see *sbx.source*(5).
- A call to SQLite is cancelled if nothing of its reply is read for 10 seconds, because the file is
  locked meanwhile.
- A call may use 512M of memory, and each row must fit in that. SQLite may use 256M, including for
  sorts, and one value may be 64M.

# EXAMPLES

Query from a process that may outlive its token, or be forked:

```
import os, requests

BROKER = "http://proxy.internal"

def invoke(**body):
    def post():
        bearer = "Bearer " + os.environ["JOB_TOKEN"]
        return requests.post(BROKER + "/invoke", json=body,
                             headers={"Authorization": bearer})
    reply = post()
    if not reply.ok and reply.json()["error"]["code"] in (
            "token_expired", "bad_token", "wrong_job"):
        os.environ["JOB_TOKEN"] = requests.post(BROKER + "/token").json()["token"]
        reply = post()
    if not reply.ok:
        raise RuntimeError(reply.json()["error"]["message"])
    return reply

result = invoke(source="shop", q="SELECT name FROM items WHERE id = $1",
                params=[2]).json()
assert not result["truncated"]
print(result["rows"])
```

Read a result into a data frame, with the same function:

```
import io, pandas

reply = invoke(source="shop", q="SELECT * FROM orders", format="csv")
assert reply.headers.get("Sbx-Truncated") != "true"
orders = pandas.read_csv(io.BytesIO(reply.content))
```

Use the source llm with its API's own client library, if the image has that:

```
import os
from openai import OpenAI

client = OpenAI(base_url="http://proxy.internal/http/llm",
                api_key=os.environ["JOB_TOKEN"])
```

# SEE ALSO

*sbx*(7), *sbx.source*(5), *sbx.job*(5), *sbx.conf*(5), *sbx.clone*(7), *sbx-broker*(8)
