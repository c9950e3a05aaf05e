"""The options of one lab, and the files that turn a root file system into that lab."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import machine, xfs
from .architecture import ARM64, NATIVE, Architecture
from .base import KIT, LabError
from .network import Member
from .rootfs import ENVIRONMENT

AGENT_HOME = "usr/local/lib/sbx-lab"
BOOT_WANTS = "etc/systemd/system/multi-user.target.wants"
# These units would slow the boot, start in the middle of a test, or change the machine's kernel.
MASKED_UNITS = (
    "apt-daily-upgrade.timer",
    "apt-daily.timer",
    "dpkg-db-backup.timer",
    "e2scrub_all.timer",
    "e2scrub_reap.service",
    "fstrim.timer",
    "getty.target",
    "ldconfig.service",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "systemd-binfmt.service",
    "systemd-logind.service",
    "systemd-pstore.service",
    "systemd-tmpfiles-clean.timer",
)
STOPPED_UNITS = (
    "containerd.service",
    "docker-registry.service",
    "docker.service",
    "postgresql.service",
)


def firecracker_programs(architecture: Architecture) -> list[str]:
    """Returns the names that they have on PATH. For another CPU, they end with its name."""
    suffix = f"-{architecture.cpu}" if architecture.is_foreign else ""
    return [f"firecracker{suffix}", f"jailer{suffix}"]


@dataclass(frozen=True)
class Plan:
    host: str
    suite: str
    vmm: str
    fs: str
    share: Path | None
    state: Path | None
    script: bytes | None  # None opens a shell.
    member: Member | None = None
    architecture: Architecture = NATIVE

    @property
    def guests_have_kvm(self) -> bool:
        return self.host == "vm" or machine.has_kvm()

    @property
    def emulated(self) -> bool:
        if self.architecture.is_foreign:
            return True
        return not (machine.has_nested_kvm() if self.host == "vm" else machine.has_kvm())

    @property
    def state_name(self) -> str:
        """Names the folder within --state. Each host, suite and file system has its own disk."""
        parts = [self.host, self.suite]
        if self.architecture.is_foreign:
            parts.append(self.architecture.name)
        if self.fs == "xfs":
            parts.append(self.fs)
        return "-".join(parts)

    @property
    def terminal(self) -> bool:
        return self.script is None and os.isatty(0) and os.isatty(1)

    def vmm_programs(self) -> list[str]:
        if self.vmm != "firecracker":
            return []
        if not self.guests_have_kvm:
            raise LabError("Firecracker needs KVM, which a container here lacks: use --host vm")
        found = {name: shutil.which(name) for name in firecracker_programs(self.architecture)}
        if missing := [name for name, path in found.items() if not path]:
            raise LabError(f"--vmm firecracker needs {' and '.join(missing)} on PATH")
        return [path for path in found.values() if path]


def _place(layer: Path, name: str) -> Path:
    path = layer / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_agent(layer: Path, plan: Plan) -> None:
    for name in ("__init__.py", "agent.py", "link.py"):
        shutil.copy(KIT / name, _place(layer, f"{AGENT_HOME}/labkit/{name}"))
    shutil.copy(KIT / "scripts/lab.service", _place(layer, "etc/systemd/system/lab.service"))
    _place(layer, f"{BOOT_WANTS}/lab.service").symlink_to("../lab.service")

    command = ["bash"]
    if plan.script is not None:
        _place(layer, f"{AGENT_HOME}/script").write_bytes(plan.script)
        command.append(f"/{AGENT_HOME}/script")
    environment = ENVIRONMENT | {
        "SBX_LAB_HOST": plan.host,
        "SBX_LAB_SUITE": plan.suite,
        "SBX_LAB_VMM": plan.vmm,
        "SBX_LAB_FS": plan.fs,
        "SBX_LAB_EMULATED": "yes" if plan.emulated else "no",
    }
    if plan.member:
        environment["SBX_LAB_ADDRESS"] = plan.member.address
    if plan.terminal:
        environment["TERM"] = os.environ.get("TERM", "dumb")
    size = os.get_terminal_size(1) if plan.terminal else None
    job: dict[str, object] = {"command": command, "environment": environment, "terminal": size}
    job["syncs"] = plan.host == "vm" and plan.state is not None
    _place(layer, f"{AGENT_HOME}/job.json").write_text(json.dumps(job))


def _link_files(plan: Plan, member: Member) -> dict[str, str]:
    device = "eth0" if plan.host == "vm" else "host0"
    commands = [f"ip address add {member.address}/24 dev {device}", f"ip link set {device} up"]
    commands = ["modprobe virtio_net"] * (plan.host == "vm") + commands
    lines = "".join(f"ExecStartPre={command}\n" for command in commands)
    return {
        "etc/hostname": f"{member.hostname}\n",
        "etc/hosts": f"127.0.0.1 localhost {member.hostname}\n::1 localhost\n",
        "etc/systemd/system/lab.service.d/link.conf": f"[Service]\n{lines}",
    }


def write_layer(layer: Path, plan: Plan) -> None:
    """Adds the lab's own files to the installed checkout. Together they go on top of the root."""
    _write_agent(layer, plan)
    for program in plan.vmm_programs():
        name = Path(program).name.removesuffix(f"-{plan.architecture.cpu}")
        shutil.copy(program, _place(layer, f"usr/local/bin/{name}"))
    for unit in MASKED_UNITS:
        _place(layer, f"etc/systemd/system/{unit}").symlink_to("/dev/null")
    # Masking these links, and not the units, leaves "systemctl start postgresql" working.
    for unit in STOPPED_UNITS:
        _place(layer, f"{BOOT_WANTS}/{unit}").symlink_to("/dev/null")

    files = {
        "etc/hostname": "lab\n",
        "etc/hosts": "127.0.0.1 localhost lab\n::1 localhost\n",
        "etc/resolv.conf": "",
        # With an empty file, systemd makes a new ID but does not apply the first boot's presets.
        "etc/machine-id": "",
        # No udev runs here to give device nodes Debian's usual owners and modes.
        "etc/tmpfiles.d/lab.conf": "z /dev/net/tun 0666\n",
        "etc/sbx/sbx.conf": f"[Host]\nVMM={plan.vmm}\n",
    }
    if plan.member:
        files |= _link_files(plan, plan.member)
    if plan.host == "vm" and plan.fs == "xfs":
        files["etc/systemd/system/lab-xfs.service"] = xfs.VM_MOUNT_UNIT
        files["etc/systemd/system/lab.service.d/xfs.conf"] = "[Unit]\nRequires=lab-xfs.service\n"
    if plan.host == "vm" and plan.architecture == ARM64:
        # KVM is built into this kernel, so there is no module for it to load.
        files["etc/modules-load.d/lab.conf"] = "tun\n"
    if plan.guests_have_kvm:
        files["etc/sysusers.d/lab.conf"] = "g kvm -\n"
        files["etc/tmpfiles.d/lab.conf"] += "c /dev/kvm 0660 root kvm - 10:232\n"
    else:
        files["etc/sbx/sbx.conf"] += "Emulate=yes\n"
    for name, text in files.items():
        _place(layer, name).write_text(text)
    for name in ("src", "var/lib/sbx", *(["share"] if plan.share else [])):
        _place(layer, name).mkdir(exist_ok=True)
