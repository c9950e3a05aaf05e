"""A story's requests through E2B's API and envd's protocol."""

import struct
import sys
from pathlib import Path

from .front import Front, connected_to
from .job import require
from .story import Box, Refused, Unanswered

sys.path.append(str(Path(__file__).resolve().parents[2] / "sdk"))

import e2b_front
from envd import Envd, as_user

LIFE = {"timeout": 3600}
# E2B's protocol has one answer for a sandbox that is gone, whatever the cause.
GONE = ("sandbox_ended", "no_sandbox")


class E2bFront(Front):
    name = "E2B"
    pauses_disks = False

    def __init__(self, job):
        super().__init__(job)
        self.key = job.random.choice(job.ledger.keys)
        self.prefix = f"{job.name}-".replace("_", "-")

    def call(self, method, path, body=None, *, done=None):
        """`done` is the status that says that an earlier attempt has done the work."""
        with connected_to("sbx-e2b"):
            reply = e2b_front.request(method, path, body, {"X-API-Key": self.key["secret"]})
        if reply.status >= 400 and reply.status != done:
            reason = reply.json["error_code"]
            raise Refused(None if reason in GONE else reason, reply.json)
        return reply.json

    def box_of(self, sandbox):
        """Root can name a sandbox by its id."""
        status = self.job.ask_host("status", "sb_" + sandbox["sandboxID"].removeprefix("i"))
        require("name" in status, f"the host does not know {sandbox}", status)
        return Box(status["name"], sandbox)

    @staticmethod
    def path_of(box, action=""):
        return f"/sandboxes/{box.handle['sandboxID']}{action}"

    def create(self, shape):
        order = {"templateID": shape.snapshot or "base", "metadata": self.labels}
        return self.box_of(self.call("POST", "/v2/sandboxes", order | LIFE))

    def run(self, box, script, as_root):
        with connected_to("sbx-e2b"):
            try:
                done = Envd(box.handle).start(script, as_user("root") if as_root else None).finish()
            except AssertionError as refusal:
                raise Refused(None, refusal) from None
            except struct.error as error:
                raise Unanswered("sbx-e2b", error) from None
        if not done.end:
            raise Refused(None, done.error)
        if "disk" in done.end.get("error", ""):
            raise Refused("disk_full", done.end)
        require(done.end["exitCode"] == 0, "a command failed", (done.end, done.stderr))
        return done.stdout.decode()

    def transfer(self, request):
        with connected_to("sbx-e2b"):
            reply = request()
        if reply.status != 200:
            raise Refused(None, reply.data)
        return reply.data

    def upload(self, box, path, data):
        self.transfer(lambda: Envd(box.handle).write(data, path=path))

    def download(self, box, path):
        return self.transfer(lambda: Envd(box.handle).read(path))

    def fork(self, box, count):
        results = self.call("POST", self.path_of(box, "/fork"), {"count": count} | LIFE)
        return [self.box_of(result["sandbox"]) for result in results]

    def snapshot(self, box):
        name = self.prefix + self.job.random.randbytes(4).hex()
        return self.call("POST", self.path_of(box, "/snapshots"), {"name": name})["snapshotID"]

    def remove_snapshot(self, name):
        self.call("DELETE", f"/templates/{name}", done=404)

    def pause(self, box, _disks_only):
        self.call("POST", self.path_of(box, "/pause"))

    def resume(self, box):
        self.call("POST", self.path_of(box, "/connect"), LIFE)

    def stop(self, box):
        self.call("DELETE", self.path_of(box), done=404)

    def close(self, in_doubt):
        for each in self.call("GET", "/snapshots"):
            if self.prefix in each["snapshotID"]:
                self.remove_snapshot(each["snapshotID"])
                require(in_doubt, "nobody was told of the snapshot", each)
