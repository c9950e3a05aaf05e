"""Times an agent's turn through `sbxctl mcp` and through the Python SDK, and prints JSON.

It runs in the official MCP client's environment. The arguments are an API key and a count of turns.
"""

import asyncio
import json
import sys
import time
from pathlib import Path

import mcp

sys.path.append(str(Path(__file__).resolve().parents[2] / "sdk/python"))

import sbx

MODULE = "".join(f"def step_{n}():\n    return {n}\n\n\n" for n in range(40)) + "LIMIT = 1\n"


def steps(path):
    """Ten calls, each with a text that its output must have."""
    return [
        ("write_file", {"path": path, "content": MODULE}, ""),
        ("shell", {"command": "ls"}, path),
        ("read_file", {"path": path}, "LIMIT = 1"),
        ("search_files", {"pattern": "def step_7", "glob": path}, "step_7"),
        ("edit_file", {"path": path, "old_text": "LIMIT = 1", "new_text": "LIMIT = 2"}, ""),
        ("shell", {"command": f"tail -n 1 {path}"}, "LIMIT = 2"),
        ("read_file", {"path": path}, "LIMIT = 2"),
        ("run_code", {"code": "print(sum(range(10)))"}, "45"),
        ("shell", {"command": "export STAGE=test; pwd"}, "/workspace"),
        ("shell", {"command": "echo $STAGE"}, "test"),
    ]


TURN = [step for n in range(4) for step in steps(f"module_{n}.py")]


def through_sdk(box):
    shell = box.shell()
    operations = {
        "shell": lambda command: shell.run(command).check().stdout,
        "run_code": lambda code: box.eval(code).check().stdout,
        "read_file": box.read_file,
        "write_file": lambda path, content: box.write_file(path, content),
        "edit_file": box.edit,
        "search_files": box.search,
    }

    async def call(tool, arguments):
        return str(operations[tool](**arguments))

    return call


def through_mcp(client):
    async def call(tool, arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return result.content[0].text

    return call


async def turn(call):
    begun = time.perf_counter()
    for tool, arguments, expected in TURN:
        assert expected in await call(tool, arguments), (tool, arguments)
    return time.perf_counter() - begun


async def main(key, count):
    server = mcp.StdioServerParameters(command="sbxctl", args=["mcp", "--image", "python"])
    with sbx.Client(api_key=key) as api, api.create_sandbox(image="python") as box:
        async with mcp.Client(server) as client:
            ways = {"sdk": through_sdk(box), "mcp": through_mcp(client)}
            times = {way: [] for way in ways}
            # The first turn starts the shell and the interpreter, and for MCP the sandbox.
            for call in ways.values():
                await turn(call)
            for _ in range(int(count)):
                for way, call in ways.items():
                    times[way].append(await turn(call))
    print(json.dumps(times))


asyncio.run(main(*sys.argv[1:]))
