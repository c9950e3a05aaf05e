"""Helpers for tests of sandboxes that pause themselves."""

import fcntl
import json
from contextlib import contextmanager

from host import SNAPSHOTS, await_event, output, sbxctl_json, unit

SMALL = ("--memory", "128M", "--disk", "16M")
DROWSY = (*SMALL, "--idle", "1s", "--on-idle", "pause")


def await_sleep(name):
    """Waits until the sandbox's newest run has ended, and returns its status."""
    run = sbxctl_json("status", name)["invocation"]
    await_event(name, "released", f"SBX_INVOCATION={run}")
    # The unit is already running its last command, so the stop only waits for that.
    output("systemctl", "stop", unit(name))
    status = sbxctl_json("status", name)
    assert status["state"] == "paused", status
    return status


@contextmanager
def pauses_held():
    """Keeps every pause at its last step, with the guest stopped and not yet stored."""
    with open("/run/sbx/requests/admission.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def expire_on_paper(name):
    """Changes a sleeper's record, durably, to say that its time is up."""
    (record,) = SNAPSHOTS.glob(f"*/{name}.paused/snapshot.json")
    info = json.loads(record.read_text())
    info["sleep"]["until_usec"] = info["created_usec"]
    record.write_text(json.dumps(info))
    output("sync", record)
