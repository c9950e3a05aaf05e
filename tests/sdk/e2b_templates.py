"""What the tests of E2B's templates share: a small image, a registry, and builds over HTTP."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

import world as worlds
from archives import entry, layout, tar
from host import await_record, journal_from_here, output, read_until, spawned

PROGRAMS = (
    "sh bash cat chmod chown cp cut dirname find grep gzip id ls mkdir mv rm sleep stat tar touch"
)
REGISTRY = "good.test:5000"
IMAGE = f"{REGISTRY}/team/small:1"
AUTHORITY = Path("/etc/credstore/sbx.e2b.registry-ca")


def small_layer():
    """Has only the programs that the steps need, because buildah is slow on a larger tree."""
    paths = {f"/bin/{name}" for name in PROGRAMS.split()}
    for program in sorted(paths):
        paths.update(re.findall(r"/\S+", output("ldd", program)))
    files = {path[1:]: Path(path).read_bytes() for path in sorted(paths)}
    # The user's home is missing.
    files["etc/passwd"] = b"root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"
    files["etc/group"] = b"root:x:0:\nuser:x:1000:\n"
    return tar(*(entry(name, data) for name, data in files.items()))


@contextmanager
def registry(folder):
    """Serves IMAGE on the lab's internet, with the login me:secret, and has the front trust it."""
    with worlds.built() as world:
        hashed = output("perl", "-e", "print crypt('secret', '$2b$04$' . '.' x 22)")
        (folder / "htpasswd").write_text(f"me:{hashed}\n")
        tls = {"certificate": str(world.certificate), "key": str(world.folder / "key.pem")}
        settings = {
            "version": "0.1",
            "log": {"level": "info", "accesslog": {"disabled": True}},
            "storage": {"inmemory": {}},
            "http": {"addr": f"{worlds.SHARED}:5000", "tls": tls},
            "auth": {"htpasswd": {"realm": "lab", "path": str(folder / "htpasswd")}},
        }
        (folder / "registry.yml").write_text(json.dumps(settings))
        image = layout(folder / "layout", small_layer(), Env=["PATH=/bin", "FROM_BASE=pulled"])

        serve = worlds.inside("wan", "docker-registry", "serve", folder / "registry.yml")
        with spawned(*serve) as server:
            read_until(server.stderr, b"listening on")
            with spawned("grep", "-q", "never logged", stdin=server.stderr) as drain:
                push = ("--dest-creds", "me:secret", "--dest-tls-verify=false", f"oci:{image}")
                output("skopeo", "copy", *push, f"docker://{IMAGE}")
                with _trusted(world.certificate):
                    yield
                drain.kill()


@contextmanager
def _trusted(certificate):
    AUTHORITY.parent.mkdir(exist_ok=True)
    AUTHORITY.write_text(certificate.read_text())
    output("systemctl", "restart", "sbx-e2b.service")
    try:
        yield
    finally:
        AUTHORITY.unlink(missing_ok=True)


class Build:
    def __init__(self, account, name, **members):
        self.account = account
        self.since = journal_from_here()
        self.reply = account.expect(202, "POST", "/v3/templates", {"name": name, **members})
        self.path = f"/templates/{self.reply['templateID']}/builds/{self.reply['buildID']}"

    def start(self, *steps, **members):
        """Each step is its type followed by its arguments, or else the whole object."""
        objects = [
            each if isinstance(each, dict) else {"type": each[0], "args": each[1:]}
            for each in steps
        ]
        return self.account.call("POST", f"/v2{self.path}", {"steps": objects, **members})

    def status(self, query=""):
        return self.account.expect(200, "GET", f"{self.path}/status?{query}")

    def log(self):
        messages = []
        while entries := self.status(f"logsOffset={len(messages)}")["logEntries"]:
            messages += [each["message"] for each in entries]
        return messages

    def wait(self):
        await_record(self.since, "--grep", f"the build {self.reply['buildID']} .* has ended")
        return self.status()
