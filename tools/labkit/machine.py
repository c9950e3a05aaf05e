"""What this machine's CPU can do for the lab."""

import os
from pathlib import Path

from .architecture import AMD64, NATIVE


def has_kvm() -> bool:
    # The CPU's flags are checked too. On a PVM host, /dev/kvm opens but cannot boot a stock kernel.
    flags = Path("/proc/cpuinfo").read_text().split()
    if NATIVE == AMD64 and "vmx" not in flags and "svm" not in flags:
        return False
    try:
        os.close(os.open("/dev/kvm", os.O_RDWR))
    except OSError:
        return False
    return True


def has_nested_kvm() -> bool:
    switches = Path("/sys/module").glob("kvm_*/parameters/nested")
    return has_kvm() and any(path.read_text().strip() in ("Y", "1") for path in switches)
