"""Runs an agent of smolagents on its E2B executor. A script stands in for the language model."""

import os

from e2b import Sandbox
from smolagents import ChatMessage, CodeAgent, LogLevel, Model, tool

STEPS = [
    "import pandas as pd\ntable = pd.DataFrame({'sold': sales})\nprint('rows:', len(table))\ntable",
    "table['missing']",
    "final_answer({'total': with_tax(int(table['sold'].sum()))})",
]


@tool
def with_tax(amount: int) -> int:
    """Adds the tax to an amount.

    Args:
        amount: The amount before tax.
    """
    return amount * 2


class ScriptedModel(Model):
    def __init__(self):
        super().__init__()
        self.steps = iter(STEPS)

    def generate(self, messages, **_):
        return ChatMessage(role="assistant", content=f"<code>\n{next(self.steps)}\n</code>")


with CodeAgent(
    tools=[with_tax],
    model=ScriptedModel(),
    executor_type="e2b",
    executor_kwargs={"template": os.environ["TEMPLATE"], "timeout": 3600},
    verbosity_level=LogLevel.ERROR,
) as agent:
    answer = agent.run("Add up the sales.", additional_args={"sales": [1, 2, 3]})
    _, first, second, _ = agent.memory.steps
    assert "rows: 3" in first.observations, first
    assert "{'sold': [1, 2, 3]}" in first.observations, first
    assert "KeyError" in str(second.error), second
    assert answer == {"total": 12}, answer
assert Sandbox.list().next_items() == []
