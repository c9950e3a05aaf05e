sbx.e2b-templates(7)

# NAME

sbx.e2b-templates - using and building templates with E2B's SDKs

# DESCRIPTION

A template of E2B's is what sbx calls an image. A key that was made with *--build* can build templates
through *sbx-e2b*(8). The steps run in a sandbox, the *builder*. That needs a network to pull an image or to
install packages, and gets all that the key allows:

```
sudo sbxctl image build builder
export E2B_API_KEY=$(sudo sbxctl key create --e2b --build --allow @public)
```

A program can then build a template, and start a sandbox from it:

```
from e2b import Sandbox, Template

template = Template().from_image("python:3.13").pip_install("pandas")
Template.build(template, "analysis")
sandbox = Sandbox.create("analysis")
```

A template is one of the tenant's built images, and sbx's own API sees it under the same name. The rules of
*sbx.build*(7) and *sbx.image*(5) apply, with the key's ceilings and quota. *cpuCount* and *memoryMB* are the
size of the builder, and of the template's sandboxes.

# NAMES

A template's name is looked for in this order:

. the tenant's snapshots
. the tenant's templates, as _NAME_, _NAME_:_TAG_ or _NAME_:_BUILD-ID_
. *E2BTemplates=* in *sbx.conf*(5)
. base, which is the image *dev*, and code-interpreter-v1, which is *data*
. the host's images, such as python

A name has up to 128 letters, digits, '\_', '.' and '-', in any case. It may begin with the tenant's name and a
slash. A template's id is its name. A name of more than 48 characters is shortened to an id of 48, and an id and
a tag may have 63 characters together.

A build with no tag gets the tag *default*, which is the image's plain name. The tag *latest* is another one,
and sbx's own API shows it as LATEST. A template exists once one of its builds is ready. A build that loses its
last tag is removed, and its sandboxes keep running.

DELETE /templates/_NAME_ removes a template with all its tags and its cache. It is refused while that template
is being built. No template is shared between tenants, except the host's images.

# THE BASE

*fromImage* is an image in a registry, unless *E2BTemplates=* lists it. The SDKs' default, e2bdev/base, is the
host's image *dev*. *fromTemplate* is any template but a snapshot. It passes on its variables, its user, its
folder, and its start command unless the new template has one. That command runs as the new template's user.
The first build of each name copies such a base into the builder, which takes time, and about four times the
base's size on a disk of 8G.

A login of the type *registry* or *gcp* goes to the builder's memory, for that image's registry alone, and is
not stored. An AWS key is refused. In its place, give the user name AWS, with the output of
*aws ecr get-login-password* as the password. For a registry with a private authority, put the authority's
certificate in /etc/credstore/sbx.e2b.registry-ca, and restart sbx-e2b.service.

Before the first step, the image gets the account *user*, sudo for it with no password, and the folders /code
and /usr/local for anyone to write. Those of bash, curl, git, pgrep, ss, sudo and tar that it lacks are
installed with apt, apk, dnf, yum or pacman. If that fails, the log has a warning and the build goes on. A
sandbox needs /bin/bash for the SDKs' commands. The image's own ENTRYPOINT, USER and WORKDIR are not used.

# STEPS

Steps begin as *user*, in that user's home. A command runs in a login shell. The last user and the last folder
become the defaults of the template's sandboxes.

Each step runs in a container of its own, so a process that it leaves behind ends with it. Start a server with
the start command. The ready command may take 10 minutes, or the key's longest timeout if that is less.

The variables that steps set hold for later steps and for the start and ready commands, and not for a
sandbox's own commands. The variables of the base image hold everywhere. In a variable's value, a folder, a
user, and the destination and owner of a copy, $_NAME_, ${_NAME_}, ${_NAME_:-_TEXT_} and ${_NAME_:+_TEXT_}
are expanded. All else is plain text. The host stores these values, so they are no place for a secret.

A template's steps are cached by its name. A step with *force* runs again, as do all after it. A build with
*force* also pulls its image again.

# UPLOADS

The files of a copy are uploaded to a URL that needs no key. It is signed for one key and one hash, and is valid
for an hour or until the key is revoked. Its host is the one that the client named in its request. Only the
builder's guest unpacks the files.

An upload counts against the tenant's quota, as an image does; see *sbx.storage*(7). It is removed a day after
a build last asked for it.

# BUILDS IN THE BACKGROUND

A build goes on when its client has gone. Its builder is one of the tenant's sandboxes, which E2B's lists do not
show. To cancel the build, stop that sandbox with *sbxctl*(1) or sbx's own API.

A restart of sbx-e2b.service ends the builds that are under way. Their status is then *error*, with a message
that says so. Their logs, the uploads, and the templates as they were before are kept.

The output of a start command is not in the build's log. If the command fails, the message has its end.

# LIMITS

[[ steps
:[ 256
|  a command; all variables
:  96K each
|  a start or ready command
:  32K, with the variables
|  an upload
:  *APIMaxTransfer=*; 4096 uploads for each tenant
|  builds under way
:  32 for each tenant, of which 4 run and the others wait
|  a build's log
:  2M; the logs of a tenant's last 64 builds are kept, and the status of the last 256
|  tags in one request
:  64

# FILES

/var/lib/sbx/api/e2b-templates.db
	The builds' status and logs, and the secret that signs the URLs for uploads.

/var/lib/sbx/api/uploads/
	The uploads.

# SEE ALSO

*sbx-e2b*(8), *sbx.build*(7), *sbx.image*(5), *sbx.conf*(5)
