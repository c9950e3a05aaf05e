"""The steps of a story. Each acts on one sandbox, and keeps that sandbox's model true."""

import itertools
from dataclasses import replace

from .job import await_condition, require
from .model import FOLDERS, LIST_FILES, VOLUME, Content
from .story import Lost, Refused, Shape
from .web import START_SERVER

FILE_BYTES_MAX = 300_000
FILES_MAX = 12
BOXES_MAX = 3
SNAPSHOTS_MAX = 3
# Without this, a file is read from the guest's memory, and never from its disk.
DROP_CACHE = "echo 1 >/proc/sys/vm/drop_caches"
SCRAP = (
    "yes | head -c 4M | tee /dev/shm/scrap-$$ >/workspace/scrap-$$; rm /*/scrap-$$ /*/*/scrap-$$"
)

_numbers = itertools.count()


def require_files(model, listing, where):
    differences = model.differences(listing)
    require(not differences, f"acknowledged writes are lost in {where}", differences)


def verify(story, box):
    if story.front.has_root and story.random.random() < 0.2:
        listing = story.run("exec", box, f"{DROP_CACHE} && {LIST_FILES}", as_root=True)
    else:
        listing = story.run("exec", box, LIST_FILES)
    require_files(box.model, listing, box.name)
    story.ledger.count("Checked", "files in sandboxes", len(box.model.files))


def choose_path(story, box, folders=FOLDERS):
    """Returns a path to write, which may have a file already."""
    free = sorted(set(box.model.within(*folders).files) - story.job.frozen_paths)
    if free and (len(free) >= FILES_MAX or story.random.random() < 0.4):
        return story.random.choice(free)
    return f"{story.random.choice(folders)}/f-{next(_numbers)}"


def new_content(story):
    return Content(story.random.randbytes(8).hex(), story.random.randrange(FILE_BYTES_MAX))


def acknowledge(story, box, path, content):
    # An attempt that got no answer may still take effect, so nothing else may be written there.
    if story.in_doubt:
        story.job.frozen_paths.add(path)
    if content:
        box.model.files[path] = content
    else:
        del box.model.files[path]


def write_script(path, content):
    draft = f"{path.rpartition('/')[0]}/draft-$$"
    if path.startswith(VOLUME):
        return f"{content.command()} >{draft} && sync {draft} && mv {draft} {path} && sync {VOLUME}"
    return f"{content.command()} >{draft} && mv {draft} {path}"


def write(story, box):
    path, content = choose_path(story, box), new_content(story)
    story.run("exec", box, write_script(path, content))
    acknowledge(story, box, path, content)


def upload(story, box):
    path, content = choose_path(story, box), new_content(story)
    story.ask("upload", box, lambda: story.front.upload(box, path, content.data()))
    acknowledge(story, box, path, content)


def download(story, box):
    if not box.model.files:
        return
    path = story.random.choice(sorted(box.model.files))
    data = story.ask("download", box, lambda: story.front.download(box, path))
    require(data == box.model.files[path].data(), "a download differs", (box.name, path))


def delete(story, box):
    """It also frees memory and disk blocks, which a save leaves out."""
    path = choose_path(story, box)
    story.run("exec", box, f"{SCRAP} 2>/dev/null; rm -f {path}")
    if path in box.model.files:
        acknowledge(story, box, path, None)


def make_room(story, count, keep):
    while len(story.boxes) + count > BOXES_MAX:
        story.stop(story.random.choice([box for box in story.boxes if box is not keep]))


def fork(story, box):
    """The parent is often stopped, so that its clones depend on saves that nobody else keeps."""
    count = story.random.choice((1, 1, 2))
    make_room(story, count, box)
    clones = story.ask("fork", box, lambda: story.front.fork(box, count), starts=True)
    for clone in clones:
        story.adopt(clone, box)
    require(len(clones) == count, f"not {count} clones", clones)
    if story.random.random() < 0.6:
        story.stop(box)


def snapshot(story, box):
    if len(story.snapshots) >= SNAPSHOTS_MAX:
        story.remove_snapshot(story.random.choice(story.snapshots))
    name = story.ask("snapshot", box, lambda: story.front.snapshot(box))
    story.snapshots.append((name, replace(box, model=box.model.copy())))


def some_snapshot(story, box):
    if not story.snapshots:
        snapshot(story, box)
    return story.random.choice(story.snapshots)


def restore(story, box):
    name, origin = some_snapshot(story, box)
    make_room(story, 1, box)
    story.create(Shape(snapshot=name), origin)


def rollback(story, box):
    name, origin = some_snapshot(story, box)
    story.ask("rollback", box, lambda: story.front.rollback(box, name))
    box.model, box.generation = origin.model.copy(), origin.generation + 1
    verify(story, box)


def pause(story, box):
    def is_in(state):
        return lambda: story.record(box).get("state") == state

    disks_only = story.front.pauses_disks and story.random.random() < 0.1
    what = "pause the disks" if disks_only else "pause"
    story.ask(what, box, lambda: story.front.pause(box, disks_only), achieved=is_in("paused"))
    require(is_in("paused")(), "not paused, though that was the answer", box.name)
    if disks_only:
        box.model = box.model.disks_only()
    story.ask("resume", box, lambda: story.front.resume(box), achieved=is_in("running"))
    verify(story, box)


def sleep(story, box):
    """Waits until it has paused itself. The next request must wake it."""
    await_condition(lambda: story.record(box).get("state") in ("paused", "ended"), "its sleep")
    by_port = box.port and box.model.serving and box.model.files
    (visit if by_port and story.random.random() < 0.5 else verify)(story, box)
    story.ledger.count("Checked", "wakes")


def visit(story, box):
    """Fetches a file from a server in the guest."""
    if not box.model.files:
        write(story, box)
    if not box.model.serving:
        story.run("exec", box, START_SERVER)
        box.model.serving = True
    path = story.random.choice(sorted(box.model.files))
    what, fetch = story.front.way_to_port(box)
    data = story.ask(what, box, lambda: fetch(box, path))
    require(data == box.model.files[path].data(), f"a {what} gave other bytes", (box.name, path))


def rollouts(story, box):
    """Repeated starts of one snapshot, which the pool comes to serve."""
    name, origin = some_snapshot(story, box)
    for _ in range(5):
        listing = story.ask(
            "run from a snapshot", None, lambda: story.front.run_once(name, LIST_FILES), starts=True
        )
        require_files(origin.model, listing, f"a clone of {name}")


def check_attempts(story, task):
    """Only a fault may cost a task an attempt."""
    ledger, since = story.ledger, story.job.began
    faulted = ledger.stranger_was_killed(since) or ledger.disk_was_full(since)
    faulted = faulted or ledger.service_was_killed("sbx-launch", since)
    require(task["attempts"] == 1 or faulted, "it was started again, with no fault", task)
    outcome = task["outcome"]
    if outcome["status"] != "exited":
        require(task["attempts"] == task["max_attempts"], "it was given up early", task)
        raise Lost("a task ran out of attempts")
    if outcome["reason"] == "disk_full":
        require(ledger.disk_was_full(since), "the disk was never full", task)
        raise Lost("exited (disk_full)")
    require(outcome["exit_code"] == 0, "it failed", task)
    if not task["results"]["complete"]:
        attempt = story.job.ask_host("status", f"{task['id']}.{task['attempts']}")
        require(ledger.run_was_killed(attempt["invocation"]), "its results did not arrive", task)
        raise Lost("a task exited, results reported missing")


def tasks(story, box):
    """Queues two tasks from a snapshot, or from the image."""
    name, origin = some_snapshot(story, box) if story.random.random() < 0.7 else (None, None)
    front, made = story.front, [new_content(story) for _ in range(2)]
    queued = []
    for content in made:
        script = f"{content.command()} >/workspace/result; {LIST_FILES}"
        queued.append(story.ask("task submit", None, lambda s=script: front.submit(name, s)))
    for task, content in zip(queued, made, strict=True):
        try:
            done, result = story.ask("task wait", None, lambda t=task: front.await_task(t))
            check_attempts(story, done)
            require(result == content.data(), "a task's result differs", done)
            if origin:
                require_files(origin.model, done["output"]["stdout"], task)
        except Lost as lost:
            story.ledger.count("Sandboxes lost", str(lost))
        finally:
            story.ask("task remove", None, lambda t=task: front.remove_task(t))


def expect_refusal(story, what, box, request, reason):
    def refused():
        try:
            request()
        except Refused as refusal:
            if refusal.reason == reason:
                return True
            raise
        return False

    require(story.ask(what, box, refused), f"{what} was not refused as", reason)
