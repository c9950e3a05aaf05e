"""schemathesis sends the real server what the contract allows and forbids, and checks replies."""

import json
import re

import pytest
import sbx
from host import output
from installs import CHECKOUT, TOOLS, succeed

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
    "unsupported_method",
)
# The fixture's sandboxes, snapshot and volume use up these quotas, so no generated request starts
# a VM or makes a disk.
CEILINGS = ("--max-sandboxes=2", "--max-snapshots=1", "--max-timeout=1min", "--max-rate=100000")
CONFIGURATION = """
seed = 1
request-timeout = 120
continue-on-failure = true
headers = {{ Authorization = "Bearer {key}" }}
generation = {{ max-examples = 10, database = "none", no-shrink = true }}
phases.coverage.unexpected-methods = ["TRACE"]

[parameters]
"path.sandbox" = "{box}"
"path.alias" = "kept"
"path.execution" = "{execution}"
"path.snapshot" = "{snapshot}"
"path.task" = "{task}"
"path.volume" = "kept"

[[operations]]
include-operation-id = ["stopSandbox", "pauseSandbox", "resumeSandbox"]
parameters = {{ "path.sandbox" = "{spare}" }}

[[operations]]
include-operation-id = "deleteVolume"
parameters = {{ "path.volume" = "absent" }}

# A generated path seldom exists, and / would copy the whole guest.
[[operations]]
include-operation-id = "readArchive"
parameters = {{ "query.path" = "kept" }}
"""


@pytest.fixture
def configuration(new_key, tmp_path):
    key = new_key("--metrics", *CEILINGS)
    with sbx.Client(api_key=key) as client:
        task = client.create_task(["sh", "-c", "echo made >0"])
        task.wait().check()
        volume = client.create_volume("kept", size_mib=16)
        with client.get_or_create_sandbox("kept") as box, client.create_sandbox() as spare:
            box.write_file("kept/file", "text")
            execution = box.start(["echo", "done"])
            execution.wait().check()
            ids = {"box": box.id, "spare": spare.id, "execution": execution.id, "task": task.id}
            path = tmp_path / "schemathesis.toml"
            path.write_text(CONFIGURATION.format(key=key, snapshot=box.snapshot()["id"], **ids))
            # With the host drained, generated tasks stay in the queue until they are cancelled.
            output("sbxctl", "worker", "drain")
            yield path
            for queued in list(client.list_tasks(state="queued")):
                queued.cancel()
            output("sbxctl", "worker", "resume")
        volume.delete()


def test_the_server_keeps_the_contract(configuration, api):
    report = succeed(
        *(TOOLS / "python/bin/schemathesis", "--no-color", "--config-file", configuration),
        *("run", CHECKOUT / "sdk/openapi.yaml", "--url", api.tcp),
        *("--phases", "coverage,fuzzing", "--checks", ",".join(CHECKS)),
        cwd=configuration.parent,
        SCHEMATHESIS_HOOKS=str(CHECKOUT / "tests/sdk/schemathesis_hooks.py"),
    )
    print(report)
    served = json.loads(output("curl", "--silent", f"{api.tcp}/v1/openapi.json"))
    operations = sum(len(item.keys() - {"parameters"}) for item in served["paths"].values())
    assert int(re.search(r"Tested: (\d+)", report)[1]) == operations
