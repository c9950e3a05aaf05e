"""The API's operations on files, and a sandbox that the tests of one module share."""

from base64 import b64encode

import pytest
from caller import Api
from host import SHARED


class Files:
    def __init__(self, sandbox):
        self.sandbox, self.api, self.output = sandbox, sandbox.api, sandbox.output

    def request(self, route, path, **members):
        """Returns the arguments and the query for Api.send()."""
        target = f"{self.sandbox.path}/{route}"
        if route in ("files", "archive", "files/stat", "files/list"):
            return ("GET", target), {"path": path} | members
        return ("POST", target, {"path": path} | members), {}

    def __call__(self, route, path, **members):
        arguments, query = self.request(route, path, **members)
        return self.api(*arguments, **query)

    def failure(self, route, path, **members):
        arguments, query = self.request(route, path, **members)
        return failure_of(self.api.send(*arguments, **query))

    def put(self, path, content, route="files", **query):
        return self.api.send("PUT", f"{self.sandbox.path}/{route}", content, path=path, **query)

    def write(self, files, **members):
        listed = [
            {"path": path, "content_base64": b64encode(content).decode(), **dict(*more)}
            for path, content, *more in files
        ]
        target = f"{self.sandbox.path}/files/write"
        return self.api.send("POST", target, {"files": listed} | members)


def failure_of(reply):
    assert reply.status >= 400, reply.body[:500]
    return *reply.refusal, reply.json["error"].get("errno")


@pytest.fixture(scope="module")
def held_sandbox(defaults):
    held = Api.with_key("--max-rate", "100000").sandbox(disk_mib=128)
    SHARED.append(held.name)
    yield held
    held.api("DELETE", held.path)
    SHARED.remove(held.name)


@pytest.fixture
def files(held_sandbox):
    """The module's sandbox, with an empty workspace."""
    held_sandbox.output("find /workspace -mindepth 1 -delete", user="root")
    return Files(held_sandbox)
