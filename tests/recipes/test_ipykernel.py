"""Compares `eval` with a real Jupyter kernel, in the same guest."""

import json
from pathlib import Path

import pytest
from host import Box, output
from notebook_cells import CELLS, comparable

DRIVER = Path(__file__).with_name("kernel_driver.py")
DEADLINES = ("--ttl", "1h", "--idle", "1h", "--timeout", "20min")

pytestmark = pytest.mark.image("ipykernel")


@pytest.fixture(scope="module")
def answers():
    """For each cell, the answers of eval and of ipykernel."""
    box = Box(output("sbxctl", "create", "--image", "ipykernel", *DEADLINES).strip())
    ours = [box.eval(code) for code in CELLS.values()]
    box.output("cat >/tmp/driver.py", input=DRIVER.read_text())
    cells = json.dumps(list(CELLS.values()))
    theirs = json.loads(box.output("python3 /tmp/driver.py", input=cells))
    output("sbxctl", "stop", box.name)
    return dict(zip(CELLS, zip(ours, theirs, strict=True), strict=True))


@pytest.mark.parametrize("cell", CELLS)
def test_a_cell_gives_what_ipykernel_gives(answers, cell):
    ours, theirs = answers[cell]
    assert comparable(ours) == comparable(theirs)
