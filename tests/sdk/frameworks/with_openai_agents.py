"""Runs a SandboxAgent of openai-agents on E2B. A script stands in for the language model."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.run_config import SandboxRunConfig
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from e2b import AsyncSandbox

SECONDS = 300
TIMEOUTS = dict.fromkeys(
    ("keepalive_s", "cleanup_s", "fast_op_s", "file_upload_s", "snapshot_tar_s"), SECONDS
)
TURNS_MAX = 1000


def scripted(script):
    """Makes a model of a generator, which yields calls of tools and is sent their outputs."""

    def respond(call):
        last = call.input[-1]
        try:
            tool, arguments = script.send(last.get("output"))
        except StopIteration as end:
            return [assistant_message(end.value)]
        return [function_call(tool, arguments, call_id=f"call-{len(call.input)}")]

    return ScriptedModel([ModelStep.respond(respond)] * TURNS_MAX)


def session_of(output):
    return int(re.search(r"session ID (\d+)", output)[1])


def wait_for(wanted, output):
    """A tool returns after a while with what there is, so a model asks again."""
    while wanted not in output:
        output += yield "write_stdin", {"session_id": session_of(output)}
    return output


def use_commands_and_a_terminal():
    output = yield "exec_command", {"cmd": "tr a-z A-Z <input.txt | tee output.txt"}
    output = yield from wait_for("exited with code 0", output)
    assert "HELLO" in output, output

    ask = "echo ready-$((6 * 7)); read -r name; test -t 0 && echo got-$name"
    output = yield "exec_command", {"cmd": ask, "tty": True, "yield_time_ms": 250}
    output = yield from wait_for("ready-42", output)
    output = yield "write_stdin", {"session_id": session_of(output), "chars": "typed\n"}
    yield from wait_for("got-typed", output)
    return "done"


async def run_agent(session):
    model = scripted(use_commands_and_a_terminal())
    agent = SandboxAgent(name="worker", model=model, capabilities=[Shell()])
    config = RunConfig(sandbox=SandboxRunConfig(session=session), tracing_disabled=True)
    result = await Runner.run(agent, "Shout the input.", run_config=config, max_turns=TURNS_MAX)
    assert result.final_output == "done"


async def main(folder):
    """The second session finds the first one's work: after a pause, or in a new sandbox."""
    keeps_by = os.environ["KEEPS_BY"]
    options = E2BSandboxClientOptions(
        sandbox_type=os.environ["SANDBOX_TYPE"],
        template=os.environ["TEMPLATE"],
        timeout=3600,
        timeouts=TIMEOUTS,
        pause_on_exit=keeps_by == "pause",
        workspace_persistence="snapshot" if keeps_by == "snapshot" else "tar",
    )
    client = E2BSandboxClient()
    manifest = Manifest(entries={"input.txt": File(content=b"hello\n")})
    snapshot = LocalSnapshotSpec(base_path=folder)
    async with await client.create(manifest=manifest, snapshot=snapshot, options=options) as first:
        await run_agent(first)
        first_id = first.state.sandbox_id

    async with await client.resume(first.state) as second:
        assert (await second.read(Path("output.txt"))).read() == b"HELLO\n"
        assert (second.state.sandbox_id == first_id) == (keeps_by == "pause")
    await AsyncSandbox.kill(second.state.sandbox_id)
    assert await AsyncSandbox.list().next_items() == []


with tempfile.TemporaryDirectory() as temporary:
    asyncio.run(main(Path(temporary)))
