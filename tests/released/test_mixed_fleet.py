"""A worker of the release shares a task store with this checkout's."""

import os
import socket
from contextlib import contextmanager

from caller import STORE_PASSWORD, ended, postgresql_store
from host import output, spawned
from sources import psql

# Under another host name, the worker counts as another host. Its notices come on descriptor 3.
AS_ANOTHER_HOST = """hostname released; exec 3<&0
    export LISTEN_PID=$$ LISTEN_FDS=1
    exec setpriv --reuid=sbx-api --regid=sbx-api --groups=sbx "$0" """


@contextmanager
def released_worker_alone():
    output("dpkg-deb", "--extract", "/release/sbx.deb", "/release/files")
    command = ("unshare", "--uts", "sh", "-c", AS_ANOTHER_HOST)
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    options = {"stdin": theirs, "env": os.environ | {"PGPASSWORD": STORE_PASSWORD}}
    program = "/release/files/usr/libexec/sbx/sbx-worker"
    with ours, theirs, spawned(*command, program, **options):
        yield


def test_a_released_worker_leaves_a_task_from_a_snapshot_to_the_others(old_api_snapshot):
    api = old_api_snapshot.api
    with postgresql_store():
        # This host's worker has made its offer, and then goes down.
        assert ended(api.wait(api.submit("true", image="absent")))[1] == "unschedulable"
        output("systemctl", "stop", "sbx-worker.socket", "sbx-worker.service")
        psql("UPDATE sbx_workers SET due = sbx_now() - 1", "tasks")

        clone = api.submit("echo new >made", snapshot=old_api_snapshot.id, priority=9)
        hopeless = api.submit("true", image="absent")
        plain = api.submit("true", priority=-9)
        with released_worker_alone():
            assert ended(api.wait(hopeless))[1] == "unschedulable"
            assert (ended(done := api.wait(plain)), done["host"]) == (
                ("exited", None, 0),
                "released",
            )
        passed_over = api("GET", f"/v1/tasks/{clone}")
        assert (passed_over["state"], passed_over["attempts"]) == ("queued", 0), passed_over
        assert passed_over["waiting"]["reason"] == "snapshot"

        output("systemctl", "start", "sbx-worker.socket", "sbx-worker.service")
        assert ended(api.wait(clone)) == ("exited", None, 0)
        assert api("GET", f"/v1/tasks/{clone}/files", path="made") == b"new\n"
