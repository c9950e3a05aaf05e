"""The job that builds a Dockerfile. A build that a fault stops must leave the earlier image."""

import itertools
import threading

from building import make_tiny_root
from host import output

from .front_ctl import CtlFront
from .job import require
from .stories import begun
from .story import Unanswered

BASE = "tiny"
IMAGE = "soaked"
# A build takes so long that some fault nearly always hits it. The later attempts are spared.
EXPOSED_ATTEMPTS = 2
_turn = threading.Lock()


class Image:
    """What the image may hold: the last acknowledged word, and those of unanswered builds since."""

    def __init__(self):
        self.words = set()
        self.is_acknowledged = False


_image = Image()


def import_base(folder):
    """buildah is slow on a larger image."""
    output("sbxctl", "image", "import", make_tiny_root(folder / BASE), BASE)


def check_image(story):
    def read():
        return story.front.output("run", "--image", IMAGE, "--", "cat", "/word")

    word = story.ask("run a built image", None, read, starts=True).strip()
    require(word in _image.words, f"the image holds none of {_image.words}", word)


def build_once(story):
    job, ledger, attempts = story.job, story.ledger, itertools.count()
    (job.folder / "Dockerfile").write_text(f"FROM {BASE}\nRUN echo {job.word} >/word\n")

    def attempt():
        number = next(attempts)
        if number > 0 and _image.is_acknowledged:
            check_image(story)
        ledger.spares_builders = number >= EXPOSED_ATTEMPTS
        options = ("--quiet", "--memory=512M", "--disk=1G", "--context", job.folder)
        try:
            story.front.call("image", "build", *options, IMAGE, spared=ledger.spares_builders)
        except Unanswered:
            _image.words.add(job.word)
            raise

    story.ask("build", None, attempt, starts=True)
    ledger.spares_builders = False
    _image.words, _image.is_acknowledged = {job.word}, True


def build(job):
    with _turn, begun(job, CtlFront) as story:
        build_once(story)
        check_image(story)


def remove_image():
    if _image.is_acknowledged:
        output("sbxctl", "image", "remove", IMAGE)
        output("sbxctl", "image", "remove-cache")
