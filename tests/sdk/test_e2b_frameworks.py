"""Frameworks for agents, unchanged, on E2B's protocol. The programs are in frameworks/."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def program(name):
    """smolagents reads the source of a tool, so a program must run from its file."""
    path = Path(__file__).with_name("frameworks") / name
    return f"import runpy; runpy.run_path({str(path)!r})"


@pytest.fixture
def account(new_e2b_account, request):
    """Each program checks that it leaves no sandbox, so it needs a tenant of its own."""
    return new_e2b_account("--tenant", f"framework-{abs(hash(request.node.name))}")


@pytest.mark.client("smolagents")
def test_smolagents_runs_its_code_in_the_interpreter(account):
    account.python(program("with_smolagents.py"), client="smolagents", TEMPLATE="python")


@pytest.mark.client("openai-agents")
@pytest.mark.image("dev")
@pytest.mark.parametrize(
    ("keeps_by", "sandbox_type", "template"),
    [
        ("tar", "e2b", "base"),
        ("pause", "e2b", "base"),
        ("snapshot", "e2b_code_interpreter", "python"),
    ],
)
def test_openai_agents_works_in_a_sandbox_and_comes_back_to_it(
    account, keeps_by, sandbox_type, template
):
    account.python(
        program("with_openai_agents.py"),
        client="openai-agents",
        KEEPS_BY=keeps_by,
        SANDBOX_TYPE=sandbox_type,
        TEMPLATE=template,
    )
