sbx.source(5)

# NAME

sbx.source - a database or an API that sandboxes may be granted

# SYNOPSIS

/etc/sbx/sources/_NAME_.conf++
/etc/sbx/sources/_NAME_.conf.d/\*.conf

# DESCRIPTION

A source is a database or an API that sandboxes can use through the broker, without seeing its
credential. To define the source shop, put its password in /etc/sbx/shop.password with mode 600,
write this in /etc/sbx/sources/shop.conf, and run *systemctl daemon-reload*:

```
[Source]
Type=postgresql
Connection=host=db.example.org dbname=shop user=reader sslmode=require
Credential=/etc/sbx/shop.password
Users=@sbx
```

Members of the group sbx can then start a sandbox with *--grant shop*, and a job file can have
*Grant=shop*. *sbx.broker*(7) describes how the guest uses it.

The file is a *[Source]* section, with the syntax of *sbx.job*(5). _NAME_ is 1 to 64 letters,
digits, '\_', '.' or '-', and starts with a letter or a digit.

The file holds no secret, and must be readable by the user sbx-broker. It is read at each call, so a
change needs no reload, and also applies to running sandboxes. A reload is needed only for a new
credential or address; see *CREDENTIALS*.

A list has up to 256 entries, separated by spaces or commas. Each line adds to the list, and an
empty value restores the default. A key that belongs to another type of source is refused.

# KEYS

## For every type

*Type=*postgresql|sqlite|http
	Required.

*Description=*_TEXT_
	Up to 1K of text, which the guest can read, for whoever writes its code. The default is
	none.

*Users=*_LIST_
	Who may grant the source, besides root. An entry is a user's name, a uid, or a group as
	@_GROUP_. The default is nobody. The list is checked when a sandbox starts, and again at
	calls. For calls, a change to a group's members can take 5 minutes to apply.

*MaxConnections=*_N_
	How many calls to the source may run at once, from all sandboxes together, or *infinity*.
	This also limits the connections to the source. The default is 64 for postgresql, and
	otherwise 256.

*MaxBytes=*_SIZE_
	The largest reply, or *infinity*. The default is 256M.

*Timeout=*_TIME_
	How long a call may take, including the time for the guest to read the reply, or *infinity*.
	The default is 1min, and for http 10min.

## For postgresql and http

*Credential=*_PATH_, *CredentialEncrypted=*_PATH_
	The absolute path of a file with the password or key. If both keys are set, the later one is
	used. The default is none.

## For postgresql and sqlite

*ReadOnly=*_BOOLEAN_
	Whether writes are refused. The default is yes. With no, each call that succeeds is
	committed.

*MaxRows=*_N_
	The most rows in a result, or *infinity*. The default is 1000000.

*Query=*_NAME_ _SQL_
	A query that the guest calls by name, with the parameters $1, $2 and so on. Each line adds
	one query. The guest can read its SQL. Continued lines are joined into one, so a comment
	that begins with -- would hide the rest of the query. Write comments as /\* \*/.

*FreeSQL=*_BOOLEAN_
	Whether the guest may send SQL of its own, and list the tables. The default is yes, but no
	if there is a *Query=*.

## For postgresql

*Connection=*_TEXT_
	Required. A connection string or URI of libpq, with no password. Files that it names are
	read by the user sbx-broker; see *CONFINEMENT*. libpq verifies the server only with
	sslmode=verify-full and a root certificate. The string may list several hosts; see
	*FAILOVER*.

## For sqlite

*Path=*_PATH_
	Required. The absolute path of the database.

## For http

*URL=*_URL_
	Required. The base URL, with no user or query. It is https, unless the host is localhost or
	127.0.0.1.

*Header=*_NAME_[: _SCHEME_]
	The header that carries the credential, such as X-Api-Key, and any word that goes before the
	credential. The default is Authorization: Bearer. The credential is sent as it is, so for
	Basic authentication, store it in base64.

*CAFile=*_PATH_
	The certificates to verify the server with, in place of the system's. The user sbx-broker
	reads it.

*Methods=*_LIST_
	The HTTP methods that the guest may use. The default is GET HEAD. TRACE, TRACK and CONNECT
	cannot be allowed.

*Paths=*_LIST_
	The paths that the guest may use, as patterns of *glob*(7). They are matched against the
	decoded path below *URL=*, without its query string. Each pattern starts with /, and \* also
	matches a slash. /items/\* does not match /items. The default is /\*, which allows every
	path.

# CREDENTIALS

A credential file holds only the secret, as one line of up to 16K. A byte order mark and the line's
end are ignored. systemd reads the file and passes it to the broker, so it can belong to root, with
mode 600. An encrypted credential must carry the source's name. This reads the secret of the source
shop from standard input, and encrypts it:

```
systemd-creds encrypt --name=shop - /etc/sbx/shop.cred
```

Run *systemctl daemon-reload* after adding or changing a credential. Do the same after changing the
*Connection=* or *URL=* of a source that has a credential, because the broker never sends an old
secret to a new address.

After the reload, the broker loads the new credentials as soon as no call is running. If a source
has failed, it waits only 30 seconds for that, and then loads them at the next call. To load them at
once, run *systemctl restart sbx-broker* after the reload. In these last two cases, the calls in
flight fail. No sandbox is restarted.

A missing credential file makes only its own source fail, and so does one that cannot be decrypted
at a reload. But if an encrypted credential becomes undecryptable later, or is so at boot,
*the broker cannot start*. Every command in a sandbox with grants then fails, until the next reload.

# CONFINEMENT

Each source is served by processes of its own, which confine themselves with Landlock and seccomp
before they take a call. The kernel must support Landlock. If it does not, every call fails as
source_unavailable, and *sbxctl doctor* says how to turn it on.

A process for PostgreSQL or HTTP holds the credential of its own source and no other. It can write
no file, and cannot start, signal or inspect a process. It can read only these:

- the system's libraries, its certificate authorities, and the files of /etc that resolve names;
- *CAFile=*;
- the TLS files that libpq uses for the source: sslcert, sslkey, sslrootcert, sslcrl, and the
  revocation lists in sslcrldir. They may be named in *Connection=*, in a service file or in the
  broker's environment, or be libpq's defaults;
- libpq's service files, if the source uses a service;
- libpq's password file, if the source has no credential;
- Kerberos's configuration, ticket file and client keytab, if the source has no credential or has
  gssencmode=require. Tickets must be in a file that something else renews, and not in a keyring.

A file that two sources use is open to the processes of both. So do not collect passwords in one
password file or service file, and give each source a *Credential=* instead. When one of the files
is replaced, the process ends after its current call, or within a second, and the next call starts
a new one.

The process can use Unix sockets only in two cases. One is that *Connection=* leads to a Unix
socket. The other is that only a local daemon may know the server's name: /etc/nsswitch.conf has
mdns, mymachines or resolve, and the name has no dot or ends in .local; or it has resolve without
dns; or it has a module that sbx does not know, such as ldap.

All source processes run as the user sbx-broker. So one that can use Unix sockets can log in as any
role that peer authentication gives to that user, and any of them can log in where a server trusts
the host's address. Use passwords or certificates to keep such sources apart.

# FAILOVER

If a server does not answer, the broker tries the next address of its name, and for PostgreSQL then
the next host in *Connection=*:

```
Connection=host=db1,db2 dbname=shop user=reader connect_timeout=3
```

Each address has a third of *Timeout=* to complete the connection, but at least 5 and at most 15
seconds. For PostgreSQL, connect_timeout replaces that time, and target_session_attrs works as libpq
describes. For HTTP, up to 32 addresses are tried. All attempts count towards the call's *Timeout=*.

A connection that is kept between calls is replaced if its server acknowledges nothing for as long.
For PostgreSQL, tcp_user_timeout replaces that time. A statement that has begun to run is never
repeated on another server.

# POSTGRESQL

Each sandbox has its own connections, one for each of its simultaneous calls. A connection is closed
after 30 idle seconds, or when the sandbox ends, which also cancels its queries. The broker runs
DISCARD ALL after each call. The application_name is sbx@_JOB_, unless *Connection=* sets it.

The broker sends the job's identity, the formats of values and a statement_timeout as start-up
options. If you use a connection pooler, it must pass those on, and keep each session on one server
connection.

## Read-only

The broker does not parse SQL, and leaves the enforcement to the server. It sends one statement, in
a read-only transaction that is always rolled back. It runs the statement only if the server says
that it returns rows.

*Even so, give the role only SELECT.* A read-only transaction does not prevent everything:

- Before PostgreSQL 16, a query can reset transaction_read_only and then advance a sequence, which a
  rollback does not undo.
- A rollback does not undo what a function such as dblink or pg_terminate_backend does outside the
  transaction.
- A superuser can read the server's files, and bypasses row-level security.

The broker logs a warning if the role is a superuser, if it could change a sequence in that way, or
if a policy uses current_setting().

With *ReadOnly=no*, a job is limited by the role's rights. The broker rolls back only ALTER ROLE,
ALTER DATABASE, DO, CREATE FUNCTION and CREATE PROCEDURE, because with these one job could change
the password or the settings that all jobs share.

## Shared roles

All jobs that use one source have the same role in the database. So each can see the others' running
queries in pg_stat_activity, and can end their sessions, unless you revoke those views and functions
from the role.

## Row-level security

Each connection starts with these settings:

*sbx.owner*
	The uid of the sandbox's owner.

*sbx.job*
	The sandbox's name. A caller can choose any name, so use sbx.owner to tell users apart.

*sbx.invocation*
	The run's invocation ID.

A query can change what current_setting() returns, so *a policy must not use it*. Use set_config()
with the value NULL instead. That resets the setting to its value from the start of the connection,
which no statement can change, and returns that value:

```
CREATE POLICY own ON notes
    USING (owner = (SELECT set_config('sbx.owner', NULL, true))::bigint);
```

The same goes for sbx.job and sbx.invocation.

# SQLITE

The user sbx-broker must be able to reach and read the database's file. With *ReadOnly=no*, it must
also be able to write to the file and its folder, which cannot be under /etc or /usr. A database
with a write-ahead log needs a writable folder even for reading.

Each call opens the file again, read-only if the source is. SQLite's authorizer refuses ATTACH,
extensions, transactions, and all pragmas except those that describe tables. Foreign keys are
enforced.

The source process can open any file in the database's folder, and no other. So give the database a
folder of its own. A folder that contains the broker's key or credentials, as /var/lib does, is
refused.

# HTTP

The credential is sent only to *URL=*. The broker verifies TLS, uses no proxy, and follows no
redirect.

The broker removes these from a request:

- the token, and the guest's own Authorization, Cookie and *Header=*;
- hop-by-hop headers;
- headers that choose another host, path or method, such as X-Forwarded-Host and
  X-HTTP-Method-Override;
- headers that ask for a range or an encoding;
- any header whose name has characters other than letters, digits and '-'.

A query string with the parameter \_method is refused. The body is not inspected, so *Methods=* does
not restrict an API that takes its method from the body.

From a reply, the broker removes cookies, digests and hop-by-hop headers, and it decompresses the
body. Wherever the whole credential appears in the headers or the body, it is replaced
by [redacted]. The broker finds it as plain text, in the common escapes for a URL or JSON, and in
base64.

This redaction guards only against an API that echoes its key. It does not find a part of the
credential, another encoding of it, the password inside a Basic credential, or a new key that the
API hands out. So do not let *Paths=* allow a path that shows or creates keys, or that transforms
its input.

## Incomplete replies

A call fails as source_unavailable if the reply's headers break off, if the body is shorter than its
Content-Length or lacks its last chunk, or if a body in gzip or deflate lacks its end or fails its
checksum.

A body with neither a length nor chunks ends with its connection. Over TLS, the broker takes it for
complete only if the server sends close_notify, or if the body is a whole stream of gzip or deflate.
Without TLS, the broker can notice only a reset.

The broker asks for no compression. If the server answers a GET in br or zstd all the same, the
broker sends the request a second time to decode it, and requires a length or chunks. For another
method, such a reply fails.

# EXAMPLES

/etc/sbx/sources/shop.conf, with one query and no other SQL:

```
[Source]
Type=postgresql
Description=Orders, by customer
Connection=host=db.example.org dbname=shop user=reader sslmode=require
CredentialEncrypted=/etc/sbx/shop.cred
Users=alice @analysts
Query=orders SELECT * FROM orders WHERE customer = $1
```

/etc/sbx/sources/llm.conf:

```
[Source]
Type=http
URL=https://api.example.org/v1
Credential=/etc/sbx/llm.key
Methods=GET POST
Paths=/models /chat/completions
Users=@sbx
```

# SEE ALSO

*sbx.broker*(7), *sbx-broker*(8), *sbx.job*(5), *sbx-generator*(8), *systemd-creds*(1)
