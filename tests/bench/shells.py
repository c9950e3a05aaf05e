"""The latency of a call in a kept shell, beside that of a command."""

from statistics import median

from measure import heading, milliseconds, rounds, sandbox, target, timed


def latency():
    heading("A call in a kept shell")
    shell = ("--shell", "bench")
    words = {
        "sbxctl exec -- true": ((), "true"),
        "sbxctl exec --shell -- true": (shell, "true"),
        "sbxctl exec --shell -- /usr/bin/true": (shell, "/usr/bin/true"),
    }
    samples = {label: [] for label in words}
    with sandbox() as box:
        first = timed("sbxctl", "exec", *shell, box.name, "--", "true")
        # The three take turns, so that a change in the machine's load meets them all.
        for _ in rounds(100):
            for label, (options, text) in words.items():
                samples[label].append(timed("sbxctl", "exec", *options, box.name, "--", text))
        executions = box.status()["executions"]

    milliseconds("the first call, which starts the shell", [first])
    for label, taken in samples.items():
        milliseconds(label, taken)
    for label, is_call in (("a command", False), ("a call", True)):
        ours = [run for run in executions if (run["command"], "shell" in run) == ("true", is_call)]
        in_guest = [run["duration_usec"] / 1e6 for run in ours]
        milliseconds(f"of which the link and the guest, for {label}", in_guest)
    command, call, _ = map(median, samples.values())
    target("a call, against exec -- true", call / command, "x", most=1)
