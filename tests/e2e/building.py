"""What the tests of Dockerfile builds share."""

import json
import re
import shutil
from pathlib import Path

from host import HOST_IS_EMULATED, TIMEOUT, output, sbxctl

IMAGES = Path("/var/lib/sbx/images")
# A build boots a guest, runs buildah there and saves its disks, all within one command.
BUILD_TIMEOUT = TIMEOUT * (8 if HOST_IS_EMULATED else 2)
PROGRAMS = ("/bin/sh", "/bin/cat", "/bin/cp", "/usr/bin/stat", "/usr/bin/truncate")


def make_tiny_root(root):
    """Copies a shell and a few programs, with their libraries. buildah is slow on a larger tree."""
    root.mkdir()
    for program in PROGRAMS:
        libraries = re.findall(r"/\S+", output("ldd", program))
        output("cp", "--parents", "--dereference", program, *libraries, root)
    return root


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def build(context, name, *options, user="alice", **more):
    """Returns the answer of a build, with its exit code as "rc" and its log as "log"."""
    arguments = ("image", "build", "--json", "--context", context, *options, name)
    result = sbxctl(*arguments, user=user, timeout=BUILD_TIMEOUT, **more)
    assert result.stdout, result
    return json.loads(result.stdout) | {"rc": result.returncode, "log": result.stderr}


def built(*arguments, **options):
    answer = build(*arguments, **options)
    assert answer["rc"] == 0, f"{answer['message']}\n{answer['log']}"
    return answer


def caches(user):
    listed = json.loads(output("sbxctl", "snapshot", "list", "--json", user=user))
    return [each["name"] for each in listed if each["name"].startswith("build-cache-")]


def stored_by(user):
    """Returns the names of all that the user keeps on the host."""
    return sorted(path.name for path in folder_of(user).glob("*"))


def folder_of(user):
    return Path("/var/lib/sbx/snapshots", output("id", "-u", user).strip())


def remove_all_of(*users):
    for user in users:
        shutil.rmtree(folder_of(user), ignore_errors=True)
