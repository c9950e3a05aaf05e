"""foreign.py CPU COMMAND...: runs a command that can start programs for another CPU.

The kernel hands such programs to QEMU, if binfmt_misc has an entry for them. On a machine that has
none, the command gets a user namespace with an entry of its own, so the machine is not changed.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

BINFMT = Path("/proc/sys/fs/binfmt_misc")
CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
EVERY_ID_AS_ITSELF = "0 0 4294967295"


def _enter_namespaces() -> None:
    """Only a process outside the namespace may map all ids, so a child does that."""
    wait, go = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(go)
        os.read(wait, 1)
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{os.getppid()}/{name}").write_text(EVERY_ID_AS_ITSELF)
        os._exit(0)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0:
        sys.exit(f"cannot make a user namespace: {os.strerror(ctypes.get_errno())}")
    os.close(go)
    if os.waitpid(child, 0)[1] != 0:
        sys.exit("cannot map the ids of a user namespace")


def _register(entry: str) -> None:
    _enter_namespaces()
    if subprocess.run(["mount", "-t", "binfmt_misc", "lab", BINFMT]).returncode != 0:
        sys.exit("before Linux 6.7, the machine needs the entry: systemctl restart systemd-binfmt")
    (BINFMT / "register").write_text(Path(f"/usr/lib/binfmt.d/{entry}.conf").read_text().strip())


def main() -> None:
    cpu, *command = sys.argv[1:]
    entry = f"qemu-{cpu}"
    if not (BINFMT / entry).exists():
        _register(entry)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
