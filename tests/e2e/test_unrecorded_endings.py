"""An ending that the host cannot write down must not turn into another one."""

from pathlib import Path

from host import finish, output


def test_a_command_whose_ending_finds_no_room_is_not_said_to_have_vanished(create):
    box = create("--disk", "16M")
    box.output("mkfifo go")
    with box.running("cat go; exit 3") as client:
        status = box.status()
        (waiting,) = (each["id"] for each in status["executions"] if each["status"] == "running")
        # A folder in place of the reserved room fails the write, as a full disk would.
        reserved = Path("/var/lib/sbx/runs", status["invocation"], f"data/.{waiting}.json")
        reserved.unlink()
        reserved.mkdir()
        box.output(": >go")
        assert finish(client)["exit_code"] == 3
    output("sbxctl", "stop", box.name)
    endings = {each["id"]: each["status"] for each in box.status()["executions"]}
    assert waiting not in endings and set(endings.values()) == {"exited"}
