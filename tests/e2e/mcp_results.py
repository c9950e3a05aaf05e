"""Reads the results of the MCP tools."""

from mcp_client import text_of


def note_of(result):
    """Returns what the model is told beside the output. Both forms of a result must have it."""
    if "structuredContent" not in result:
        return text_of(result)
    note = result["structuredContent"].get("note", "")
    assert [block["text"] for block in result["content"][1:] if "text" in block] == [note] * bool(
        note
    )
    return note


def success(result):
    assert not result["isError"], result
    return result["structuredContent"]


def failure(result):
    assert result["isError"], result
    return note_of(result)


def shell(client, command, **more):
    """Returns the output of a command, which must succeed."""
    result = client.call("shell", command=command, **more)
    success(result)
    return text_of(result)
