"""Rollback, saves of the disks alone and the choice of results, with what the release has left."""

from host import Box, output, sbxctl_json


def test_a_sandbox_goes_back_to_a_released_snapshot_and_boots_from_its_disks(old_saves, tmp_path):
    box = Box(output("sbxctl", "create", "--from", "snapshot").strip())
    box.output("rm file")
    output("sbxctl", "rollback", box.name, "snapshot")
    assert box.value("number + 1") == 42
    options = ("--results", tmp_path, "--results-deletions=report")
    assert box.exec("rm file", *options)["reason"] == "old_agent"

    # The boot brings the new agent, but the released disk has no inventory.
    output("sbxctl", "pause", "--disks-only", box.name)
    output("sbxctl", "resume", box.name)
    answer = box.exec("cat file", *options)
    assert (answer["stdout"], answer["results"]["complete"]) == ("file\n", False)
    output("sbxctl", "stop", box.name)


def test_a_released_supervisor_refuses_to_save_the_disks_alone_and_lives_on(old_supervisor):
    box = old_supervisor.box
    assert sbxctl_json("pause", "--disks-only", box.name)["reason"] == "old_agent"
    assert box.output("cat file") == "file\n"
