"""Uses sbx through the official Python client of MCP, old or new, and prints the agreed version.

The argument is a JSON object. It has `command`, or `url` and `key`, and perhaps `mode`.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager, suppress

import mcp
from mcp import types
from mcp.client import stdio, streamable_http

IS_OLD = not hasattr(mcp, "Client")
SLOW = "sh -c 'echo $$ >/tmp/gate; exec sleep 1000'"
AWKWARD = 'a "quote", a \\, a \u2028, é and \U0001f600\n'


def parameters(command):
    return mcp.StdioServerParameters(command=command[0], args=command[1:])


@asynccontextmanager
async def old_client(command=None, url=None, key=None):
    headers = {"Authorization": f"Bearer {key}"}
    transport = (
        stdio.stdio_client(parameters(command))
        if command
        else streamable_http.streamablehttp_client(url, headers, timeout=300)
    )
    async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
        yield session, (await session.initialize()).protocolVersion


@asynccontextmanager
async def new_client(command=None, url=None, key=None, mode="auto"):
    from mcp.client.oauth import BearerAuth

    server, auth = (parameters(command), None) if command else (url, BearerAuth(key))
    async with mcp.Client(server, auth=auth, mode=mode) as client:
        yield client, client.protocol_version


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.model_dump(by_alias=True)


async def text(client, tool, **arguments):
    result = await call(client, tool, **arguments)
    assert not result["isError"], result
    return result["content"][0]["text"]


async def use_the_tools(client):
    names = {tool.name for tool in (await client.list_tools()).tools}
    assert {"shell", "run_code", "read_file", "write_file"} <= names, names

    await text(client, "shell", command="answer=42; mkfifo /tmp/gate")
    assert await text(client, "shell", command="echo $answer") == "42\n"
    await text(client, "write_file", path="note", content=AWKWARD)
    assert await text(client, "shell", command="cat note") == AWKWARD
    assert (await call(client, "shell", command="(exit 3)"))["isError"]


async def cancel_a_slow_call(client):
    has_progressed = asyncio.Event()

    async def on_progress(progress, total, message):
        has_progressed.set()

    # The old client has no other way to learn a request's id, and does not cancel by itself.
    request_id = client._request_id if IS_OLD else None
    slow = asyncio.create_task(
        client.call_tool("shell", {"command": SLOW}, progress_callback=on_progress)
    )
    await has_progressed.wait()
    pid = int(await text(client, "shell", command="cat /tmp/gate"))
    assert not slow.done()

    if IS_OLD:
        params = types.CancelledNotificationParams(requestId=request_id)
        notice = types.CancelledNotification(method="notifications/cancelled", params=params)
        await client.send_notification(types.ClientNotification(notice))
    slow.cancel()
    with suppress(asyncio.CancelledError):
        await slow
    await text(client, "shell", command=f"tail --pid {pid} -s 0.05 -f /dev/null")


async def main(target):
    async with (old_client if IS_OLD else new_client)(**target) as (client, version):
        await use_the_tools(client)
        await cancel_a_slow_call(client)
    print(version)


asyncio.run(main(json.loads(sys.argv[1])))
