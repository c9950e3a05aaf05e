"""The units are as tight as docs/security.md records."""

import json
import os
import re
from pathlib import Path

import pytest
from host import main_pid, output, run

CHECKOUT = Path(__file__).parents[2]
PAGE = CHECKOUT / "docs/security.md"
UNITS = Path("/usr/lib/systemd/system")

# The checks of `systemd-analyze security` that stay open, by their names in its JSON.
EVERYWHERE = "RootDirectoryOrRootImage PrivateUsers IPAddressDeny RestrictAddressFamilies_AF_UNIX"
JAIL = """
    UserOrDynamicUser Delegate DeviceAllow MemoryDenyWriteExecute UMask
    PrivateDevices PrivateMounts PrivateTmp ProcSubset ProtectClock ProtectControlGroups ProtectHome
    ProtectKernelLogs ProtectKernelModules ProtectKernelTunables ProtectProc ProtectSystem
    CapabilityBoundingSet_CAP_CHOWN_FSETID_SETFCAP CapabilityBoundingSet_CAP_DAC_FOWNER_IPC_OWNER
    CapabilityBoundingSet_CAP_MKNOD CapabilityBoundingSet_CAP_NET_ADMIN
    CapabilityBoundingSet_CAP_SET_UID_GID_PCAP CapabilityBoundingSet_CAP_SYS_ADMIN
    CapabilityBoundingSet_CAP_SYS_CHROOT CapabilityBoundingSet_CAP_SYS_PTRACE
    RestrictAddressFamilies_AF_INET_INET6 RestrictAddressFamilies_AF_NETLINK
    RestrictNamespaces_cgroup RestrictNamespaces_ipc RestrictNamespaces_mnt RestrictNamespaces_net
    RestrictNamespaces_pid RestrictNamespaces_user RestrictNamespaces_uts
    SystemCallFilter_mount SystemCallFilter_privileged
"""
LAUNCHER = """
    UserOrDynamicUser DeviceAllow UMask SystemCallFilter_privileged
    CapabilityBoundingSet_CAP_CHOWN_FSETID_SETFCAP CapabilityBoundingSet_CAP_SYS_NICE_RESOURCE
"""
SERVICE = """
    DeviceAllow PrivateNetwork ProcSubset SupplementaryGroups RestrictAddressFamilies_AF_INET_INET6
"""
OPEN = {
    "sbx-api.service": SERVICE,
    "sbx-worker.service": SERVICE,
    "sbx-sleep.service": "DeviceAllow ProcSubset SupplementaryGroups",
    "sbx-port@.service": "DeviceAllow PrivateTmp SupplementaryGroups",
    "sbx-preview.service": SERVICE.replace("RestrictAddressFamilies_AF_INET_INET6", ""),
    "sbx-e2b.service": "DeviceAllow ProcSubset SupplementaryGroups",
    "sbx@.service": JAIL,
    "sbx-template@.service": JAIL,
    "sbx-launch.service": LAUNCHER,
    "sbx-launch-config.service": """
        AmbientCapabilities CapabilityBoundingSet_CAP_DAC_FOWNER_IPC_OWNER DeviceAllow
    """,
    "sbx-pool.service": LAUNCHER,
    "sbx-sweep.service": LAUNCHER,
    "sbx-net.service": """
        AmbientCapabilities DeviceAllow PrivateNetwork ProcSubset
        CapabilityBoundingSet_CAP_DAC_FOWNER_IPC_OWNER
        CapabilityBoundingSet_CAP_NET_ADMIN RestrictAddressFamilies_AF_NETLINK
    """,
    "sbx-broker.service": """
        DeviceAllow PrivateNetwork PrivateTmp ProtectHome ProtectProc ProtectSystem UMask
        RestrictAddressFamilies_AF_INET_INET6 RestrictAddressFamilies_AF_NETLINK
        SystemCallFilter_resources
    """,
}

on_debian_12 = pytest.mark.skipif(
    os.environ.get("SBX_LAB_SUITE") != "bookworm", reason="each systemd has checks of its own"
)


def analyze(unit, *options):
    return output("systemd-analyze", "security", *options, unit.replace("@.", "@any."))


def open_checks(unit):
    checks = json.loads(analyze(unit, "--json=short"))
    return {check["json_field"].rstrip(")") for check in checks if check["set"] is False}


def recorded_checks(unit):
    return {*EVERYWHERE.split(), *OPEN[unit].split()}


@on_debian_12
def test_each_unit_is_as_tight_as_recorded():
    units = {path.name for path in UNITS.glob("sbx*.service")}
    assert units == set(OPEN)
    assert {u: open_checks(u) ^ recorded_checks(u) for u in units} == {u: set() for u in units}
    scores = {u: re.search(r"exposure level for \S+ ([\d.]+)", analyze(u))[1] for u in units}
    assert scores == dict(re.findall(r"(?m)^\| (\S+\.service) \| ([\d.]+) \|", PAGE.read_text()))


@on_debian_12
def test_a_looser_unit_is_noticed(drop_in):
    """The control for the test above."""
    unit = "sbx-pool.service"
    drop_in(unit, "[Service]\nProtectHome=no\n")
    assert open_checks(unit) - recorded_checks(unit) == {"ProtectHome"}


@pytest.mark.vmm
def test_the_network_service_and_the_launcher_see_the_system_read_only():
    """This asks the kernel, because systemd silently skips a mount that it may not make."""

    def writable(pid, *paths):
        enter = ("nsenter", "--mount", "--target", pid, "test", "-w")
        return [path for path in paths if run(*enter, path).returncode == 0]

    closed = ["/proc/sys/kernel/core_pattern", "/sys/fs/cgroup/cgroup.procs", "/etc/sbx", "/usr"]
    # The container has all of /proc/sys/kernel read-only.
    assert writable(1, *closed) == closed[os.environ["SBX_LAB_HOST"] == "container" :]
    for service in ("sbx-net.service", "sbx-launch.service"):
        output("systemctl", "start", service)
        pid = main_pid(service)
        assert writable(pid, *closed, "/run/sbx") == ["/run/sbx"], service
