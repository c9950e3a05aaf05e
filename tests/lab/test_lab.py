"""tools/lab and tests/run do what docs/lab.md says. These tests run on the machine."""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
LAB = CHECKOUT / "tools/lab"
RUNS = Path(os.environ.get("SBX_LAB_CACHE", "/var/cache/sbx-lab")) / "runs"
# This is long enough for a first run, which makes the root file system and the images.
TIMEOUT = 1800


def lab(script, *options):
    command = [LAB, *options, "-"]
    return subprocess.run(command, input=script, capture_output=True, text=True, timeout=TIMEOUT)


def await_output(descriptor, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([descriptor], [], [], TIMEOUT)[0], seen
        chunk = os.read(descriptor, 4096)
        assert chunk, seen
        seen += chunk
    return seen


@contextmanager
def held_lab(tmp_path):
    """Yields a lab whose script waits for its input to end, with the name of its run."""
    script = tmp_path / "held"
    script.write_text("findmnt -no FSROOT /var/lib/sbx; cat")
    with subprocess.Popen([LAB, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        state = await_output(process.stdout.fileno(), b"\n")
        yield process, Path(state.decode()).parents[1].name


def leftovers(run):
    cgroups = Path("/sys/fs/cgroup")
    found = [*RUNS.glob(run), *cgroups.glob(f"sbx-lab-{run}"), *cgroups.glob(f"*/sbx-lab-{run}")]
    return found + [line for line in Path("/proc/mounts").read_text().splitlines() if run in line]


@pytest.mark.parametrize("host", ["container", "vm"])
def test_a_script_gets_a_booted_host_and_its_streams(host, tmp_path):
    script = tmp_path / "script"
    script.write_text("""
        {
            systemctl is-system-running
            echo "$SBX_LAB_HOST $SBX_LAB_SUITE $SBX_LAB_VMM $PWD"
            systemctl is-active postgresql
            ls /sys/class/net /var/lib/sbx/images
            findmnt -no OPTIONS /src | cut -d, -f1
        } >/share/facts
        tail -f /dev/null &
        cat
        echo complaint >/dev/stderr
        exit 42
    """)
    data = os.urandom(1 << 20)
    command = [LAB, "--host", host, "--share", tmp_path, script]
    result = subprocess.run(command, input=data, capture_output=True, timeout=TIMEOUT)

    assert result.returncode == 42, result.stderr
    assert result.stdout == data
    assert result.stderr.endswith(b"complaint\n")
    assert (tmp_path / "facts").read_text().split() == [
        *("running", host, "bookworm", "qemu", "/src", "inactive"),
        *("/sys/class/net:", "lo", "/var/lib/sbx/images:", "base", "python", "ro"),
    ]


def test_changes_do_not_reach_the_next_lab():
    checksum = "cat /var/lib/sbx/images/base/* /etc/passwd | cksum"
    damage = "truncate -s 1 /var/lib/sbx/images/base/* /etc/passwd; rm /var/lib/sbx/images/base"
    first = lab(f"set -e; {checksum}; {damage}")
    assert first.returncode == 0, first.stderr
    assert lab(f"set -eo pipefail; {checksum}").stdout == first.stdout


def test_an_unprivileged_user_can_make_a_jail():
    user = "setpriv --reuid 1900000000 --regid 1900000000 --clear-groups"
    result = lab(f"{user} bwrap --unshare-all --ro-bind / / --proc /proc cat /proc/self/status")
    assert "Seccomp:\t0" in result.stdout, result.stderr


def test_no_script_opens_a_shell():
    ours, theirs = pty.openpty()
    with subprocess.Popen([LAB], stdin=theirs, stdout=theirs) as process:
        try:
            await_output(ours, b"root@lab")
            os.write(ours, b"test -t 0 && exit 3\n")
            assert process.wait(TIMEOUT) == 3
        finally:
            process.terminate()


def test_labs_run_side_by_side_and_leave_nothing(tmp_path):
    with held_lab(tmp_path) as (process, run):
        assert lab("echo second").stdout == "second\n"
        assert leftovers(run)
        process.stdin.close()
        assert process.wait(TIMEOUT) == 0
    assert not leftovers(run)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing(number, tmp_path):
    with held_lab(tmp_path) as (process, run):
        assert leftovers(run)
        process.send_signal(number)
        assert process.wait(TIMEOUT) == 128 + number
    assert not leftovers(run)


def test_the_next_lab_sweeps_up_after_a_killed_one(tmp_path):
    with held_lab(tmp_path) as (process, run):
        assert leftovers(run)
        process.kill()
    assert lab("true").returncode == 0
    assert not leftovers(run)


def loop_files():
    for path in Path("/sys/block").glob("loop*/loop/backing_file"):
        with suppress(OSError):  # The device may just have been freed.
            yield path.read_text()


def test_the_loop_device_of_xfs_does_not_outlive_a_killed_lab(tmp_path):
    script = tmp_path / "held"
    script.write_text("findmnt -no FSTYPE,SOURCE /var/lib/sbx; cat")
    command = [LAB, "--fs", "xfs", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        kind, device = await_output(process.stdout.fileno(), b"\n").decode().split()
        disk = Path("/sys/block", Path(device).name, "loop/backing_file").read_text()
        assert kind == "xfs"
        assert disk in loop_files()
        process.kill()
    # Nothing announces that the kernel has freed the device.
    deadline = time.monotonic() + TIMEOUT
    while any(name.startswith(disk.strip()) for name in loop_files()):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_host_that_goes_down_is_no_success():
    result = lab("systemctl poweroff --force --force; tail -f /dev/null")
    assert result.returncode == 125
    assert "went down" in result.stderr


@pytest.mark.slow
def test_a_frozen_host_is_given_up(tmp_path):
    short_timeout = (
        "from labkit import base, lab_command, relay\n"
        "relay.SILENCE_SECONDS = 45\n"
        "base.run_main(lab_command.main)"
    )
    result = subprocess.run(
        ["unshare", "--mount", sys.executable, "-Bc", short_timeout, "--share", tmp_path, "-"],
        input="sleep 50; touch /share/outlived-its-silence; kill -STOP $PPID",
        cwd=CHECKOUT / "tools",
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert result.returncode == 125 and "no sign of life" in result.stderr, result.stderr
    assert (tmp_path / "outlived-its-silence").exists()


@pytest.mark.slow
def test_a_vm_host_has_a_second_timer():
    count = "awk '/rtc0/ { print $2 }' /proc/interrupts"
    script = f"n=$({count}); until (($({count}) > n + 3)); do ((SECONDS < 120)) || exit; done"
    assert lab(script, "--host", "vm").returncode == 0


def test_a_compile_error_is_shown(tmp_path):
    shutil.copytree(CHECKOUT / "tools", tmp_path / "tools")
    (tmp_path / "meson.build").write_text("project('broken', 'c')\nexecutable('x', 'x.c')\n")
    (tmp_path / "x.c").write_text("int main(void) { return undeclared; }\n")
    command = [tmp_path / "tools/lab", "/dev/null"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stdout) == (125, "")
    assert "x.c:1:" in result.stderr


def test_a_file_that_was_clean_is_linted_again_when_its_header_changes(tmp_path):
    shutil.copytree(CHECKOUT / "tools", tmp_path / "tools")
    shutil.copy(CHECKOUT / ".clang-tidy", tmp_path)
    (tmp_path / "tests").mkdir()
    (tmp_path / "meson.build").write_text("project('small', 'c')\nexecutable('x', 'x.c')\n")
    (tmp_path / "x.c").write_text('#include "x.h"\nint main(void) { return TWICE(0); }\n')
    command = [shutil.copy(CHECKOUT / "tests/lint", tmp_path / "tests"), "clang-tidy"]
    # The second run of the finding shows that only clean results are remembered.
    for body, status in (("(2 * (x))", 0), ("(2 * x)", 1), ("(2 * x)", 1)):
        (tmp_path / "x.h").write_text(f"#define TWICE(x) {body}\n")
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
        assert result.returncode == status, result
        assert ("bugprone-macro-parentheses" in result.stdout) == bool(status)


def test_without_history_the_released_lanes_are_named_as_skipped(tmp_path):
    for name in ("tools", "tests/released"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    command = [shutil.copy(CHECKOUT / "tests/run", tmp_path / "tests"), "released"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert result.returncode == 0, result
    for vmm in ("qemu", "firecracker"):
        assert f"SKIPPED released-0.1.0-{vmm}: git has no commit" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("0 passed, 0 failed,")


def test_firecracker_must_be_on_path():
    path = "/usr/sbin:/usr/bin"
    if shutil.which("firecracker", path=path):
        pytest.skip("Firecracker is installed among the system's programs")
    command = [LAB, "--vmm", "firecracker", "/dev/null"]
    environment = os.environ | {"PATH": path}
    result = subprocess.run(command, env=environment, capture_output=True, timeout=TIMEOUT)
    assert result.returncode == 125
    assert b"needs firecracker and jailer on PATH" in result.stderr


def test_a_paused_sandbox_outlasts_a_reboot(tmp_path):
    def boot(script):
        result = lab(script, "--state", tmp_path / "state")
        assert result.returncode == 0, result
        return result.stdout

    boot("""set -e
        sbxctl create --image base --env KEPT=variable kept
        sbxctl create --image base lost
        sbxctl exec kept -- sh -c 'mkfifo go; echo file >file'
        sbxctl exec --detach kept -- sh -c 'memory=process; echo before; cat go; echo $memory'
        sbxctl pause kept
        echo host >/etc/trace
    """)
    second = boot("""set -e
        sbxctl list --json | jq -r '.[] | .name, .state'
        sbxctl resume kept
        sbxctl exec kept -- sh -c 'cat file; echo $KEPT; : >go'
        sbxctl attach kept 2
        sbxctl status --json lost | jq -r .status
        cat /etc/trace
    """)
    assert second.split() == [
        "kept",
        "paused",
        "file",
        "variable",
        "before",
        "process",
        "vanished",
        "host",
    ]
