"""Starts from a template, and the pool."""

import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from host import (
    MIB,
    TEMPLATES,
    await_event,
    events,
    finish,
    journal,
    output,
    read_until,
    run,
    sbxctl_json,
    show,
    spawned,
    template_of,
    unit,
    vmm_pid,
)

IDENTITY = """
    hostname; cat /etc/machine-id /proc/sys/kernel/random/boot_id; od -An -N16 -tx8 /dev/urandom
    od -An -j1128 -N16 -tx8 /dev/vdb
"""


def templates():
    return {path.name for path in TEMPLATES.glob("[!.]*")}


def builds():
    return [r for r in journal("SBX_EVENT=template") if r["MESSAGE"].startswith("Built")]


@pytest.mark.smoke
def test_a_start_is_a_restore_unless_it_is_cold(box, create):
    cold = create("--cold")
    assert [each.status()["source"] for each in (box, cold)] == ["template", "cold"]
    assert events(box.name, "started")[0]["SBX_ORIGIN"] == "template"
    assert cold.output("cat <(echo ok)") == "ok\n"


@pytest.mark.smoke
@pytest.mark.vmm
def test_restored_sandboxes_share_no_identity(name, job):
    def identities():
        seen = []
        for _ in range(2):
            output("systemctl", "start", unit(name))
            lines = output("sbxctl", "exec", "--user", "root", name, "sh", "-c", IDENTITY)
            seen.append(lines.splitlines()[1:])
            output("sbxctl", "stop", name)
        return [first != second for first, second in zip(*seen, strict=True)]

    assert identities() == [True] * 4
    # The control: without the rewrite the ids repeat. The kernel's own random values are left out,
    # because VMGenID can make them differ anyway.
    job("Rewrite=none")
    machine_id, _, _, uuid = identities()
    assert (machine_id, uuid) == (False, False)


@pytest.mark.quick
@pytest.mark.vmm
def test_a_restored_guests_clock_is_right(create):
    box = create()
    before = time.time()
    guest = float(box.output("echo $EPOCHREALTIME"))
    assert before - 0.1 <= guest <= time.time() + 0.1


def test_no_image_has_a_random_seed(python):
    assert python.output("find / -xdev -name 'random?seed'", "--user", "root") == ""


def test_a_template_is_built_once_and_again_when_its_inputs_change(create, folder):
    # No other test may use this size, or its template could be there already.
    memory, before = "214M", len(builds())
    with ExitStack() as stack:
        command = ("sbxctl", "create", "--json", "--memory", memory)
        starts = [stack.enter_context(spawned(*command)) for _ in range(4)]
        names = [finish(process)["name"] for process in starts]
    assert len(builds()) == before + 1
    assert {sbxctl_json("status", name)["source"] for name in names} == {"template"}

    first = template_of(create("--memory", memory, "--vcpus", "0.5", "--ttl", "1h"))
    assert len(builds()) == before + 1
    programs = "/usr/libexec/sbx/guest.cpio"
    run("mount", "--bind", shutil.copy(programs, folder), programs, check=True)
    try:
        assert template_of(create("--memory", memory)) != first
    finally:
        run("umount", programs, check=True)


@pytest.mark.vmm
def test_clones_map_the_template_privately_and_cannot_write_to_it(box, create):
    template = template_of(box) / "memory"
    before = output("cksum", template)
    clone = create()
    clone.output("head -c 16M /dev/urandom >/dev/shm/noise")
    pid = vmm_pid(clone.name)
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    assert {line.split()[1] for line in maps if line.endswith("/memory")} == {"rw-p"}
    assert Path(f"/proc/{pid}/root/memory").samefile(template)
    with pytest.raises(OSError, match="Read-only"):
        os.open(f"/proc/{pid}/root/memory", os.O_WRONLY)
    assert output("cksum", template) == before
    assert 0 < (template.parent / "working-set").stat().st_size // 4 * 128 * 1024 < 256 * MIB


def test_a_template_has_seen_nothing_of_any_job(configure, create, folder):
    marker = os.urandom(8).hex()
    (folder / "file").write_text(marker)
    configure(f"[Sandbox]\nEnvironment=DEFAULT={marker}\n")
    box = create("--disk", "24M", "--workspace", folder, "--env", f"OWN={marker}", marker)
    assert box.output("cat file; sync") == marker
    search = run("grep", "-rlF", marker, template_of(box))
    assert (search.returncode, search.stdout) == (1, ""), search
    assert (
        run("grep", "-qF", marker, f"/var/lib/sbx/jails/{marker}.job/workspace.img").returncode == 0
    )


@pytest.mark.slow
def test_unused_and_damaged_templates_go_and_their_clones_stay(box, create, configure):
    clone = create("--disk", "24M")
    unused, in_use = template_of(clone), template_of(box)
    os.utime(unused, (0, time.time() - 8 * 86400))
    output("sbxctl", "run", "true")
    assert (unused.exists(), in_use.exists()) == (False, True)
    assert clone.output("echo alive") == "alive\n"

    damaged = template_of(create("--disk", "24M"))
    (damaged / "state").unlink()
    assert (template_of(create("--disk", "24M")) / "state").exists()

    kept = templates()
    for name in kept - {damaged.name}:
        os.utime(TEMPLATES / name)
    os.utime(damaged, (0, time.time() - 3600))
    configure("[Host]\nTemplatesMaxUse=1M\n")
    output("sbxctl", "run", "true")
    assert templates() == kept - {damaged.name}


def test_a_template_whose_sandbox_has_gone_takes_room(configure, drop_in, name, folder):
    configure(f"[Host]\nMaxSandboxes={len(sbxctl_json('list')) + 1}\n")
    os.mkfifo(folder / "admitted")
    hold = f"ExecStartPre=sh -c 'echo >{folder}/admitted; sleep infinity'"
    drop_in("sbx-template@.service", f"[Service]\n{hold}\n")
    with spawned("sbxctl", "create", "--disk", "40M", name):
        output("cat", folder / "admitted")
        output("systemctl", "stop", unit(name))
    assert sbxctl_json("create")["reason"] == "capacity"
    # Its request for the template has gone with it. Only the locks and counters of admission stay.
    kinds = {path.suffix for path in Path("/run/sbx/requests").iterdir()}
    assert kinds <= {".lock", ".index", ".drains"}
    output("systemctl", "stop", "sbx-template@*")
    assert sbxctl_json("create")["state"] == "running"


def test_with_no_room_for_a_template_the_guest_boots(small_disk, create):
    small_disk(TEMPLATES, "8M")
    box = create()
    assert box.status()["source"] == "cold"
    assert any("No template" in record["MESSAGE"] for record in events(box.name, "warning"))
    assert templates() == set()


def members():
    return {path.stem for path in Path("/run/sbx/pool").glob("*.job")}


@pytest.fixture
def pool(configure):
    path = configure("[Host]\nPool=2\n")
    output("systemctl", "start", "sbx-pool")
    yield path
    path.unlink()
    output("systemctl", "stop", "sbx-pool")
    assert members() == set()


def test_the_pool_serves_unnamed_requests_of_its_shape_once(pool, create, users, name):
    waiting = members()
    assert len(waiting) == 2
    assert not waiting & {row["name"] for row in sbxctl_json("list")}
    assert {show(member, "StatusText").split(".")[0] for member in waiting} == {
        "Ready; waiting in the pool"
    }
    assert sbxctl_json("exec", min(waiting), "true", user="alice")["reason"] == "no_sandbox"
    assert not {create(name).name, create("--disk-iops", "10000", "--cold").name} & waiting

    box = create("--image", "base", "--env", "MINE=yes", user="alice")
    assert box.name in waiting
    assert box.output("echo $MINE $(hostname)") == f"yes {box.name}\n"
    assert box.status()["owner"] == int(output("id", "-u", "alice"))
    assert sbxctl_json("exec", box.name, "true", user="bob")["reason"] == "no_sandbox"
    output("sbxctl", "stop", box.name, user="alice")
    assert box.name not in members()


@pytest.mark.quick
def test_concurrent_requests_get_a_member_each_and_the_pool_fills_again(pool, folder):
    waiting = members()
    (folder / "file").write_text("mine")
    follow = ("journalctl", "-f", "--since", f"@{time.time()}", "-ocat", "-t", "systemd")
    with ExitStack() as stack:
        command = ("sbxctl", "run", "--json", "--workspace", folder, "cat", "file")
        answers = [
            finish(each) for each in [stack.enter_context(spawned(*command)) for _ in range(2)]
        ]
        assert {answer["name"] for answer in answers} == waiting
        assert {answer["stdout"] for answer in answers} == {"mine"}
        log = stack.enter_context(spawned(*follow))
        for _ in range(2):
            read_until(log.stdout, b"Started sbx@")
            assert read_until(log.stdout, b".service").decode()[:-8] not in waiting


def test_members_from_before_a_change_of_settings_are_not_used(pool, put):
    waiting = members()
    put("/etc/sbx/sbx.conf.d/60-later.conf", "[Sandbox]\nEnvironment=LATER=yes\n")
    answer = sbxctl_json("run", "printenv", "LATER")
    assert (answer["stdout"], answer["name"] in waiting) == ("yes\n", False)
    for member in waiting:
        await_event(member, "released")
