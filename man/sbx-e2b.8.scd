sbx-e2b(8)

# NAME

sbx-e2b, sbx-e2b.service, sbx-e2b.socket, sbx-e2b-relay.socket - serve programs that use E2B's SDKs

# SYNOPSIS

sbx-e2b.socket++
sbx-e2b.service++
/usr/libexec/sbx/sbx-e2b

# DESCRIPTION

E2B is a hosted service for sandboxes. sbx-e2b speaks the protocol of its SDKs for Python and
JavaScript, so a program that was written for them runs on this host once three variables are set.
The last line here needs E2B's package, from *pip install e2b*:

```
sudo sbxctl image build dev
sudo systemctl enable --now sbx-e2b.socket

export E2B_API_URL=http://127.0.0.1:8478
export E2B_SANDBOX_URL=http://127.0.0.1:8478
export E2B_API_KEY=$(sudo sbxctl key create --e2b --allow @pypi)

python3 -c 'import e2b; print(e2b.Sandbox.create().commands.run("id").stdout)'
```

Leave *E2B_DEBUG* unset. No program of E2B's runs on the host or in a guest.

The sandboxes are ordinary ones of the key's tenant. *sbx-api*(8) and root's sbxctl see them, and
sbx-e2b sees those that the tenant has made in other ways. The sandbox that E2B's SDKs call
*i*_HEX_ is *sb\_*_HEX_ elsewhere.

The service can be restarted at any time. That ends the requests that are under way, and loses no
sandbox, process, token or context. An SDK does not resume a stream that was cut, so a program has
to connect to its command again.

# KEYS AND TOKENS

*sbxctl key create --e2b* prints a key in the form that E2B's SDKs check for. It is like any other
key in *sbx-api*(8): it has the same options, rights and tenant, and works there too.

A create or a connect gives two tokens, whatever the request says in *secure*. The access token
opens the commands, files and interpreter of that one sandbox. The traffic token opens its ports,
and can list, create, restart and remove its contexts, because the SDKs send no other token for
those calls. A fork has tokens of its own.

Each key of a tenant gets its own tokens for a sandbox, and a request with a token has that key's
rights and limits. The tokens last as long as the sandbox, also over a pause. When their key is
revoked, they and the URLs that were signed with them stop working, and another key of the tenant
can connect for new ones. A stream that is open carries no more bytes after 3 seconds. The sandboxes
run on, unless the key was revoked with *--stop*.

# SANDBOXES

At E2B, a *template* is what sbx calls an image, and has nothing to do with the templates of
*sbx.clone*(7). The template *base* is the image dev, and *code-interpreter-v1* is data. Commands
run as the user *user* in /home/user, and see *E2B_SANDBOX*, *E2B_SANDBOX_ID* and *E2B_TEMPLATE_ID*.
A sandbox has its image's size, unless the request has *cpuCount* or *memoryMB*. That size never
changes.

## Timeouts

A sandbox lives for its *timeout*, and has no limit on idleness. A command has no limit but its own.
The ceilings of the key still apply, and so do the host's: by default a sandbox runs for a day at
most after its start or its last resume, and a command for an hour. See *--max-ttl* and
*--max-timeout* in *sbx-api*(8). A timeout above the first ceiling is refused, and a later one that
would pass it is cut to fit.

## Pauses

A pause keeps the memory unless the request says otherwise, and lasts until a connect or a kill. A
connect cannot drop the memory afterwards. A paused sandbox counts against the key's
*--max-sandboxes*, and against the quota in *sbx.storage*(7).

With *autoPause*, the timeout pauses the sandbox, as in *sbx.sleep*(7). A request or a stream that is
under way can delay that by 30 seconds, though the sandbox is shown as paused meanwhile. Such a sandbox
is removed after *pausedRetentionSeconds*, or else after *MaxSleepTTL=* in *sbx.conf*(5), which is 30
days. Neither applies to a pause by hand.

With *autoResume*, a command, a file call or a cell resumes the sandbox, which then has its first
timeout again, and at least five minutes. A request to one of its ports resumes it only if its
timeout has paused it, and gives it the timeout that was last set. *is_running()* never resumes it.

## Forks and snapshots

A fork starts all of its clones or none. Clones get an identity of their own; see *sbx.clone*(7).

A snapshot's id or name serves as a template, and wins over a template of the same name. A name has
the form _NAME_[*:*_TAG_]. A new snapshot replaces an older one with the same name and tag. A
sandbox that starts from a snapshot has its size and variables, and keeps its denied ranges until
its network is updated.

## Metadata and metrics

Metadata becomes the sandbox's labels, if it is within their limits; see *sbx.job*(5). Otherwise only
sbx-e2b shows it.

Each request for metrics takes one sample, and gives the samples that such requests have taken. The
guest reports the memory and the disk, so code in the sandbox can choose those figures; see
*sbx.usage*(7).

# COMMANDS, CODE AND TEMPLATES

*sbx.e2b-commands*(7) describes commands, terminals, files, watches and signed URLs.
*sbx.e2b-interpreter*(7) describes the code interpreter.
*sbx.e2b-templates*(7) says which image a template stands for, and how templates are built.

# NETWORK

At E2B a sandbox reaches the internet by default. Here it reaches what the key's *--allow* lists,
which is nothing by default. Use *--allow @public* for the whole internet; see *sbx.network*(7).

*allow_internet_access: false*, or 0.0.0.0/0 in *denyOut*
	The sandbox reaches only what *allowOut* names.

*allowOut*
	Takes IPv4 addresses, ranges, names and \*._NAME_. An entry that the key does not allow is
	refused. Names need one of the two settings above. The range 0.0.0.0/0 stands for all that the
	key allows.

*denyOut*
	Takes addresses and ranges. An entry of *allowOut* wins over it.

An update replaces all three, and closes the connections that they no longer allow. A sandbox has a
network device if its key allows anything, even while it may reach nothing. A sandbox or a snapshot
that has none cannot be given one.

sbx cannot do what the following members ask, so it refuses a request that has one: *rules*,
*egressProxy*, *dnsServers*, *maskRequestHost*, *httpsPorts*, *exposeLocalhostPorts: false*, *iam*
and *volumeMounts*. It has no routes for volumes, secrets, teams or a sandbox's logs. E2B's volumes can
have many writers at once, so those of *sbx.volume*(7) cannot stand in for them, and are reached only
through *sbx-api*(8).

# PORTS

*get_host(*_PORT_*)* gives _PORT_*-*_ID_*.*_DOMAIN_, where _DOMAIN_ comes from *PreviewURL=* in
*sbx.conf*(5). *sbx-preview*(8) serves that name, once it is turned on. Here $id and $token are the
*sandbox_id* and the *traffic_access_token* of a sandbox that has a server on port 3000:

```
sudo systemctl enable --now sbx-preview.socket
curl -H "E2B-Traffic-Access-Token: $token" http://3000-$id.localhost:8479/
```

Most programs put https:// before the name, so they need the wildcard certificate that is described
there.

If the key has *--public-ports*, every port is public, unless the create says *allowPublicTraffic:
false*. With any other key the ports are private, and *allowPublicTraffic: true* is refused. A
private port answers 403 to a request without the traffic token. The guest never sees that token.

# LISTENING

sbx-e2b.socket listens on 127.0.0.1:8478. To serve other machines, run *systemctl edit
sbx-e2b.socket*, and replace that address:

```
[Socket]
ListenStream=
ListenStream=8478
```

Put a certificate and its chain in /etc/credstore/sbx.e2b.certificate, and the private key in
/etc/credstore/sbx.e2b.key, both as PEM. Then restart the socket. Every TCP connection must now use
TLS 1.2 or 1.3. A client that is not on the loopback is answered only over TLS, unless
*APIPlaintext=yes* is set for a proxy that provides it.

## Clients that use host names

An SDK with no *E2B_SANDBOX_URL* calls https://49983-_ID_._DOMAIN_. Release 2.8.1 of the code
interpreter ignores that variable, and always calls https://49999-_ID_._DOMAIN_. There are two ways to
serve them, and each needs wildcard DNS and a wildcard certificate:

- Set up *sbx-preview*(8) with TLS. It passes the requests for these two ports to sbx-e2b, through
  sbx-e2b-relay.socket. It never passes on a request for the control plane, which is the part of
  E2B's protocol that creates and manages sandboxes.
- Leave previews off, give sbx-e2b a certificate for \*._DOMAIN_, and set *E2B_API_URL* to
  https://api._DOMAIN_, with the port if it has one.

sbx-e2b tells the SDK which _DOMAIN_ to use, so *E2B_DOMAIN* has no effect.

# ERRORS

A failure has E2B's status and form, so the SDKs raise their usual exceptions. On the control
plane, *error_code* has sbx's reason; see *sbx-api*(8). The message for a sandbox that is
gone says why, such as that its timeout ran out or that the host ran out of memory.

*journalctl -u sbx-e2b.service* has a record of each request, as for the API. Its *SBX_OPERATION*
begins with "e2b.", and its *SBX_REQUEST* is the reply's header *Request-Id*.

# LIMITS

*Requests*
	A head may have 64K, and a body of JSON 4M. A key's *--max-rate* counts the requests with its
	tokens too. The API counts its own requests separately.

*Requests under way*
	256 for one key, together with its connections to the API, and *APIMaxConnections=* for the
	host. A stream is one request.

*Waits*
	A new connection has 10 seconds to show a key or a token, and then 310 seconds for each next
	request. A body may pause for a minute, and a reply may go unread for an hour.

*Control plane*
	64K of metadata, 1024 entries in *allowOut* and in *denyOut*, 100 clones in a fork, 100 items on
	a page, and the last 720 samples of a sandbox.

# FILES

/var/lib/sbx/api/api.db
	The API's database also holds what sbx-e2b knows of each sandbox, with its tokens. They are
	not hashed, because a connect returns them again, and a signed URL is checked with them.

/etc/credstore/sbx.e2b.registry-ca
	Further authorities that template builds trust for registries, as PEM. It is optional.

/run/sbx/e2b-relay.sock
	The socket for the preview listener. Only the user sbx-api can connect to it.

# SEE ALSO

*sbx*(7), *sbx-api*(8), *sbx.e2b-commands*(7), *sbx.e2b-interpreter*(7), *sbx.e2b-templates*(7),
*sbx-preview*(8), *sbx.network*(7), *sbx.sleep*(7), *sbx.clone*(7), *sbxctl*(1)
