"""The interpreter: a warm cell beside ipykernel, its first call, and what it costs a start."""

import json
import time
from pathlib import Path

from host import output
from measure import heading, milliseconds, rounds, sandbox, target, timed

DRIVER = Path(__file__).parents[1] / "recipes/kernel_driver.py"
USE_PANDAS = "import pandas; print(pandas.DataFrame({'a': [1, 2]}).sum())"
CELL = "1 + 1"
UNCOUNTED = 5


def timed_eval(box, code):
    """Seconds for all of `sbxctl eval`, from the start of that program."""
    begun = time.perf_counter()
    output("sbxctl", "eval", box.name, input=code)
    return time.perf_counter() - begun


def warm_cell():
    heading(f"A warm cell of {CELL}")
    count = UNCOUNTED + len(rounds(90))
    ours, theirs = [], []
    with sandbox("--image", "ipykernel") as box:
        box.output("cat >/tmp/driver.py", input=DRIVER.read_text())
        # The two take turns, so that a change in the machine's load meets them both.
        for _ in range(2):
            ours += [timed_eval(box, CELL) for _ in range(count)][UNCOUNTED:]
            printed = box.output("python3 /tmp/driver.py", input=json.dumps([CELL] * count))
            theirs += [answer["seconds"] for answer in json.loads(printed)][UNCOUNTED:]
    kernel = milliseconds("ipykernel and jupyter_client, inside the guest", theirs)
    target("eval, against ipykernel", milliseconds("sbxctl eval", ours) / kernel, "x", most=1)


def first_with_pandas():
    heading("The first use of pandas in a new sandbox of the image data")
    warm, cold = [], []
    for _ in rounds(3):
        with sandbox("--image", "data") as box:
            warm.append(timed_eval(box, USE_PANDAS))
        with sandbox("--image", "data") as box:
            cold.append(timed("sbxctl", "exec", box.name, "--", "python3", "-c", USE_PANDAS))
    ratio = milliseconds("exec python3 -c", cold) / milliseconds("eval", warm)
    target("exec, over eval", ratio, "x", least=10)


def cost_at_start():
    heading("run -- true, with IPython in the template and without")
    samples = {"python": [], "plain-python": []}
    for image in samples:
        timed("sbxctl", "run", "--image", image, "--", "true")
    for _ in rounds(60):
        for image, taken in samples.items():
            taken.append(timed("sbxctl", "run", "--image", image, "--", "true"))
    with_ipython, without = (milliseconds(image, taken) for image, taken in samples.items())
    target("python, against plain-python", with_ipython / without, "x", most=1)
