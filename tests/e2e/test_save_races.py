"""What others can do while a save is under way, and the guest still runs or runs again."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from host import HAS_REFLINKS, TIMEOUT, finish, read_until, sbxctl_json, show, spawned
from test_durability import stopped_request_process
from test_sleep import ask_launcher


@contextmanager
def saving(box, call):
    """Takes a snapshot, and yields the supervisor's first child to make that call, stopped."""
    stop = ("-e", f"trace={call}", "-e", f"inject={call}:signal=STOP:when=1")
    with spawned("strace", "-f", *stop, "-p", show(box.name, "MainPID")) as strace:
        read_until(strace.stderr, b"attached\n")
        with spawned("sbxctl", "--json", "snapshot", "create", box.name, user=box.user) as client:
            child = stopped_request_process(strace)
            strace.kill()
            strace.wait(TIMEOUT)
            try:
                yield child
            finally:
                os.kill(child, signal.SIGCONT)
            answer = finish(client)
    assert answer["rc"] == 0, answer


def test_a_save_is_not_stored_while_its_files_still_grow(create, users):
    """The quota would count them as they are, and not as they will be."""
    box = create(user="alice")
    run = {"name": box.name, "invocation": box.status()["invocation"]}
    # The child that completes the memory begins by closing its other descriptors.
    with saving(box, "close_range"):
        answer = ask_launcher("alice", request="keep", kind="snapshot", snapshot="early", **run)
        assert "cannot store" in answer.get("error", {}).get("message", ""), answer
    (stored,) = sbxctl_json("snapshot", "list", user="alice")
    assert stored["name"] != "early"


@pytest.mark.skipif(HAS_REFLINKS, reason="only ext4 has its disks copied ahead of the stop")
def test_the_copy_of_a_disk_keeps_no_connection_open(create):
    box = create()
    box.output("head -c 10M /dev/zero >large; sync")
    with saving(box, "copy_file_range") as child:
        assert box.output("echo running") == "running\n"
        links = Path(f"/proc/{child}/fd").iterdir()
        held = [os.readlink(link) for link in links if int(link.name) > 2]
    assert [target for target in held if target.endswith("/workspace.img")]
    assert [target for target in held if target.startswith("socket:")] == []


# A clone is told to reseed by a signal, whose handler can run between any two steps of a call.
FIRST_CALL = """
import pathlib, random, sys
sys.path.insert(0, "/run/sbx/python")
import sbx_interpreter

generation = sbx_interpreter.GENERATION = pathlib.Path("/workspace/generation")

def draw(is_cloned):
    def clone_before_the_seed(frame, event, _):
        if is_cloned and (event, frame.f_code.co_name) == ("call", "seed_alike"):
            generation.write_text("2")
            interpreter.on_clone()

    generation.write_text("0")
    interpreter = sbx_interpreter.Interpreter()
    interpreter.preloaded = [generator := random.Random()]
    generation.write_text("1")
    sys.setprofile(clone_before_the_seed)
    interpreter.prepare({"shared_seed": ["shared"]})
    sys.setprofile(None)
    return generator.random()

print(draw(False) == draw(False), draw(True) == draw(True))
"""


def test_clones_made_during_the_first_call_do_not_keep_the_shared_seed(python):
    assert python.output("python3 -", input=FIRST_CALL) == "True False\n"
