"""A story's requests through the API, with an Idempotency-Key wherever it takes one."""

from caller import Api
from visitor import PORT as PREVIEW_PORT
from visitor import Visitor

from . import web
from .front import IDLE_SECONDS, Front, connected_to, output_of
from .job import await_condition, require
from .model import VOLUME
from .story import Box, Refused

WAIT_SECONDS = 60


def refusal_of(reply):
    """A sandbox that has ended or is paused is refused with its outcome, which has the reason."""
    error = reply.json["error"]
    outcome = error.get("outcome") or {}
    return Refused(outcome.get("reason") or error["code"], error)


class ApiFront(Front):
    name = "the API"
    services = ("sbx-port", "sbx-preview")
    is_idempotent = True

    def __init__(self, job):
        super().__init__(job)
        self.api = Api(job.random.choice(job.ledger.keys))
        self.previews = {}

    def call(self, method, route, body=None, *, once=False, gone=None, **query):
        """`gone` is the code that a removal gives if an earlier attempt has done it."""
        with connected_to("sbx-api"):
            reply = self.api.send(method, route, body, once=self.token if once else None, **query)
        if reply.status >= 400 and reply.refusal[1] != gone:
            raise refusal_of(reply)
        return reply.json if reply.headers["Content-Type"] == "application/json" else reply.body

    def post(self, route, body):
        return self.call("POST", route, body, once=True)

    @staticmethod
    def box_of(sandbox):
        return Box(sandbox["name"], f"/v1/sandboxes/{sandbox['id']}")

    def create(self, shape):
        order = {"metadata": self.labels}
        if shape.snapshot:
            order["snapshot"] = shape.snapshot
        if shape.sleeps:
            order |= {"idle_seconds": IDLE_SECONDS, "on_idle": "pause"}
        if shape.port:
            order["publish"] = [f"{shape.port}:{web.PORT}"]
        if shape.volume:
            mount = {"volume": shape.volume, "path": VOLUME, "read_only": shape.read_only}
            order["volumes"] = [mount]
        return self.box_of(self.post("/v1/sandboxes", order))

    def run(self, box, script, as_root):
        order = {"command": ["sh", "-c", script]} | ({"user": "root"} if as_root else {})
        route = f"{box.handle}/executions/" + self.post(f"{box.handle}/executions", order)["id"]
        while True:
            done = self.call("GET", route, wait_seconds=WAIT_SECONDS)
            if done["outcome"]["status"] != "running":
                return output_of(done["outcome"], done["output"]["stdout"], done)

    def upload(self, box, path, data):
        self.call("PUT", f"{box.handle}/files", data, path=path)

    def download(self, box, path):
        return self.call("GET", f"{box.handle}/files", path=path)

    def fork(self, box, count):
        clones = self.post(f"{box.handle}/fork", {"count": count})["data"]
        return [self.box_of(clone) for clone in clones]

    def snapshot(self, box):
        order = {"sandbox": box.handle.rpartition("/")[2], "metadata": self.labels}
        return self.post("/v1/snapshots", order)["id"]

    def remove_snapshot(self, name):
        self.call("DELETE", f"/v1/snapshots/{name}", gone="no_snapshot")

    def rollback(self, box, snapshot):
        self.post(f"{box.handle}/rollback", {"snapshot": snapshot})

    def pause(self, box, disks_only):
        self.call("POST", f"{box.handle}/pause", {"disks_only": disks_only})

    def resume(self, box):
        self.call("POST", f"{box.handle}/resume")

    def stop(self, box):
        self.call("DELETE", box.handle)

    def preview(self, box, path):
        if box not in self.previews:
            self.previews[box] = self.call("POST", f"{box.handle}/previews", {"port": web.PORT})
        with connected_to("sbx-preview"):
            reply, body = web.get(PREVIEW_PORT, path, Visitor(self.previews[box]).headers())
        if reply.status != 200:
            # These say that the sandbox could not be reached, and not why.
            reason = reply.headers["Sbx-Preview-Error"]
            raise Refused(None if reason in ("sandbox_ended", "no_reply") else reason, body)
        return body

    def way_to_port(self, box):
        return ("published port", self.published_port) if box.port else ("preview", self.preview)

    def submit(self, snapshot, script):
        order = {"command": ["sh", "-c", script]} | ({"snapshot": snapshot} if snapshot else {})
        return self.post("/v1/tasks", order)["id"]

    def await_task(self, task):
        route = f"/v1/tasks/{task}"
        await_condition(
            lambda: self.call("GET", route, wait_seconds=WAIT_SECONDS)["state"] == "finished", task
        )
        result = self.call("GET", f"{route}/files", path="result", gone="no_file")
        return self.call("GET", route), result

    def remove_task(self, task):
        self.call("DELETE", f"/v1/tasks/{task}", gone="no_task")

    def create_volume(self):
        order = {"name": f"v-{self.token}", "size_mib": 32, "metadata": self.labels}
        return self.post("/v1/volumes", order)["id"]

    def download_from_volume(self, name, path):
        return self.call("GET", f"/v1/volumes/{name}/files", path=path)

    def remove_volume(self, name):
        self.call("DELETE", f"/v1/volumes/{name}", gone="no_volume")

    def close(self, in_doubt):
        for kind in ("snapshots", "volumes"):
            listed = self.call("GET", f"/v1/{kind}", limit=100)["data"]
            left = [each for each in listed if each["metadata"] == self.labels]
            require(not left, f"nobody was told of the {kind}", left)
