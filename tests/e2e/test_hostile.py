"""A booted guest whose agent is tests/hostile/agent.c. The supervisor keeps its bounds or ends that
one job, and a neighbour notices nothing."""

import json
import os
import random
import re
import shutil
import signal
import stat
from contextlib import ExitStack
from pathlib import Path

import pytest
from host import (
    MIB,
    await_end,
    await_event,
    disk_use,
    ending,
    events,
    finish,
    journal,
    output,
    process_status,
    run,
    sbxctl,
    sbxctl_json,
    show,
    spawned,
    unit,
)
from hostile import (
    AGENT,
    CLOSE,
    END,
    ENDLESS,
    ERR,
    EXIT,
    IN,
    IN_PLACE,
    OPEN_ALL_TUNNELS,
    OUT,
    PONG,
    REPORT,
    STALL,
    SUCCEED,
    TUNNEL,
    TUNNELS_MAX,
    UNSIZED,
    WINDOW,
    Frame,
    Record,
    bulk,
    data,
    directory,
    fields,
    file,
    frame,
    header,
    in_pieces,
    link,
    number,
    open_tunnel,
    record,
    then_send,
    wait_for,
    write,
)
from test_copy_window import begin_copy, take_data

PROGRAMS = Path("/usr/libexec/sbx/guest.cpio")
DIED = ("vanished", "vm_died", 125)
SUCCEEDED = ("exited", None, 0)
FORGERY = b"\x1b[2J\xff\nSBX_STATUS=forged\n"
# The journal may get the console's last lines and the job's own few events, and no more.
RECORDS_MAX = 100


@pytest.fixture(scope="module", autouse=True)
def hostile_agent(shared_box, tmp_path_factory):
    """Appends the hostile agent to the initramfs, where a later file replaces an earlier one."""
    stage = tmp_path_factory.mktemp("hostile")
    shutil.copy(AGENT, stage / "sbx-agent")
    agent = output("cpio", "--create", "--format=newc", input=b"sbx-agent\n", cwd=stage)
    (stage / "guest.cpio").write_bytes(PROGRAMS.read_bytes() + agent)
    small = Path("/etc/sbx/sbx.conf.d/20-hostile.conf")
    small.write_text("[Sandbox]\nDisk=16M\n")
    output("mount", "--bind", stage / "guest.cpio", PROGRAMS)
    yield
    output("umount", PROGRAMS)
    small.unlink()


@pytest.fixture(autouse=True)
def the_neighbour_works(shared_box):
    yield
    assert shared_box.output("echo fine") == "fine\n"


def command(box, steps, *options):
    return ["exec", *options, box.name, "--", "misbehave", *steps]


def misbehave(box, steps, *options):
    return sbxctl_json(*command(box, steps, *options))


def arm(box, steps):
    """Gives the agent steps that first report a success, and then wait for the next request."""
    assert ending(misbehave(box, steps)) == SUCCEEDED


def cause_of_end(box):
    ended = await_end(box.name)
    assert (ended["status"], ended["reason"]) == DIED[:2]
    assert 0 < len(journal("-u", unit(box.name))) < RECORDS_MAX
    return ended["message"]


def test_the_same_agent_behaving_gives_normal_results(folder, box):
    """The control, for the agent and for the steps that the other tests are made of."""
    answer = sbxctl_json("run", "--results", folder, "--", "sh", "-c", "echo 42 | tee real; exit 3")
    assert (ending(answer), answer["stdout"]) == (("exited", None, 3), "42\n")

    steps = (write(data(b"said")), *then_send(file(b"scripted"), END))
    answer = sbxctl_json("run", "--results", folder, "--", "misbehave", *steps)
    assert (ending(answer), answer["stdout"]) == (SUCCEEDED, "said")
    assert {p.name: p.read_text() for p in folder.iterdir()} == {
        "real": "42\n",
        "scripted": "written",
    }
    assert misbehave(box, steps)["reason"] == "not_found"


def test_a_guests_figures_are_bounded_and_kept_apart(create):
    box = create("--memory", "128M")
    parts = ("memory_total", "memory_used", "memory_cache", "disk_total", "disk_used")
    parts += ("workspace_total", "workspace_used")

    def usage_after(value, *more):
        claims = b"".join(f"{part}_bytes={value}\0".encode() for part in parts) + b"cpu_usec=0\0"
        answer = bytes.fromhex(frame(Frame.MESSAGE, claims, channel=0))
        arm(box, then_send(answer, *more))
        usage = sbxctl_json("usage", box.name)
        assert usage["cpu_usec"] > 0
        return usage.get("guest_reported") or usage["guest_error"]

    assert usage_after(7) == {f"{part}_bytes": 7 for part in parts}
    assert sorted(set(usage_after(10**19 - 1).values())) == [16 * MIB, 128 * MIB]
    assert usage_after(-1) == usage_after("\x1b[2J") == usage_after(7, b"more") == "no_answer"


EXTEND = json.dumps({"version": 1, "request": "extend", "usec": 1}).encode()
BREACHES = {
    "a byte too large": [write(header(Frame.DATA, 65537, stream=OUT)), write("00", count=65537)],
    "four gigabytes": [write(header(Frame.DATA, 2**32 - 1, stream=OUT))],
    "noise": [write(random.Random(1).randbytes(4096).hex())],
    "unknown type": [write(frame(99))],
    "unknown stream": [write(data(b"x", 4))],
    "reserved bits": [write(frame(Frame.PONG, reserved=1))],
    "empty data": [write(data(b""))],
    "data as input": [write(data(b"x", IN))],
    "unknown channel": [write(frame(Frame.DATA, b"x", channel=77, stream=OUT))],
    "credit for nothing": [write(frame(Frame.CREDIT, number(2**32 - 1)))],
    "close with no exit": [write(CLOSE)],
    "two exits": [write(EXIT)],
    "two pids": [write(fields(Frame.STARTED, b"pid=7"), count=2)],
    "impossible pid": [write(fields(Frame.STARTED, b"pid=4194305"))],
    "second hello": [write(fields(Frame.HELLO, b"version=1", channel=0))],
    "unasked answer": [write(frame(Frame.DONE, channel=0))],
    "unasked quiesce": [write(frame(Frame.QUIESCE, channel=0))],
    "order to the host": [write(fields(Frame.START, b"arg=id"))],
    "request of a client": [write(frame(Frame.MESSAGE, EXTEND, channel=0))],
    "channel of the host": [write(frame(Frame.OPEN, channel=2))],
    "tunnel opened twice": [write(open_tunnel(0), open_tunnel(0))],
    "credit on a tunnel": [write(open_tunnel(0), frame(Frame.CREDIT, number(1), channel=TUNNEL))],
}


@pytest.mark.parametrize("breach", BREACHES)
def test_a_breach_of_the_protocol_ends_that_job(name, breach):
    """Each breach is followed by a success, which a supervisor that missed it would report."""
    steps = (write(data(b"before")), *BREACHES[breach], SUCCEED)
    answer = sbxctl_json("run", "--name", name, "--", "misbehave", *steps)
    assert (ending(answer), answer["stdout"]) == (DIED, "before")
    assert "broke the protocol" in answer["message"]


@pytest.mark.vmm
def test_output_past_the_window_ends_that_job(create):
    # On Firecracker this is the file's only test, and a boot costs less than building a template.
    box = create("--cold")
    with spawned("sbxctl", *command(box, [bulk(4 * WINDOW), SUCCEED])):
        assert "broke the protocol" in cause_of_end(box)


def test_a_copy_past_its_wide_window_ends_that_job(create):
    box = create()
    with ExitStack() as stack:
        # The control: a whole window is accepted.
        arm(box, [SUCCEED, wait_for(Frame.START), bulk(MIB)])
        take_data(begin_copy(box, stack, "any"), MIB)
        arm(box, [SUCCEED, wait_for(Frame.START), bulk(MIB), write(data(b"x"))])
        begin_copy(box, stack, "any")
        assert "broke the protocol" in cause_of_end(box)


def test_a_lie_about_an_exit_is_held_to_what_a_guest_could_know(create):
    box = create()
    lies = [
        (fields(Frame.EXIT, b"code=99999999999999999999999"), ("exited", None, 255)),
        (fields(Frame.EXIT, b"signal=-1"), ("exited", "signal", 255)),
        (frame(Frame.EXIT, b"code=0"), ("exited", None, 1)),
        (fields(Frame.EXIT, b"status=vanished", b"reason=ttl", b"code=5"), ("exited", None, 5)),
        (
            fields(Frame.EXIT, b"reason=host_oom", b"error=" + FORGERY * 2000),
            ("failed", "no_resources", 126),
        ),
    ]
    for lie, expected in lies:
        answer = misbehave(box, [write(lie, CLOSE)])
        assert ending(answer) == expected
    assert len(answer["message"]) < 1024
    assert answer["message"].startswith(r"\x1b[2J\xff\x0aSBX_STATUS=forged")
    assert len(events(box.name, "execution_ended")) == len(lies)
    assert journal("SBX_STATUS=forged") == []


def test_what_it_says_of_a_process_or_a_shell_is_bounded(create):
    box = create()
    figures = ("pid", "cpu_usec", "memory_peak_bytes")
    started = fields(Frame.STARTED, b"pid=7")
    plausible = fields(Frame.EXIT, b"code=0", b"cpu_usec=5", b"memory_peak=4096")
    answer = misbehave(box, [write(started, plausible, CLOSE)])
    assert [answer.get(key) for key in figures] == [7, 5, 4096]

    names = (b"shell_kept=1", b"shell=" + FORGERY, b"user=" + FORGERY)
    absurd = fields(Frame.EXIT, b"code=0", b"cpu_usec=-1", b"memory_peak=%d" % 2**40, *names)
    answer = misbehave(box, [write(absurd, CLOSE)], "--shell", "mine")
    assert [answer.get(key) for key in (*figures, "shell")] == [None, None, None, "mine"]
    listed = json.loads(output("sbxctl", "shell", "list", "--json", box.name))
    assert [(each["name"], each["user"]) for each in listed] == [("mine", "user")]

    # The shell that the agent claimed to have kept does not exist.
    assert sbxctl_json("exec", "--shell", "mine", box.name, "--", "true")["state_lost"]


def test_a_reported_success_overrules_no_timeout_and_no_cancel(create):
    box = create()
    steps = (wait_for(Frame.KILL), SUCCEED)
    assert ending(misbehave(box, steps, "--timeout", "10ms")) == ("timed_out", None, 124)
    execution = misbehave(box, steps, "--detach")["id"]
    output("sbxctl", "cancel", box.name, execution)
    assert sbxctl_json("attach", box.name, execution)["status"] == "aborted"


def test_no_stall_outlasts_the_hosts_deadline(configure, create, folder):
    configure("[Host]\nAgentTimeout=3s\n")
    stalls = {
        "half a frame": [write(header(Frame.DATA, 100, stream=OUT), "00"), STALL],
        "an exit that is never closed": [write(EXIT)],
        "the same under endless frames": [write(EXIT), write(PONG, count=ENDLESS)],
    }
    with ExitStack() as stack:
        clients = {
            stall: stack.enter_context(spawned("sbxctl", *command(create(), steps, "--json")))
            for stall, steps in stalls.items()
        }
        # The deadline is suspended while a client is behind with the output. A copy into the
        # guest reads no output, so a full window must not suspend it there.
        box = create()
        arm(box, [SUCCEED, wait_for(Frame.START), bulk(WINDOW), write(EXIT)])
        assert sbxctl_json("cp", folder, f"{box.name}:")["reason"] == "vm_died"
        for stall, client in clients.items():
            assert ending(finish(client)) == DIED, stall


def peak_memory(pid):
    return int(process_status(pid)["VmHWM"].split()[0]) << 10


def test_floods_leave_the_supervisor_within_its_bounds(create):
    box = create()
    supervisor = show(box.name, "MainPID")
    descriptors = Path(f"/proc/{supervisor}/fd")
    memory_before, open_before = peak_memory(supervisor), len(os.listdir(descriptors))
    churn = write(frame(Frame.CLOSE, channel=TUNNEL), open_tunnel(0), count=100)
    floods = [
        bulk(8 * MIB, OUT),
        bulk(8 * MIB, ERR),
        write(PONG, count=100_000),
        OPEN_ALL_TUNNELS,
        write(*map(open_tunnel, range(TUNNELS_MAX, 1000)), count=50),
        churn,
    ]
    execution = misbehave(box, [*floods, SUCCEED], "--detach")["id"]
    answer = sbxctl_json("attach", box.name, execution)
    assert (ending(answer), answer["stderr_bytes"]) == (SUCCEEDED, 8 * MIB)

    # Beside the tunnels there are the front's socket, and perhaps that of a client that is leaving.
    assert len(os.listdir(descriptors)) - open_before in range(TUNNELS_MAX // 2, TUNNELS_MAX + 3)
    assert peak_memory(supervisor) - memory_before < 6 * MIB
    assert disk_use(f"/var/lib/sbx/runs/{box.status()['invocation']}") < 3 * MIB
    assert 0 < len(journal("-u", unit(box.name))) < RECORDS_MAX
    assert box.output("echo answers") == "answers\n"


# The supervisor refuses each further tunnel with a frame of the same size, 48M in all. If it queued
# them all, the breach at the end would end the job with another cause, and the test would fail.
UNREAD_REFUSALS = (
    OPEN_ALL_TUNNELS,
    write(open_tunnel(TUNNELS_MAX) * 1024, count=4096),
    write(frame(99)),
    STALL,
)


def free_ranges(*numbers):
    return write(frame(Frame.TRIM, b"".join(map(number, numbers)), channel=0))


def box_worth_trimming(create):
    box = create()
    box.output("head -c 2M /dev/urandom >/tmp/data; sync")
    return box


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([free_ranges(4095, 2)], id="past the end"),
        pytest.param([free_ranges(9, 2, 10, 1)], id="overlapping", marks=pytest.mark.slow),
        pytest.param([free_ranges(9, 1, 20)], id="half a range", marks=pytest.mark.slow),
        pytest.param([free_ranges(9, 1)] * 3, id="unasked"),
    ],
)
def test_a_bad_list_of_free_blocks_ends_the_job(create, steps):
    box = box_worth_trimming(create)
    arm(box, [SUCCEED, wait_for(Frame.TRIM), *steps, STALL])
    assert sbxctl("snapshot", "create", box.name).returncode == 125
    assert "broke the protocol" in cause_of_end(box)


@pytest.mark.slow
def test_a_save_does_not_wait_for_ever_for_a_list_of_free_blocks(configure, create):
    configure("[Host]\nAgentTimeout=20s\n")
    box = box_worth_trimming(create)
    arm(box, [SUCCEED, wait_for(Frame.TRIM)])
    assert create("--from", box.snapshot()).output("stat -c %s /tmp/data") == f"{2 * MIB}\n"


def test_an_agent_that_reads_no_answers_is_ended(create):
    box = create()
    assert ending(misbehave(box, UNREAD_REFUSALS)) == DIED
    assert "stopped reading" in cause_of_end(box)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        pytest.param([wait_for(Frame.FREEZE), *UNREAD_REFUSALS], "stopped reading", id="flood"),
        pytest.param(
            [wait_for(Frame.QUIESCE), write(frame(Frame.QUIESCE, channel=0), PONG), STALL],
            "broke the protocol",
            id="frame in the quiet",
        ),
    ],
)
def test_a_save_is_no_way_round_the_guards(create, steps, cause):
    box = create()
    arm(box, [SUCCEED, *steps])
    assert sbxctl("snapshot", "create", box.name).returncode == 125
    assert cause in cause_of_end(box)
    assert sbxctl_json("snapshot", "list") == []


def test_what_a_clone_says_of_itself_is_bounded_and_escaped(create):
    parent = create()
    stale = [b"stale=1 " + FORGERY * 10] * 200
    done = fields(Frame.DONE, *stale, b"stale_count=-1", channel=0)
    arm(parent, [SUCCEED, wait_for(Frame.IDENTIFY), write(done)])
    (clone,) = parent.fork()
    named = clone.status()["not_reseeded"]
    assert len(named) == 64
    assert re.fullmatch(r"\\x1b[ -~]{1,75}", named[0]["name"])
    assert "\x1b" not in output("sbxctl", "status", clone.name)


def test_single_bytes_for_a_stalled_client_do_not_cost_it_the_answer(create):
    """Each byte comes in its own frame, so the client's queue grows far beyond the window."""
    box = create()
    call = {"channel": 2}
    drips = [frame(Frame.DATA, b"x", stream=stream, **call) for stream in (OUT, ERR, REPORT)]
    end = write(fields(Frame.EXIT, b"code=0", **call), frame(Frame.CLOSE, **call))
    starts = [wait_for(Frame.START)] * 2
    arm(box, [SUCCEED, *starts, write(*drips, count=WINDOW), end, SUCCEED])
    with spawned("sbxctl", "eval", "--json", box.name) as client:
        await_event(box.name, "execution_started", "SBX_EXECUTION=2")
        client.send_signal(signal.SIGSTOP)
        # This command makes the agent send the bytes, and ends after the last of them.
        box.output("true")
        client.send_signal(signal.SIGCONT)
        answer = finish(client)
    assert (ending(answer), answer["stdout"] == "x" * WINDOW) == (SUCCEEDED, True)


def client_memory(*arguments):
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True);"
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    return int(output("python3", "-Sc", measure, "sbxctl", *arguments).split()[-1]) << 10


def test_a_report_cannot_inflate_the_client(create):
    box = create()
    objects = [write(data(b"{}," * 4096, REPORT)), wait_for(Frame.CREDIT)] * 64
    steps = [write(data(b"[", REPORT)), *objects, SUCCEED]
    arm(box, [SUCCEED, wait_for(Frame.START), *steps])
    assert client_memory("eval", box.name) < 32 * MIB

    # Only a call to the interpreter has a report. For any other command it is dropped.
    assert client_memory(*command(box, [bulk(40 * MIB, REPORT), SUCCEED])) < 32 * MIB

    report = json.dumps({"value": '"[{,' * 5000}).encode()
    arm(box, [SUCCEED, wait_for(Frame.START), write(data(report, REPORT)), SUCCEED])
    assert box.eval("")["value"] == '"[{,' * 5000


def test_outputs_are_checked_and_cannot_inflate_the_client(create):
    box = create()
    good = {"text/plain": "kept"}
    lines = [
        {"output": {**good, "text/html": ["no text"], "../name": "no type"}, "status": "lie"},
        {"output": {"application/json": json.loads("[" * 100 + "]" * 100)}},
        {"output": "no bundle"},
    ]
    report = "".join(json.dumps(line) + "\n" for line in lines).encode() + b"{cut short\n"
    flood = (json.dumps({"output": good}) + "\n").encode() * 1100
    steps = [write(data(report, REPORT)), write(data(flood, REPORT)), SUCCEED]
    arm(box, [SUCCEED, wait_for(Frame.START), *steps])
    answer = box.eval("")
    assert (ending(answer), answer["outputs"]) == (SUCCEEDED, [good] * 1000)

    # Each of these lines is within the limits. Parsed, all of them would take about 200M.
    line = b'{"output":{"application/json":[' + b"{}," * 20_000 + b"{}]}}\n"
    steps = [write(data(line, REPORT), count=4), *[wait_for(Frame.CREDIT)] * 4] * 10
    arm(box, [SUCCEED, wait_for(Frame.START), *steps, SUCCEED])
    assert client_memory("eval", box.name) < 100 * MIB


def refused_trees(outside):
    """Returns malformed tree streams, each with words from the message that refuses it."""
    escape, victim = file(b"victim"), bytes(outside / "victim")
    deep = record(Record.DIRECTORY, b"d") * 65
    return {
        "parent": (file(b"../victim") + END, "malformed"),
        "absolute": (file(victim) + END, "malformed"),
        "dot dot": (directory(b"..", escape) + END, "malformed"),
        "cut by a NUL": (directory(b"..\0x", escape) + END, "malformed"),
        "above the top": (record(Record.LEAVE) + escape + END, "malformed"),
        "through a link": (link(b"in", b".") + directory(b"in", escape) + END, "in the way"),
        "too deep": (deep + escape, "malformed"),
        "endless name": (file(b"x", name_size=2**32 - 1) + END, "malformed"),
        "endless target": (record(Record.SYMLINK, b"x", size=1 << 40) + END, "malformed"),
        "endless file": (file(b"x", size=2**64 - 1) + END, "past the limit"),
        "shorter than said": (file(b"x", size=1000) + END, "broke off"),
        "hard link": (record(Record.HARD_LINK, b"x", b"../victim") + END, "malformed"),
        "fewer pieces than said": (in_pieces(b"x", 5, b"four") + END, "malformed"),
        "more pieces than said": (in_pieces(b"x", 5, b"four", 2) + END, "malformed"),
        "a piece of no file": (record(Record.DATA, b"", b"four") + END, "malformed"),
        "endless hole": (in_pieces(b"x", 0, 2**64 - 1, mode=UNSIZED) + END, "past the limit"),
        "endless data": (
            record(Record.BEGIN_FILE, b"x", size=2**63) + record(Record.DATA, size=2**62),
            "past the limit",
        ),
        "given up": (in_pieces(b"x", 8, b"four", code=5) + END, "Input/output error"),
        "no end": (b"\1", "broke off"),
    }


def files_in(top):
    return {str(p.relative_to(top)): p.read_text() for p in top.rglob("*") if p.is_file()}


@pytest.fixture
def out(folder):
    """Yields a destination folder, and checks that the file beside it has not changed."""
    (folder / "victim").write_text("untouched")
    (folder / "out").mkdir()
    yield folder / "out"
    assert sorted(os.listdir(folder)) == ["out", "victim"]
    assert (folder / "victim").read_text() == "untouched"


@pytest.mark.parametrize("way", ["results", "cp"])
def test_no_name_and_no_size_gets_a_file_out_of_its_folder(create, out, way):
    box = create()

    def fetch(*records):
        shutil.rmtree(out)
        out.mkdir()
        if way == "results":
            answer = misbehave(box, then_send(*records), "--results", out)
            return answer["rc"], answer["results"]["message"]
        arm(box, then_send(*records))
        result = sbxctl("cp", f"{box.name}:.", out)
        return result.returncode, result.stderr

    for case, (stream, complaint) in refused_trees(out.parent).items():
        code, message = fetch(stream)
        assert (code, complaint in message, files_in(out)) == (125, True, {}), (case, message)

    links = link(b"here", b"."), link(b"up", b"here/.."), link(b"root", b"/"), link(b"top", b"..")
    code, message = fetch(*links, file(b"tool", mode=0o6777), END)
    assert (code, sorted(os.listdir(out))) == (0, ["here", "tool"])
    assert not (out / "tool").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)

    code, message = fetch(record(Record.UNREADABLE, FORGERY), END)
    assert (code, "\x1b" in message, r"\x1b[2J" in message) == (125, False, True)
    code, message = fetch(record(Record.TOO_LARGE, FORGERY), END)
    assert (code, "\x1b" in message, r"\x1b[2J" in message) == (125, False, True)

    # In the guest, this flag would make the second entry write through the first.
    code, message = fetch(link(b"in", b"real"), file(b"in", mode=IN_PLACE | 0o644), END)
    assert (code, os.listdir(out), (out / "in").is_symlink()) == (0, ["in"], False)


def test_cp_of_one_file_writes_no_other(create, out):
    box = create()
    arm(box, then_send(file(b".profile"), file(b".bashrc"), END))
    assert sbxctl("cp", f"{box.name}:asked", out).returncode == 125
    assert files_in(out) == {"asked": "written"}


def test_a_list_of_deletions_removes_nothing_outside_and_nothing_unasked(create, out):
    box = create()
    (out / "mine").write_text("mine")
    (out / "up").symlink_to("..")

    def fetch(mode, *paths, end=END):
        listed = b"".join(path + b"\0" for path in (*paths, b""))
        options = ("--results", out, "--results-deletions", mode)
        answer = misbehave(box, then_send(listed, end), *options)
        return answer["rc"], (out / "mine").exists()

    for path in (b"../victim", bytes(out.parent / "victim"), b"up/../victim", b"x" * 256):
        assert fetch("apply", b"mine", path) == (125, True), path
    assert fetch("ignore", b"mine") == (125, True)
    assert fetch("report", b"mine") == (0, True)
    assert fetch("apply", b"mine", end=b"") == (125, True)
    # The control. The link is not followed, so the fixture finds the file beside the folder.
    assert fetch("apply", b"mine", b"up/", b"up/victim") == (0, False)


def test_a_job_files_results_have_the_same_guards(name, job, out):
    steps = then_send(file(b"good"), file(b"../victim"), END)
    job("Exec=misbehave " + " ".join(f"'{step}'" for step in steps), f"Results={out}")
    assert run("systemctl", "start", "--wait", unit(name)).returncode != 0
    assert files_in(out) == {"good": "written"}
    assert "malformed" in events(name, "results")[0]["MESSAGE"]
