sbx.build(7)

# NAME

sbx.build - building an image of your own from a Dockerfile

# SYNOPSIS

*sbxctl image build* [*--file* _DOCKERFILE_] [*--context* _DIR_] [_OPTIONS_] _NAME_[:_TAG_]++
*sbxctl image remove-cache* [_NAME_]

# DESCRIPTION

Any member of the group sbx may build a Dockerfile, and then start sandboxes from the result:

```
sbxctl image build --context . --network public app
sbxctl run --image app -- make test
```

The log goes to standard error, and the image's id to standard output. An admin must first have built
the builder's own image, with *sudo sbxctl image build builder*. Without *--file* or *--context*, that
verb builds a recipe; see *sbx-image*(8).

A Dockerfile is as untrusted as any other code. So its steps run in a sandbox of yours, the *builder*,
with your limits. Like any sandbox, it has no network unless you ask for one. *sbxctl list* shows it
with the label sbx.build. Through the API, a key can see and stop its tenant's builders, and can do
nothing else with them. In the builder, *buildah*(1) interprets the Dockerfile, with stages, ARG, heredocs,
COPY --from and --chown, and RUN --mount. *Containerfile*(5) is the reference. As with Docker, the case of a
stage's name does not matter. The option --link of COPY is accepted, and has no effect.

The builder also makes the files fit for a guest, as *WHAT A BUILD CHANGES* lists, and packs them
into one file. The host stores that file, and only guests mount it. The kernel and the agent never
come from a build. *sbx.image*(5) says how the image is kept, and how ENV, WORKDIR and USER become
its sandboxes' defaults.

A build needs no root. Do not use sudo, because sbxctl reads the builder's log and its description of the
image with your rights.

# OPTIONS

*-f*, *--file* _DOCKERFILE_
	The default is Dockerfile in the context. "-" is standard input. A byte order mark is
	dropped, and CRLF counts as LF, in heredocs too. So does CR, in a file that has no LF. Any other
	CR, and a no-break space, is refused unless it is inside quotes or a heredoc.

*--context* _DIR_
	The files that COPY and ADD may use. Without it there are none. They are read with your
	rights, and links are copied as links.

*--build-arg* _KEY_[=_VALUE_]
	Sets an ARG, or passes on one of your variables. The value is kept in the cache, so use
	*--secret* for a secret.

*--target* _STAGE_
	Builds this stage in place of the last.

*--secret* id=_ID_,src=_FILE_ | id=_ID_,env=_KEY_ | id=_ID_
	See *SECRETS*. The last form reads your variable _ID_.

*--authfile* _FILE_, *--registry-ca* _FILE_
	Logins for registries, as *containers-auth.json*(5) or Docker's config.json has them, and
	further authorities to trust, as PEM. Credential helpers are not run.

*--cache* _NAME_, *--no-cache*
	See *THE CACHE*.

*--start-command* _TEXT_, *--ready-command* _TEXT_, *--ready-timeout* _TIME_
	Sandboxes then begin with that shell command running. See *sbx.image*(5). CMD and ENTRYPOINT
	are recorded, and never run.

*--vcpus*, *--memory*, *--network*, *--allow*, *--deny*, *--network-bandwidth*
	The builder's machine and network, as in *sbxctl*(1). The default memory is 1G. If you give
	CPUs or memory, they also become the image's defaults. The start command gets the same network.

*--disk* _SIZE_
	The size of each of the builder's two disks. One holds the layers, and the other the context
	and the packed image. The default is 8G, or *MaxDisk=* if that is less.

*--timeout* _TIME_
	How long the steps may take together. Packing may take as long again. The default is 1h, or
	*MaxTimeout=* if that is less. The builder ends an hour after that, or at *MaxTTL=*.

*--image* _NAME_
	Another image for the builder, such as one from a recipe that has Base=builder and adds a
	registry's mirror.

*-q*, *--quiet*
	Prints no log, apart from the output of a step that fails.

*--json*
	Prints the image's description, with the member *unchanged*. See also *FAILURES*.

# FROM

A name in FROM, COPY --from or RUN --mount is looked for among the earlier stages, then among your own
images, then among the host's, and then in a registry. _NAME_:latest and localhost/_NAME_ mean _NAME_.
So "FROM python" is the host's image if it has one, while "FROM python:3" and
"FROM docker.io/library/python" are Docker Hub's. A local image passes on its ENV, WORKDIR and USER.

A pull needs *--network public*, or *--allow* with the registry and the hosts that it redirects to. A
registry must use TLS.

# THE CONTEXT

The patterns of _DOCKERFILE_.dockerignore, or else of .dockerignore in the context, leave files out, by
Docker's rules. sbxctl applies them, so an ignored file never reaches the builder. The list may be a link
only to a file in the context.

# SECRETS

A step of the Dockerfile asks for a secret by its id:

```
RUN --mount=type=secret,id=npmrc,target=/root/.npmrc npm ci
```

The build names the file that holds it:

```
sbxctl image build --context . --allow @npm --secret id=npmrc,src="$HOME/.npmrc" app
```

A secret is a file that only the steps which mount it can see. In the builder, the secrets and the logins
are in RAM alone, which the build never saves. So they are in neither the image nor the cache, unless a step
itself writes them to a file. If it does, deleting the file is not enough: the cache's free blocks may
still hold it. The Dockerfile can do what it likes with a secret, so give one only to a file that you trust.

A secret's file that lies in the context is also an ordinary file to COPY, so name it in .dockerignore.

A changed secret does not cause a step to run again. buildah 1.39 cannot mount a secret as a variable, so
read the file, as in TOKEN=$(cat /run/secrets/token).

# THE CACHE

If nothing has changed since the image of that name was built, the build ends at once, and starts no
sandbox. This compares the Dockerfile, the context's files with their modes and times, the options that
shape the image, and the local images.

Otherwise the builder starts with the layers of the last build, and runs only the steps from
the first change on. Pulled images and the folders of RUN --mount=type=cache are kept too. A registry is
not asked whether a tag has moved. *--no-cache* starts with nothing, and its result replaces the cache.

A cache is a snapshot of the builder's disks, and *sbxctl snapshot list* shows it as build-cache-\*. So it
is closed to other users and tenants, and counts against your quota; see *sbx.storage*(7). If the quota
has no room for it, the build succeeds without one.

Each name of an image has a cache of its own, which its tags share. A hostile step could alter its
builder, and so every later build from that cache. Use *--cache* _NAME_ to share a cache only among
Dockerfiles that you trust equally.

A cache serves only a build with the same machine, network and local images, on the same builder image
and version of sbx. Any other build starts with nothing, and replaces it.

You keep at most 16 caches, and a further one replaces the oldest. Once the layers take a quarter of the
disk, only those of the last stage are kept. *sbxctl image remove-cache* removes one cache, or all of yours.
Through the API, delete the image's name, even if no build of it has succeeded.

# FAILURES

A failed step gives the exit code 125, the reason *build_failed*, and a message with the line on which the
step begins. With *--json*, *line* has that number, or null for a failure outside the steps, and *output*
has the last 32K of the step's output. A build that runs out of time or memory is reported in the same way.

A build that fails leaves the earlier image as it was. If a step or the start command failed, the steps before
it are cached, and that cache does not replace one for another machine or network. A build that is interrupted,
or runs out of time or memory, stores nothing. If sbxctl is killed, the builder ends by itself.

If the host's disk runs full during a build, it fails as *no_space*, and stores nothing.
The reason is *too_large* for a context or an image that is too large, and *bad_build_result* if the
builder describes the image in a way that no honest one would.

# WHAT A BUILD CHANGES

- The accounts root and user are added if they are missing, with the mount points that a guest needs.
- Device nodes, FIFOs and sockets are removed, as are /etc/hostname, /etc/hosts, /etc/machine-id and
  /etc/resolv.conf, which each guest writes for itself.
- If USER is a uid with no account, or names another group than the user's own, the account image-user is
  added for it.
- The files in /workspace move to /.sbx-workspace, from where a sandbox copies them back with the image's
  /bin/cp.
- The folder of each VOLUME is made if it is missing. It is an ordinary folder.
- A variable is left out, with a warning, if its name has more than letters, digits and '\_'.

# LIMITS

[[ Dockerfile
:[ 1M, 1024 stages, 256 images, of which 16 may be local
|  .dockerignore
:  256K, 4096 patterns
|  context, packed image
:  each at most *--disk*
|  secrets
:  64, of 512K each
|  log
:  16M, after which the build goes on in silence; lines are split at 4K
|  the image's description
:  1M, with 1024 variables and 4096 accounts

Control characters in the log are shown as \\xNN. The packed image passes through an unnamed file in
*TMPDIR*, or /var/tmp.

# SEE ALSO

*sbxctl*(1), *sbx.image*(5), *sbx-image*(8), *sbx.network*(7), *sbx.storage*(7)
