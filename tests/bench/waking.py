"""What a command costs when it has to wake its sandbox."""

from host import output
from measure import heading, milliseconds, row, sandbox, timed
from sleepers import await_sleep

ROUNDS = 3


def waking():
    heading("exec -- true on a sandbox of 512M that is paused")
    by_command, by_hand = [], []
    with sandbox("--idle", "1s", "--on-idle", "pause") as box:
        true = ("sbxctl", "exec", box.name, "--", "true")
        for _ in range(ROUNDS):
            await_sleep(box.name)
            by_command.append(timed(*true))
            output("sbxctl", "pause", box.name)
            by_hand.append(timed("sbxctl", "resume", box.name) + timed(*true))
    woken = milliseconds("the command wakes it", by_command)
    resumed = milliseconds("sbxctl resume, and then the command", by_hand)
    row("the first, over the second", woken / resumed, "x")
