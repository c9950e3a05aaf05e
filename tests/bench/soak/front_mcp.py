"""A story's requests as an agent's tool calls, through sbxctl mcp or the API's /mcp.

The server starts a new sandbox by itself once one has died. It must say so.
"""

import json
import subprocess

import mcp_client

from .front import Front, connected_to
from .front_api import ApiFront
from .job import require
from .story import Box, Lost, Refused, Unanswered

# These are in the notes for the model, which has no other way to learn them.
LOSS = "Your next call starts a new sandbox"
NEW_SANDBOX = "A new sandbox was started"


class McpFront(Front):
    has_root = restores = False

    def __init__(self, job):
        super().__init__(job)
        self.box = None
        self.checkpoints = 0

    def call(self, tool, **arguments):
        result = self.exchange(tool, arguments)
        note = result["content"][-1]["text"]
        if self.box and (LOSS in note or NEW_SANDBOX in note):
            require(self.job.ledger.name_was_killed(self.box.name), "it was not killed", result)
            raise Lost("vanished (vm_died)")
        if "disk was full" in note:
            raise Refused("disk_full", result)
        if result.get("isError"):
            raise Refused(None, result)
        return result

    def create(self, _shape):
        self.call("shell", command="true")
        self.box = Box(self.sandbox_name())
        return self.box

    def run(self, _box, script, _as_root):
        marked = mcp_client.text_of(self.call("shell", command=f"({script}) && echo end"))
        require(marked.strip().endswith("end"), "the output is cut short", marked)
        return marked.strip().removesuffix("end")

    def upload(self, _box, path, data):
        self.call("write_file", path=path, content=data.decode())

    def snapshot(self, _box):
        self.checkpoints += 1
        name = f"c{self.checkpoints % 12}"
        self.call("checkpoint", name=name)
        return name

    def remove_snapshot(self, name):
        """No tool removes a checkpoint. They go with the sandbox."""

    def rollback(self, _box, snapshot):
        self.call("restore", name=snapshot)


class McpOverPipes(McpFront):
    name = "MCP over pipes"

    def __init__(self, job):
        super().__init__(job)
        self.server = None

    def exchange(self, tool, arguments):
        if not self.server:
            self.server = mcp_client.Stdio("--name", self.job.name, stderr=subprocess.DEVNULL)
        with self.job.killable(self.server.process) as was_chosen:
            try:
                result = self.server.call(tool, **arguments)
            except (BrokenPipeError, json.JSONDecodeError):
                result = None
        if was_chosen():
            self.disconnect()
        if result is None:
            require(not self.server, "sbxctl mcp has ended by itself", tool)
            raise Unanswered()
        return result

    def disconnect(self):
        if self.server:
            self.server.process.communicate()
        self.server = None

    def sandbox_name(self):
        return self.job.name

    def stop(self, box):
        self.disconnect()
        self.job.discard(box.name)

    def close(self, _in_doubt):
        self.disconnect()
        self.job.discard(self.job.name)
        for each in self.job.ask_host("snapshot", "list")["list"]:
            if each["name"].startswith(f"{self.job.name}.mcp."):
                self.job.ask_host("snapshot", "remove", each["name"])


class McpOverHttp(McpFront):
    name = "MCP over HTTP"

    def __init__(self, job):
        super().__init__(job)
        self.api = ApiFront(job)
        self.client = mcp_client.Http(self.api.api, session=job.name, network="none")

    def exchange(self, tool, arguments):
        with connected_to("sbx-api"):
            reply, messages = self.client.post(mcp_client.tool_call(tool, arguments))
        if reply.status != 200 or (messages and "error" in messages[-1]):
            raise Refused(None, messages)
        if not messages or "result" not in messages[-1]:
            raise Unanswered("sbx-api", messages)
        return messages[-1]["result"]

    def sandbox_name(self):
        """The host name is the sandbox's name."""
        return self.run(None, "hostname", False).strip()

    def stop(self, _box):
        self.close(False)

    def close(self, _in_doubt):
        self.api.call("DELETE", "/mcp", **self.client.query)
