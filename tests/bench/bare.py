"""The floor: a sandbox's VMM and guest with no unit, jail, supervisor or client round them.

The command line and the files are taken from a running sandbox, so they cannot drift from sbx's.
"""

import json
import shutil
import socket
import struct
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from host import TIMEOUT, cgroup, output, template_of

HEADER = struct.Struct("<IIBBH")
EOF, HELLO, CLAIM, DONE, START, EXIT, CLOSE, THAW = 3, 7, 8, 9, 12, 14, 15, 19
RAW_PORT = 1025


class Link:
    def __init__(self, connection):
        self.connection = connection
        connection.settimeout(TIMEOUT)
        self.reader = connection.makefile("rb")

    def send(self, kind, channel, *fields):
        payload = "".join(f"{field}\0" for field in fields).encode()
        self.connection.sendall(HEADER.pack(len(payload), channel, kind, 0, 0) + payload)

    def expect(self, wanted):
        while True:
            size, _, kind, _, _ = HEADER.unpack(self.reader.read(HEADER.size))
            payload = self.reader.read(size)
            if kind == wanted:
                return payload.decode().split("\0")

    def claim(self):
        self.expect(HELLO)
        self.send(CLAIM, 0, "user=user")
        assert self.expect(DONE) == [""]

    def start(self, *command):
        self.send(
            START,
            1,
            "user=user" if command == ("true",) else "user=root",
            *(f"arg={word}" for word in command),
        )
        self.send(EOF, 1)

    def finish(self):
        report = self.expect(EXIT)
        assert "code=0" in report, report
        self.expect(CLOSE)


def listen(path):
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    listener.settimeout(TIMEOUT)
    return listener


def load_snapshot(path):
    body = {
        "snapshot_path": "state",
        "resume_vm": True,
        "mem_backend": {"backend_type": "File", "backend_path": "memory"},
    }
    text = json.dumps(body)
    with socket.socket(socket.AF_UNIX) as api:
        while api.connect_ex(str(path)) != 0:
            time.sleep(0.0005)
        api.sendall(
            f"PUT /snapshot/load HTTP/1.1\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
        )
        assert b" 204" in (reply := api.recv(4096)), reply


def vmm_process(name, vmm):
    """Returns the VMM's folder in /proc."""
    pids = (cgroup(name) / "vmm/cgroup.procs").read_text().split()
    folders = (Path("/proc", pid) for pid in pids)
    (folder,) = (path for path in folders if (path / "comm").read_text().startswith(vmm))
    return folder


def preload_of(jail, folder):
    """Returns QEMU's environment. Without its library it could write to the template's memory."""
    for variable in (jail.parent / "environ").read_text().split("\0"):
        if variable.startswith("LD_PRELOAD="):
            library = jail / variable.removeprefix("LD_PRELOAD=").lstrip("/")
            return {"LD_PRELOAD": shutil.copy(library, folder)}
    return {}


class Machine:
    """A bare copy of a sandbox's VM. It boots or restores as that did, but gets no new identity."""

    def __init__(self, folder, box):
        self.folder = folder
        status = box.status()
        self.vmm = status["vmm"]
        self.restored = status["source"] == "template"
        jail = vmm_process(box.name, self.vmm) / "root"
        image = Path(f"/run/sbx/jobs/{box.name}.job/image").resolve()
        (folder / "base").symlink_to(image / "root.erofs")
        if self.restored:
            template = template_of(box)
            self.disks = {disk: template / f"{disk}.img" for disk in ("scratch", "workspace")}
            for part in ("state", "memory"):
                (folder / part).symlink_to(template / part)
        else:
            (folder / "kernel").symlink_to(image / "vmlinux")
            shutil.copy(jail / "initrd", folder)
            # The workspace has been mounted and no more, so it is as good as blank.
            box.output("sync")
            output("cp", "--sparse=always", jail / "workspace", folder / "blank")
            self.disks = dict.fromkeys(("scratch", "workspace"), folder / "blank")
        self.environment = None
        if self.vmm == "qemu":
            self.environment = preload_of(jail, folder)
            assert self.environment or not self.restored, "QEMU has no preloaded library"
            words = (jail.parent / "cmdline").read_text().split("\0")[:-1]
            self.command = [word.replace("/control/", "") for word in words]
        elif self.restored:
            self.command = ["firecracker", "--api-sock", "api"]
        else:
            shutil.copy(jail / "config.json", folder)
            self.command = ["firecracker", "--no-api", "--config-file", "config.json"]

    def reset(self):
        for name in ("link", "api"):
            (self.folder / name).unlink(missing_ok=True)
        for disk, source in self.disks.items():
            (self.folder / disk).unlink(missing_ok=True)
            output("cp", "--sparse=always", source, self.folder / disk)

    @contextmanager
    def booted(self, command=None):
        with ExitStack() as stack:
            listener = stack.enter_context(listen(self.folder / "link_1024"))
            state = (
                [stack.enter_context(open(self.folder / "state")).fileno()] if self.restored else []
            )
            words = [
                f"fd:{state[0]}" if w.startswith("fd:") else w for w in command or self.command
            ]
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "pass_fds": state}
            process = subprocess.Popen(words, cwd=self.folder, env=self.environment, **streams)
            self.process = stack.enter_context(process)
            stack.callback(self.process.kill)
            if self.restored and self.vmm == "firecracker":
                load_snapshot(self.folder / "api")
            link = Link(stack.enter_context(listener.accept()[0]))
            if not self.restored:
                link.claim()
            link.send(THAW, 0)
            yield link

    def first_result(self):
        """Returns the seconds from the spawn until `true` has ended. Call reset() first."""
        begun = time.perf_counter()
        with self.booted() as link:
            link.start("true")
            link.finish()
            return time.perf_counter() - begun

    def run_true(self):
        """Seconds from the spawn until the command has ended and the VMM is gone."""
        self.reset()
        begun = time.perf_counter()
        with self.booted() as link:
            link.start("true")
            link.finish()
        return time.perf_counter() - begun

    @contextmanager
    def raw_link(self, script):
        """Yields a second connection over the link's transport. The script has its end as `fd`."""
        self.reset()
        command = [word.replace("max_ports=2", "max_ports=3") for word in self.command]
        if self.vmm == "qemu":
            command += ["-chardev", f"socket,id=raw,path=link_{RAW_PORT}"]
            command += ["-device", "virtserialport,chardev=raw"]
            opening = "import glob; fd = os.open(max(glob.glob('/dev/vport*')), os.O_RDWR)"
        else:
            opening = "import socket; s = socket.socket(socket.AF_VSOCK); fd = s.fileno(); "
            opening += f"s.connect((socket.VMADDR_CID_HOST, {RAW_PORT}))"
        with listen(self.folder / f"link_{RAW_PORT}") as listener, self.booted(command) as link:
            link.start("python3", "-c", f"import os; {opening}\n{script}")
            with listener.accept()[0] as connection:
                yield connection


@contextmanager
def like(box):
    with tempfile.TemporaryDirectory(dir="/var/lib/sbx") as folder:
        yield Machine(Path(folder), box)
