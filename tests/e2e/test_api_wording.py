"""A caller of the API reads of members, and a user of sbxctl of options. Each knows the limits."""

import base64
import re

from caller import Api, make_tar
from host import MIB, output, sbxctl, sbxctl_json


def test_a_refused_setting_is_named_as_its_member(configure):
    api = Api.with_key()
    box = api.sandbox(secrets={"TOKEN": "value"})
    snapshot = api("POST", "/v1/snapshots", {"sandbox": box.id, "once": True})["id"]
    configure("[Host]\nMaxMemory=1G\nMaxTTL=5h\n")
    for order, refusal, member in (
        ({"memory_mib": 2048}, (403, "over_limit"), "memory_mib"),
        ({"ttl_seconds": 36000}, (403, "over_limit"), "ttl_seconds"),
        ({"snapshot": snapshot, "vcpus": 2}, (400, "bad_request"), "vcpus"),
        ({"snapshot": snapshot, "cold": True}, (400, "bad_request"), "snapshot"),
    ):
        reply = api.send("POST", "/v1/sandboxes", order)
        error = reply.json["error"]
        assert (reply.refusal, error.get("param")) == (refusal, member), error
        assert error["message"].startswith(f"{member}: ") and not error["retryable"]
        assert not re.search("--|sbxctl|Cold=", error["message"]), error

    reply = api.send("POST", "/v1/sandboxes", {"image": "absent"})
    error = reply.json["error"]
    assert (reply.refusal, error["param"]) == ((400, "bad_image"), "image")
    assert error["message"].endswith("an admin build its recipe with 'sbxctl image build absent'")

    assert "set copy_secrets" in api.send("POST", f"{box.path}/fork", {}).json["error"]["message"]
    late = box.wait(box.start("sleep infinity", timeout_seconds=0.1))
    assert "more with timeout_seconds" in late["outcome"]["message"]
    offline = box.wait(box.start("echo >/dev/tcp/192.0.2.1/80"))
    assert 'network set to "public"' in offline["hint"]

    # The control: the same reason, from the admin's file, stays the host's fault.
    configure("[Host]\nMaxMemory=much\n")
    assert api.refusal("POST", "/v1/sandboxes") == (500, "bad_config")


def test_a_task_is_advised_in_the_terms_of_whoever_reads_it():
    task = output("sbxctl", "task", "submit", "--timeout", "100ms", "sleep", "infinity").strip()
    assert "more with --timeout" in sbxctl("task", "wait", task).stderr
    assert "more with --timeout" in output("sbxctl", "task", "status", task)
    as_the_api_has_it = sbxctl_json("task", "status", task)
    assert "more with timeout_seconds" in as_the_api_has_it["outcome"]["message"]
    # A worker stops a sandbox only after it has recorded the result.
    output("systemctl", "stop", "sbx@task_*")


def test_limits_are_named_as_the_user_knows_them(configure, folder):
    (folder / "large").write_bytes(b"x" * 65 * MIB)
    assert "64M (TaskMaxFiles=)" in sbxctl("task", "submit", "--workspace", folder, "true").stderr
    assert (
        "--max-memory: must be at least 128M"
        in sbxctl("key", "create", "--max-memory", "1M").stderr
    )
    assert "--max-attempts: must" in sbxctl("task", "submit", "--max-attempts", "0", "true").stderr

    configure("[Host]\nTaskMaxFiles=1M\nAPIMaxTransfer=64K\n")
    api = Api.with_key()
    half = base64.b64encode(make_tar(("a", b"x" * 600000))).decode()
    for order in (
        {"files": [{"path": "b", "content": "x" * 6 * MIB}]},
        {"files": [{"path": "b", "content": "x" * 600000}], "archive_base64": half},
    ):
        reply = api.send("POST", "/v1/tasks", order | {"command": ["true"]})
        assert reply.refusal == (413, "too_large")
        assert "limit of 1M (TaskMaxFiles=)" in reply.json["error"]["message"]
    upload = api.send("PUT", "/v1/sandboxes/sb_0/files", bytes(70000), path="large")
    assert "limit of 64K (APIMaxTransfer=)" in upload.json["error"]["message"]
