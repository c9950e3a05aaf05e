"""The kinds of job that are stories: random steps through one front, against a model."""

import itertools
from contextlib import contextmanager

from . import steps
from .front_api import ApiFront
from .front_ctl import CtlFront
from .front_e2b import E2bFront
from .front_mcp import McpOverHttp, McpOverPipes
from .story import Lost, Shape, Story

STEPS = 24
# Each table says how often a step is chosen.
FILES = {steps.write: 8, steps.upload: 5, steps.verify: 6, steps.delete: 1}
SAVES = {steps.download: 4, steps.fork: 4, steps.snapshot: 1, steps.restore: 1, steps.pause: 1}
NATIVE = FILES | SAVES | {steps.rollback: 1, steps.visit: 3, steps.tasks: 1}
SLEEPER = FILES | {steps.download: 3, steps.visit: 5, steps.sleep: 4, steps.snapshot: 1}
CHECKPOINTS = FILES | {steps.snapshot: 2, steps.rollback: 2}

# They are below the ports that the kernel gives to outgoing connections.
_ports = itertools.cycle(range(20000, 30000))


@contextmanager
def begun(job, make_front):
    story = Story(job, make_front)
    try:
        yield story
    finally:
        story.finish()


def take_step(story, step, box):
    try:
        step(story, box)
    except Lost as lost:
        story.ledger.count("Sandboxes lost", str(lost))
        if box in story.boxes:
            story.stop(box)


def first_box(story, publishes):
    """A user who has lost every sandbox goes on from a snapshot, which no kill may harm."""
    port = next(_ports) if publishes else None
    if story.snapshots and story.front.restores:
        name, origin = story.random.choice(story.snapshots)
        return story.create(Shape(snapshot=name, port=port), origin)
    return story.create(Shape(sleeps=story.sleeps, port=port))


def tell(job, make_front, weights, *, sleeps=False, publishes=False):
    with begun(job, make_front) as story:
        story.sleeps = sleeps
        chosen = job.random.choices(list(weights), list(weights.values()), k=STEPS)
        for step in weights if job.is_rehearsal else chosen:
            if not story.boxes:
                first_box(story, publishes)
            take_step(story, step, job.random.choice(story.boxes))
            if not story.boxes and not story.front.restores:
                return
        for box in list(story.boxes):
            take_step(story, steps.verify, box)


def with_sbxctl(job):
    tell(job, CtlFront, NATIVE | {steps.rollouts: 1}, publishes=job.random.random() < 0.5)


def with_the_api(job):
    tell(job, ApiFront, NATIVE, publishes=job.random.random() < 0.3)


def with_e2b(job):
    tell(job, E2bFront, FILES | SAVES)


def with_mcp(job):
    tell(job, job.random.choice((McpOverPipes, McpOverHttp)), CHECKPOINTS)


def sleeper(job):
    tell(job, job.random.choice((CtlFront, ApiFront)), SLEEPER, sleeps=True, publishes=True)


def lineage(job):
    """Forks of forks, each of which changes something and outlives its parent."""
    weights = {steps.write: 3, steps.fork: 4, steps.verify: 1}
    tell(job, job.random.choice((CtlFront, ApiFront)), weights)
