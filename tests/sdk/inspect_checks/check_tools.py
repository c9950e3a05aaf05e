"""The tools that Inspect installs in a sandbox, and its bridge for agents that run there."""

import inspect_ai
from inspect_ai.agent import sandbox_agent_bridge
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import solver
from inspect_ai.tool import bash_session, text_editor
from inspect_ai.util import sandbox
from lifecycle import leftovers

REQUEST = (
    '{"model": "inspect", "max_tokens": 99, "messages": [{"role": "user", "content": "ping"}]}'
)
# This is the guest's own loopback.
BRIDGE = "http://localhost:13131/v1/messages"


def reply(messages, *_):
    output = ModelOutput.from_content("mockllm", f"heard {messages[-1].text}")
    output.usage = ModelUsage()
    return output


@solver
def use_each_tool():
    async def solve(state, _):
        await text_editor()(command="create", path="/workspace/note", file_text="edited")
        assert (await sandbox().exec(["stat", "-c", "%U %s", "note"])).stdout == "user 6\n"

        session = bash_session()
        seen = await session(action="type_submit", input="echo $(cat note)-by-$(whoami)")
        while "edited-by-user" not in seen:
            seen += await session(action="read")

        async with sandbox_agent_bridge():
            retries = ("--retry-connrefused", "--retry", "200", "--retry-delay", "1")
            answer = await sandbox().exec(["curl", "-sS", *retries, "--json", REQUEST, BRIDGE])
        assert "heard ping" in answer.stdout, answer
        return state

    return solve


def test_the_injected_tools_and_the_bridge(tmp_path):
    task = inspect_ai.Task([Sample("go")], solver=use_each_tool(), sandbox=("sbx", "dev"))
    model = get_model("mockllm/model", custom_outputs=reply)
    (log,) = inspect_ai.eval(task, model=model, log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error.traceback
    assert leftovers() == []
