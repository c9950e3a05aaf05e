"""Helpers that drive the lab host as a user does: with sbxctl, systemctl and the journal."""

import ast
import json
import os
import platform
import re
import select
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

# The timeout of every wait, in seconds. It only turns a hang into a failure.
TIMEOUT = 300
VMM = os.environ.get("SBX_LAB_VMM", "qemu")
HAS_REFLINKS = os.environ.get("SBX_LAB_FS") == "xfs"
CPU = platform.machine()
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[CPU]
LOADER_DIR = "/lib64" if CPU == "x86_64" else "/lib"
# On such a host, systemd and sbx themselves run many times slower, and not only the guests.
HOST_IS_EMULATED = (os.getenv("SBX_LAB_HOST"), os.getenv("SBX_LAB_EMULATED")) == ("vm", "yes")
SLICE = Path("/sys/fs/cgroup/microvm.slice")
SNAPSHOTS = Path("/var/lib/sbx/snapshots")
TEMPLATES = Path("/var/lib/sbx/templates")
# Each of these holds an entry NAME.job while the sandbox NAME exists.
JOB_FOLDERS = (
    Path("/run/sbx/jobs"),
    Path("/run/sbx/requests"),
    Path("/var/lib/sbx/jails"),
    SNAPSHOTS / ".saves",
)
UID_RANGE = range(1900000000, 1900065536)
MIB = 1 << 20
# The names of the sandboxes that several tests share. conftest.py stops any other after each test.
SHARED = ["shared", "shared-python", "shared-network", "shared-broker"]


def as_user(user, command):
    switch = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
    return [*switch, *map(str, command)]


def run(*command, user=None, input="", check=False, timeout=TIMEOUT, **options):
    """Runs a command to its end. Its output is text if `input` is text, and bytes otherwise."""
    result = subprocess.run(
        as_user(user, command),
        input=input,
        text=isinstance(input, str),
        capture_output=True,
        timeout=timeout,
        **options,
    )
    assert not check or result.returncode == 0, result
    return result


def output(*command, **options):
    """Returns the standard output of a command, which must succeed."""
    return run(*command, check=True, **options).stdout


def sbxctl(*arguments, **options):
    return run("sbxctl", *arguments, **options)


def sbxctl_json(verb, *arguments, **options):
    """Returns the JSON that sbxctl prints. An object gets sbxctl's exit code added, as "rc"."""
    result = sbxctl(verb, "--json", *arguments, **options)
    assert result.stdout, result
    answer = json.loads(result.stdout)
    return answer | {"rc": result.returncode} if isinstance(answer, dict) else answer


def ending(answer):
    return answer["status"], answer["reason"], answer["rc"]


@contextmanager
def spawned(*command, user=None, **options):
    """Yields a running process with pipes on its three streams, and kills it afterwards."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(as_user(user, command), bufsize=0, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    """Waits for a spawned `sbxctl --json`, and returns its answer as sbxctl_json() does."""
    printed, _ = process.communicate(timeout=TIMEOUT)
    return json.loads(printed) | {"rc": process.returncode}


def read_until(source, wanted):
    """Reads up to the end of `wanted` and no further, and returns all that it has read."""
    descriptor = source if isinstance(source, int) else source.fileno()
    seen = b""
    deadline = time.monotonic() + TIMEOUT
    while not seen.endswith(wanted):
        assert select.select([descriptor], [], [], max(deadline - time.monotonic(), 0))[0], seen
        byte = os.read(descriptor, 1)
        assert byte, seen
        seen += byte
    return seen


def unit(name):
    return f"sbx@{name}.service"


def show(name, key):
    return output("systemctl", "show", "--value", "-p", key, unit(name)).strip()


def main_pid(service):
    """Returns "0" for a service that is not running."""
    return output("systemctl", "show", "--value", "-p", "MainPID", service).strip()


def cgroup(name):
    return Path("/sys/fs/cgroup" + show(name, "ControlGroup"))


def vmm_pid(name):
    pids = (cgroup(name) / "vmm/cgroup.procs").read_text().split()
    (pid,) = (p for p in pids if Path(f"/proc/{p}/comm").read_text().startswith(VMM))
    return int(pid)


def template_of(box):
    memory = Path(f"/var/lib/sbx/jails/{box.name}.job/memory")
    (path,) = (path for path in TEMPLATES.glob("*/memory") if path.samefile(memory))
    return path.parent


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def seccomp_filters(pid):
    return int(process_status(pid)["Seccomp_filters"])


def disk_use(*paths):
    return int(output("du", "-scB1", *paths).split()[-2])


def journal(*matches):
    run("journalctl", "--sync", check=True)
    return [
        json.loads(line) for line in output("journalctl", "-a", "-ojson", *matches).splitlines()
    ]


def journal_from_here():
    """Returns the option with which journal() and journalctl leave out what is logged so far."""
    # With a match, --after-cursor can also skip the first record that matches. So start at a
    # record that no test looks for.
    run("logger", "--journald", input="MESSAGE=mark\nSYSLOG_IDENTIFIER=test-mark\n", check=True)
    mark = journal("--lines=1", "SYSLOG_IDENTIFIER=test-mark")[0]
    return f"--cursor={mark['__CURSOR']}"


def events(name, event):
    return journal(f"SBX_JOB={name}", f"SBX_EVENT={event}")


def await_record(*matches):
    with spawned("journalctl", "-a", "-ojson", "--follow", "--lines=all", *matches) as process:
        return json.loads(read_until(process.stdout, b"\n"))


def await_event(name, event, *matches):
    return await_record(f"SBX_JOB={name}", f"SBX_EVENT={event}", *matches)


def await_end(name):
    """Waits for a sandbox to end by itself, and returns its record."""
    await_event(name, "released")
    # The unit is already running its last command, so the stop only waits for that.
    run("systemctl", "stop", unit(name), check=True)
    return sbxctl_json("status", name)


def leftovers(name):
    """Returns the files, cgroup and mounts that the host still has for that sandbox."""
    paths = [*(folder / f"{name}.job" for folder in JOB_FOLDERS), SLICE / unit(name)]
    mounts = [line for line in Path("/proc/1/mounts").read_text().splitlines() if name in line]
    return [path for path in paths if os.path.lexists(path)] + mounts


def names_on_host():
    """Returns the name of each sandbox that has leftovers(), whether or not it still runs."""
    entries = [path.name for folder in JOB_FOLDERS for path in folder.glob("*.job")]
    entries += re.findall(r"/([^/ ]+\.job)\b", Path("/proc/1/mounts").read_text())
    cgroups = (re.fullmatch(r"sbx@(.+)\.service", path.name) for path in SLICE.glob("sbx@*"))
    return {entry.removesuffix(".job") for entry in entries} | {match[1] for match in cgroups}


def job_uids():
    """Returns the uids of all live processes that belong to a sandbox."""
    rows = (line.split() for line in output("ps", "-e", "-o", "uid:12=,state=").splitlines())
    return {int(uid) for uid, state in rows if int(uid) in UID_RANGE and state != "Z"}


class Box:
    """A running sandbox, used through sbxctl. Scripts run in bash, without `set -e`."""

    def __init__(self, name, user=None):
        self.name = name
        self.user = user

    def command(self, script, *options):
        return ["sbxctl", "exec", *options, self.name, "--", "bash", "-c", script]

    def exec(self, script, *options, **more):
        """Returns the JSON answer, whether or not the script succeeds."""
        return sbxctl_json(*self.command(script, *options)[1:], user=self.user, **more)

    def output(self, script, *options, **more):
        """Returns the standard output. Only the script's last command must succeed."""
        return output(*self.command(script, *options), user=self.user, **more)

    def detach(self, script, *options):
        return self.output(script, "--detach", *options).strip()

    @contextmanager
    def running(self, script, *options, **more):
        """Yields an `exec --json` whose command is known to have started."""
        gate = f"/tmp/gate-{os.urandom(4).hex()}"
        self.output(f"mkfifo -m 666 {gate}")
        command = self.command(f": >{gate}; {script}", "--json", *options)
        with spawned(*command, user=self.user, **more) as process:
            # This answer is not checked, because the script may end the VM before it arrives.
            self.exec(f": <{gate}")
            yield process

    def status(self):
        return sbxctl_json("status", self.name, user=self.user)

    def eval(self, code, *options):
        return sbxctl_json("eval", *options, self.name, input=code, user=self.user)

    def value(self, code):
        """Evaluates Python, which must succeed, and returns the value of its last expression."""
        answer = self.eval(code)
        assert answer["rc"] == 0, answer
        return ast.literal_eval(answer["value"] or "None")

    def fork(self, count=1, *options):
        names = output("sbxctl", "fork", "--count", count, *options, self.name, user=self.user)
        return [Box(name, self.user) for name in names.split()]

    def snapshot(self, *options):
        return output("sbxctl", "snapshot", "create", *options, self.name, user=self.user).strip()
