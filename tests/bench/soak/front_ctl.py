"""A story's requests through sbxctl, which may be killed at any moment."""

import json
import subprocess

from host import read_until, spawned

from . import web
from .front import IDLE_SECONDS, Front, output_of
from .job import require
from .model import VOLUME
from .story import Box, Refused, Unanswered
from .truth import exit_code_for


class CtlFront(Front):
    name = "sbxctl"
    services = ("sbx-port",)

    def __init__(self, job):
        super().__init__(job)
        self.label = f"--label=soak={job.name}"
        self.local = job.folder / "file"

    def answer(self, *arguments, spared=False):
        answer = self.job.call_sbxctl(*arguments, spared=spared)
        if not answer:
            raise Unanswered()
        return answer

    def call(self, *arguments, gone=None, spared=False):
        """`gone` is the reason that a removal gives if an earlier attempt has done it."""
        answer = self.answer(*arguments, spared=spared)
        if answer["rc"] != 0 and (not gone or answer.get("reason") != gone):
            require(answer["rc"] == 125 and "reason" in answer, "a strange failure", answer)
            raise Refused(answer["reason"], answer)
        return answer

    def output(self, *arguments):
        answer = self.answer(*arguments)
        require(answer["rc"] == exit_code_for(answer), "wrong exit code", answer)
        return output_of(answer, answer["stdout"], answer)

    def new_name(self):
        return f"{self.job.name}.{self.job.random.randbytes(4).hex()}"

    def create(self, shape):
        options = [self.label]
        if shape.snapshot:
            options.append(f"--from={shape.snapshot}")
        if shape.sleeps:
            options += [f"--idle={IDLE_SECONDS}s", "--on-idle=pause"]
        if shape.volume:
            options.append(f"--volume={shape.volume}:{VOLUME}{':ro' * shape.read_only}")
        if not shape.port and (not shape.volume or shape.read_only):
            return Box(self.call("create", *options)["name"])
        # A sandbox that nobody was told of would keep the port or the volume.
        name = self.new_name()
        if shape.port:
            options.append(f"--publish={shape.port}:{web.PORT}")
        try:
            return Box(self.call("create", *options, name)["name"])
        except (Unanswered, Refused):
            self.job.discard(name, shape.port)
            raise

    def run(self, box, script, as_root):
        return self.output("exec", *["--user=root"] * as_root, box.name, "--", "sh", "-c", script)

    def run_once(self, snapshot, script):
        return self.output("run", "--from", snapshot, "--", "sh", "-c", script)

    def upload(self, box, path, data):
        self.local.write_bytes(data)
        self.call("cp", self.local, f"{box.name}:{path}")

    def download(self, box, path):
        self.local.unlink(missing_ok=True)
        self.call("cp", f"{box.name}:{path}", self.local)
        return self.local.read_bytes()

    def fork(self, box, count):
        return [Box(each["name"]) for each in self.call("fork", "--count", count, box.name)["list"]]

    def snapshot(self, box):
        return self.call("snapshot", "create", box.name, self.new_name())["name"]

    def remove_snapshot(self, name):
        self.call("snapshot", "remove", name, gone="no_snapshot")

    def rollback(self, box, snapshot):
        self.call("rollback", box.name, snapshot)

    def pause(self, box, disks_only):
        self.call("pause", *["--disks-only"] * disks_only, box.name)

    def resume(self, box):
        self.call("resume", box.name)

    def stop(self, box):
        self.call("stop", box.name)

    def forwarded_port(self, box, path):
        command = ("sbxctl", "forward", "--json", box.name, f"0:{web.PORT}")
        with spawned(*command, stderr=subprocess.DEVNULL) as process:
            answer = json.loads(read_until(process.stdout, b"\n"))
            if "host_port" not in answer:
                raise Refused(answer["reason"], answer)
            return web.get_from_tunnel(answer["host_port"], path)

    def way_to_port(self, box):
        if box.port:
            return "published port", self.published_port
        return "forwarded port", self.forwarded_port

    def submit(self, snapshot, script):
        # A killed client would leave a task that nobody knows of.
        options = [f"--from={snapshot}"] * bool(snapshot)
        return self.call("task", "submit", *options, "--", "sh", "-c", script, spared=True)["id"]

    def await_task(self, task):
        results = self.job.folder / task
        waited = self.answer("task", "wait", "--results", results, task)
        done = self.call("task", "status", task, spared=True)
        if done["state"] != "finished":
            raise Refused(waited.get("reason"), waited)
        result = results / "result"
        return done | {
            "output": waited.get("output", waited)
        }, result.exists() and result.read_bytes()

    def remove_task(self, task):
        self.call("task", "remove", task, gone="no_task")

    def create_volume(self):
        return self.call("volume", "create", "--size=32M", self.new_name())["name"]

    def download_from_volume(self, name, path):
        self.local.unlink(missing_ok=True)
        self.call("volume", "cp", f"{name}:{path}", self.local)
        return self.local.read_bytes()

    def remove_volume(self, name):
        self.call("volume", "remove", name, gone="no_volume")

    def close(self, in_doubt):
        for kind in ("snapshot", "volume"):
            for each in self.call(kind, "list", spared=True)["list"]:
                if each["name"].startswith(f"{self.job.name}."):
                    self.call(kind, "remove", each["name"], gone=f"no_{kind}", spared=True)
                    require(in_doubt, f"nobody was told of the {kind}", each)
