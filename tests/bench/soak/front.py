"""What all fronts of a story have in common. Each method of a front makes one user's request.

It returns the answer, or raises Refused or Unanswered. An answer that no fault could explain is a
Violation at once.
"""

import http.client
from contextlib import contextmanager

from . import web
from .job import require
from .story import Refused, Unanswered

IDLE_SECONDS = 2


class Front:
    # The services that carry its requests.
    services = ()
    # Whether a repeated request finds what the first has made.
    is_idempotent = False
    has_root = pauses_disks = restores = True

    def __init__(self, job):
        self.job = job
        self.labels = {"soak": job.name}

    def begin_request(self):
        """Attempts that follow a lost answer share this token."""
        self.token = self.job.random.randbytes(8).hex()

    def close(self, in_doubt):
        """Checks that the front lists nothing that the story has not removed."""

    def published_port(self, box, path):
        return web.get_from_tunnel(box.port, path)


@contextmanager
def connected_to(service):
    try:
        yield
    except (ConnectionError, http.client.HTTPException) as error:
        raise Unanswered(service, repr(error)) from None


def output_of(outcome, stdout, evidence):
    """Returns the output of a command that has succeeded."""
    if outcome["status"] != "exited" or outcome["reason"] == "disk_full":
        raise Refused(outcome["reason"] or outcome["status"], evidence)
    require(outcome["exit_code"] == 0, "a command failed", evidence)
    return stdout
