"""A small evaluation for Inspect, in which a model answers questions about a file with a shell.

python3 task.py                               # with a mock model, which needs no account
inspect eval task.py --model PROVIDER/MODEL   # with a real one
"""

from pathlib import Path

import inspect_ai
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

# Each question has its answer, and the command with which the mock model finds it. The second
# command destroys the file, which no other sample notices.
QUESTIONS = {
    "How many lines does numbers.txt have?": ("1000", "wc -l < numbers.txt"),
    "Which number is the last in numbers.txt?": ("1000", "tail -n 1 numbers.txt; rm numbers.txt"),
    "How many lines of numbers.txt have a 7?": ("271", "grep -c 7 numbers.txt"),
}


@task
def numbers() -> Task:
    return Task(
        dataset=[Sample(question, target=answer) for question, (answer, _) in QUESTIONS.items()],
        solver=[use_tools(bash(timeout=120)), generate()],
        scorer=match(numeric=True),
        sandbox=("sbx", str(Path(__file__).with_name("compose.yaml"))),
    )


def reply(messages: list[ChatMessage], *_: object) -> ModelOutput:
    """Runs the question's command, and then answers with whatever that printed."""
    last = messages[-1]
    if last.role == "tool":
        output = ModelOutput.from_content("mockllm", last.text)
    else:
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": QUESTIONS[last.text][1]})
    # Without this, the mock model would download a tokenizer to count the tokens.
    output.usage = ModelUsage()
    return output


if __name__ == "__main__":
    inspect_ai.eval(numbers(), model=get_model("mockllm/model", custom_outputs=reply))
