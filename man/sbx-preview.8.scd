sbx-preview(8)

# NAME

sbx-preview, sbx-preview.service, sbx-preview.socket, sbx-preview-reply - URLs for web servers in sandboxes

# SYNOPSIS

sbx-preview.socket++
sbx-preview.service++
/usr/libexec/sbx/sbx-preview

# DESCRIPTION

A *preview* is a URL at which a browser or a program reaches one port of one sandbox. The sandbox
needs no network device. Previews are off until an admin turns them on:

```
sudo systemctl enable --now sbx-preview.socket

box=$(sbxctl create)
sbxctl exec --detach --timeout infinity "$box" -- python3 -m http.server 3000
sbxctl preview "$box" 3000
```

The last command prints a link such as the one below, and serves it until it is interrupted. Names
below localhost need no DNS, because browsers and curl resolve them themselves.

```
http://3000-u4fq0c7k2m9xw1ze8hb5tn3d.localhost:8479/?sbx_token=sbxp_...
```

A program with an API key calls *POST /v1/sandboxes/*_ID_*/previews*, or *preview()* in an SDK. Such
a preview needs no process to keep running. Its host is _PORT_*-*_ID_*.*_DOMAIN_, where _ID_ is the
sandbox's id without sb\_.

The listener carries HTTP/1.1 with any method, streamed bodies in both directions, server-sent
events and WebSockets. For other protocols, see *sbx.port*(7). The server must listen on the guest's
loopback or on all of its addresses. It gets the visitor's *Host*, and *X-Forwarded-Host* and
*X-Forwarded-Proto*. A development server that checks *Host* has to be told to allow _DOMAIN_.

A request that is admitted wakes a sandbox that sleeps, and counts as activity. Any other request
never reaches the sandbox, and gets the same answer whether or not the sandbox exists.

# TOKENS

A preview is private unless it was made public. Its token opens one port of one sandbox, and is
shown only when the preview is created. A visitor presents it in one of three ways:

The link, which has *?sbx_token=*_TOKEN_
	The listener stores the token as a cookie for that one host, and sends the browser to the
	same address without the token. The parameter may be added to any path, and the link works in
	a frame too. A WebSocket's URL may also have it.

The header *Sbx-Preview-Token:* _TOKEN_
	This is the way for programs.

The cookie
	It is called \_\_Host-sbx-preview over HTTPS, and sbx-preview otherwise. Scripts cannot read
	it. It counts only for requests that the preview's own pages make, or that the visitor makes
	through the address bar. A visitor whom another page sends to the preview is asked to confirm.

A token lasts a day, unless another lifetime of up to a year is asked for. It stays valid while the
services restart, while the sandbox is paused, and after a rollback. It does not open a fork. It
stops working when it expires, when the preview is deleted, when the key that made it is revoked,
and when the sandbox ends. Requests that are under way, WebSockets too, then end within 3 seconds.

## Public ports

A public preview admits anybody who knows its host name, and so lets anybody wake the sandbox. Only
root, and a key that was created with *--public-ports*, may make one. Through the API it lasts as
long as its sandbox, unless it is given a lifetime. A port has at most one public preview, and is
private again once that is deleted or its key is revoked.

## Names for E2B's SDKs

*sbx-e2b*(8) gives each of its sandboxes a preview of every port, and its clients put an *i* before
_ID_. They send the token in the header *E2B-Traffic-Access-Token*, and get 403 without it. Under
such a name, the ports 49983 and 49999 lead to sbx-e2b and not to the guest.

## Previews of sbxctl

The listener cannot reach the sandboxes of local users. So *sbxctl preview* opens the port for each
request itself, with its user's rights, and the preview ends with that command. Its _ID_ is random.

# LISTENING

sbx-preview.socket listens on 127.0.0.1:8479 and [::1]:8479. To serve other machines, point
\*.preview.example at the host, get a certificate for that name, and run *systemctl edit
sbx-preview.socket* to add:

```
[Socket]
ListenStream=443
```

Put the certificate and its chain in /etc/credstore/sbx.preview.certificate, and the private key in
/etc/credstore/sbx.preview.key, both as PEM. Set *PreviewURL=https://preview.example* in
*sbx.conf*(5), and restart sbx-preview.socket and sbx-api.service. Every TCP connection must then use
TLS 1.2 or 1.3.

A visitor who is not on the loopback is answered only over TLS. If a proxy on another machine
provides the TLS, set *PreviewPlaintext=yes*. A proxy must pass *Host* on unchanged, and
*PreviewURL=* must be the address that visitors use. On a kernel without IPv6, clear the addresses
with an empty *ListenStream=* and name the others again.

The service can be restarted at any time, which ends the requests that are under way. Settings are
read for each new connection, except *PreviewMaxConnections=*.

# WHAT A GUEST'S PAGE CANNOT DO

Each port of each sandbox has a host name of its own, and the API is on another listener. So no page
shares an origin with the API or with another sandbox.

Every request is checked and written anew, and has a connection to the guest of its own. The guest
never gets the token's parameter, header or cookie, a header that repeats a link with a token, an
API key or an access token in *Authorization*, *X-API-Key* or *X-Access-Token*,
or the visitor's address. Chunk extensions and trailers are dropped in
both directions. No upgrade is passed on but a WebSocket's.

In a reply, the attribute *Domain* is removed from every cookie, and a cookie with the token's name
is dropped. So are *Alt-Svc*, *NEL*, a *Clear-Site-Data* that covers cookies, and the headers that
tell a proxy to send a file, such as *X-Accel-Redirect*. Interim replies are dropped too. The reply
of a private preview gets *Cache-Control: private*.

A private preview cannot register a service worker, because one would see the token in each later
link. A public one can, and browsers keep that worker if the port later becomes private.

The guest's reply is parsed by sbx-preview-reply, which is started for that one reply. It is never
given a key or a token, and can open no file and no socket.

## What depends on the domain

Browsers share cookies more widely than origins, and a listener cannot change these rules:

- A page's script can set a cookie for the whole of _DOMAIN_, and for its parents, unless _DOMAIN_
  is localhost or is on the Public Suffix List. Other previews' servers then receive that cookie. It
  cannot replace the token's cookie. Give previews a registered domain that serves nothing else,
  and put that on the list if tenants distrust each other.
- A browser sends a host's cookies to all of its ports. Without TLS, a server on another port of the
  same machine gets the token's cookie if it leads the browser to the preview's host name on that
  port. A port that was published or forwarded from a sandbox is such a server.
- Over plain HTTP beyond localhost, browsers do not say which page caused a request. The listener
  then goes by *Origin* and *Referer*, which a page can leave out of a GET.

# ERRORS

The listener's own refusals have a short text, and the header *Sbx-Preview-Error* with a reason:

*400*
	bad_request; token_in_url, for a method other than GET and HEAD

*401*
	unauthorized

*403*
	cross_origin, no_traffic_token, service_worker, needs_tls

*404*
	no_route, for a host that is not _PORT_-_ID_._DOMAIN_

*408*, *431*
	request_timeout; too_large

*429*, *503*
	rate_limited; busy

*500*
	host_error

*502*
	port_closed, no_reply, bad_reply; sandbox_paused, if it was paused by hand; sandbox_ended;
	old_agent; preview_ended, once *sbxctl preview* has been killed

*504*
	reply_timeout

If a reply fails after it has begun, the connection is reset.

*journalctl SBX_OPERATION=visitPreview* shows each refusal, and the first request that a connection
makes to each preview, with the preview's id in *SBX_PREVIEW*. No record has a path or a token. A
tenant gets 50 records a second at most, and so do all strangers together.

# LIMITS

*Heads*
	64K and 256 headers, for a request and for a reply. Bodies have no limit.

*Requests under way*
	128 for one sandbox, 256 for one tenant or user, and *PreviewMaxConnections=* for the host. A
	WebSocket is one request.

*Other connections*
	A new connection has 10 seconds to send a request that is admitted, and then 60 seconds for
	each next one. Meanwhile it gives way to new connections, as one with no key does in
	*sbx-api*(8).

*Silence*
	A request ends once no byte has moved in either direction for 1 minute while the visitor
	should be sending or reading, for 5 minutes before the reply begins, or for 1 hour after that.

*Previews*
	1000 for one sandbox, or for one local user.

# FILES

/var/lib/sbx/api/api.db
	The API's database also holds the previews, with the SHA-256 hashes of their tokens.

# SEE ALSO

*sbx*(7), *sbx.port*(7), *sbx-api*(8), *sbx-e2b*(8), *sbxctl*(1), *sbx.conf*(5)
