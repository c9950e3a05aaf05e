"""An agent's turn through MCP, beside the same operations through the Python SDK."""

import json
from pathlib import Path

from caller import Api
from host import output
from measure import heading, milliseconds, rounds, target

PYTHON = "/opt/clients/mcp-python/bin/python"


def turn():
    heading("Forty mixed calls through sbxctl mcp and the official client, and through the SDK")
    key = Api.with_key("--max-rate", "100000").key["secret"]
    script = Path(__file__).with_name("agent_turn.py")
    times = json.loads(output(PYTHON, "-B", script, key, len(rounds(15))))
    through_sdk = milliseconds("the Python SDK", times["sdk"])
    through_mcp = milliseconds("sbxctl mcp", times["mcp"])
    target("MCP, against the SDK", through_mcp / through_sdk, "x", most=1.25)
