"""What /proc says of a running VMM and its supervisor, and what its guest can see."""

import os
import re
from pathlib import Path

import pytest
from host import (
    CPU,
    LOADER_DIR,
    UID_RANGE,
    VMM,
    cgroup,
    output,
    process_status,
    run,
    sbxctl,
    seccomp_filters,
    show,
    spawned,
    unit,
    vmm_pid,
)

JAIL_FILES = {
    "base",
    "scratch",
    "workspace",
    "state",
    "memory",
    "changes",
    "control",
    "link_1024",
    "dev",
}
OWN_FILES = {
    "firecracker": {"firecracker", "firecracker.pid", "dump", "link", "run"},
    "qemu": {"usr", LOADER_DIR.removeprefix("/")},
}
# On arm64, the jailer copies a few files that describe the CPU.
if CPU == "aarch64":
    OWN_FILES["firecracker"].add("sys")
OWN_FILTERS = 2
CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapAmb")


def namespace(pid, kind):
    return os.readlink(f"/proc/{pid}/ns/{kind}")


def uids(pid):
    return {int(uid) for uid in process_status(pid)["Uid"].split()}


def threads(pid):
    return [process_status(f"{pid}/task/{tid}") for tid in os.listdir(f"/proc/{pid}/task")]


def jail_checks(pid, name, others, unit_filters):
    """Says which properties of a jail the process has. It must share nothing with `others`."""
    status = process_status(pid)
    place = Path(f"/proc/{pid}/cgroup").read_text().split("0::")[1].strip()
    limits = Path(f"/proc/{pid}/limits").read_text()
    checks = {
        "uid": all(uid in UID_RANGE for uid in uids(pid)),
        "own uid": all(uids(pid).isdisjoint(uids(other)) for other in others),
        "gid": set(map(int, status["Gid"].split())) <= set(UID_RANGE) and not status["Groups"],
        "capabilities": not any(int(t[key], 16) for t in threads(pid) for key in CAPABILITY_SETS),
        "no new privileges": all(t["NoNewPrivs"] == "1" for t in threads(pid)),
        "seccomp": seccomp_filters(pid) == unit_filters + OWN_FILTERS,
        "root": set(os.listdir(f"/proc/{pid}/root")) <= JAIL_FILES | OWN_FILES[VMM],
        "file size": not re.search("Max file size +unlimited", limits),
        "cgroup": place == f"/microvm.slice/{unit(name)}/vmm",
    }
    for kind in ("pid", "mnt", "net", "ipc", "uts", "cgroup"):
        checks[kind] = all(namespace(pid, kind) != namespace(other, kind) for other in others)
    return checks


@pytest.mark.quick
@pytest.mark.smoke
@pytest.mark.vmm
def test_the_vmm_is_jailed(box, create, unit_filters):
    neighbour = create()
    others = [
        1,
        show(box.name, "MainPID"),
        vmm_pid(neighbour.name),
        show(neighbour.name, "MainPID"),
    ]
    checks = jail_checks(vmm_pid(box.name), box.name, others, unit_filters)
    assert checks == dict.fromkeys(checks, True)

    with spawned("sleep", "infinity") as control:
        assert jail_checks(control.pid, box.name, others, unit_filters) == dict.fromkeys(
            checks, False
        )


@pytest.mark.vm_host
@pytest.mark.skipif(os.environ.get("SBX_LAB_HOST") != "vm", reason="changes the kernel's settings")
def test_a_host_may_forbid_user_namespaces(configure, create):
    """The first setting is Debian's and Ubuntu's, and the second forbids them to root as well."""
    settings = {"kernel.unprivileged_userns_clone": 0, "user.max_user_namespaces": 0}
    before = {key: output("sysctl", "--values", key).strip() for key in settings}
    make_one = ("unshare", "--user", "true")
    nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    assert run(*nobody, *make_one).returncode == 0
    configure("[Host]\nVMM=qemu\n")
    try:
        output("sysctl", *(f"{key}={value}" for key, value in settings.items()))
        assert run(*nobody, *make_one).returncode != 0
        assert run(*make_one).returncode != 0
        box = create("--cold")
        assert box.status()["vmm"] == "qemu"
        assert box.output("echo works") == "works\n"
    finally:
        output("sysctl", *(f"{key}={value}" for key, value in before.items()))


@pytest.mark.vmm
def test_no_process_of_a_sandbox_has_a_user_namespace(box):
    for pid in (vmm_pid(box.name), show(box.name, "MainPID")):
        assert namespace(pid, "user") == namespace(1, "user")


def mounts_in_jail(box):
    return [
        row.split() for row in Path(f"/proc/{vmm_pid(box.name)}/mounts").read_text().splitlines()
    ]


def writable_disks(box):
    """Returns the jail's writable mounts, apart from its root and its memory dump."""
    return {row[1] for row in mounts_in_jail(box) if "rw" in row[3].split(",")} - {"/", "/dump"}


@pytest.mark.vmm
def test_only_the_vms_own_disks_are_writable_in_the_jail(box):
    rows = mounts_in_jail(box)
    assert writable_disks(box) == {"/scratch", "/workspace"}
    assert "/memory" in {row[1] for row in rows}
    assert [row[2] for row in rows if row[1] == "/"] == ["tmpfs"]


@pytest.mark.vmm
def test_the_supervisor_has_given_up_root(box, unit_filters):
    pid = show(box.name, "MainPID")
    status = process_status(pid)
    assert len(uids(pid)) == 1
    assert min(uids(pid)) in UID_RANGE
    assert not any(int(status[key], 16) for key in (*CAPABILITY_SETS, "CapBnd"))
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert seccomp_filters(pid) == unit_filters + 1
    assert pid in (cgroup(box.name) / "cgroup.procs").read_text().split()


@pytest.mark.vmm
def test_a_job_with_no_network_has_no_nic(box):
    assert box.output("ls /sys/class/net") == "lo\n"
    # A NIC without its driver would show here, as the disks do.
    network, block = "0x0001", "0x0002"
    kinds = box.output("cat /sys/bus/virtio/devices/*/device").split()
    assert (kinds.count(network), kinds.count(block)) == (0, 3)
    rows = Path(f"/proc/{vmm_pid(box.name)}/net/dev").read_text().splitlines()[2:]
    assert [row.split(":")[0].strip() for row in rows] == ["lo"]


@pytest.mark.vmm
def test_root_in_the_guest_cannot_write_to_the_shared_base(create):
    box = create("--user", "root")
    write = "blockdev --setrw {0}; dd if=/dev/zero of={0} bs=4k count=1 seek=1000 oflag=direct"
    image = ("cksum", "/var/lib/sbx/images/base/root.erofs")
    before = run(*image, check=True).stdout
    assert box.exec(write.format("/dev/vda"))["exit_code"] != 0
    assert box.exec(write.format("/dev/vdc"))["exit_code"] == 0
    assert run(*image, check=True).stdout == before


@pytest.mark.parametrize("uids_asked", ["0-65535", "0", "1000-2000"])
def test_a_configuration_that_asks_for_uid_0_is_refused(configure, uids_asked):
    path = configure(f"[Host]\nUIDRange={uids_asked}\n")
    result = sbxctl("run", "--", "true")
    assert result.returncode == 125
    assert f"{path}:2" in result.stderr
    assert "never runs as uid 0" in result.stderr


@pytest.mark.vm_host
def test_the_device_policy_closes_all_but_kvm_and_tun(box):
    def opens(device):
        join = f"echo $$ >{cgroup(box.name)}/vmm/cgroup.procs"
        return run("bash", "-c", f"{join} && : <{device}").returncode == 0

    assert run("bash", "-c", ": </dev/vda").returncode == 0
    assert (opens("/dev/kvm"), opens("/dev/net/tun"), opens("/dev/vda")) == (True, True, False)
