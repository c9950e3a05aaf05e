"""A task for `inspect eval`. Each sample says that it runs, and then waits."""

import os

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox


@solver
def wait(seconds):
    async def solve(state, _):
        os.write(2, b"a sample runs\n")
        assert (await sandbox().exec(["sleep", str(seconds)])).success
        return state

    return solve


@task
def waiting(seconds=9999):
    return Task([Sample("first"), Sample("second")], solver=wait(seconds))
