"""The story of one volume, which passes from writers to readers and back."""

from functools import partial

from . import faults, steps
from .front_api import ApiFront
from .front_ctl import CtlFront
from .job import require
from .model import LIST_FILES, VOLUME, Model
from .stories import begun, take_step
from .story import Lost, Shape

ROUNDS = 2
WRITES = 4


class Volume:
    def __init__(self, story):
        self.story, self.front = story, story.front
        self.name = story.ask("volume create", None, self.front.create_volume)
        self.model = Model()
        # The write that was under way when its sandbox was lost. It may have been synced or not.
        self.unsure = None

    def mount(self, *, read_only):
        """Returns a new sandbox, which must find all that was synced."""
        story = self.story
        box = story.create(Shape(volume=self.name, read_only=read_only))
        listing = story.run("exec", box, LIST_FILES)
        if self.unsure:
            later = Model(self.model.files | self.unsure)
            self.model = self.model if later.differences(listing) else later
            self.unsure = None
        steps.require_files(self.model, listing, f"the volume {self.name}")
        story.ledger.count("Checked", "files in volumes", len(self.model.files))
        box.model = self.model.copy()
        return box

    def write(self, box):
        path, content = choose_write(self.story, box)
        self.unsure = {path: content}
        write_synced(self.story, box, path, content)
        self.model, self.unsure = box.model.within(VOLUME), None

    def change_a_clone(self, box):
        """What the clone writes must not reach the volume."""
        story = self.story
        (clone,) = story.ask("fork", box, lambda: self.front.fork(box, 1), starts=True)
        story.adopt(clone, box)

        def change(_story, clone):
            write_synced(story, clone, *choose_write(story, clone))
            steps.verify(story, clone)

        take_step(story, change, clone)

    def refuse_a_rollback(self, box):
        name, _ = steps.some_snapshot(self.story, box)
        rollback = partial(self.front.rollback, box, name)
        steps.expect_refusal(self.story, "rollback", box, rollback, "incompatible")

    def pause(self, box):
        steps.pause(self.story, box)

    def have_a_writer(self):
        story = self.story
        box = self.mount(read_only=False)
        for _ in range(WRITES):
            self.write(box)
        story.random.choice((self.change_a_clone, self.refuse_a_rollback, self.pause))(box)
        self.write(box)
        steps.verify(story, box)
        if not story.job.is_rehearsal and story.random.random() < 0.3:
            faults.kill_vmm_of(story.ledger, box.name)

    def have_readers(self):
        for box in [self.mount(read_only=True) for _ in range(2)]:
            steps.download(self.story, box)

    def copy_out(self):
        if self.unsure or not self.model.files:
            return
        story = self.story
        path, content = story.random.choice(sorted(self.model.files.items()))
        inside = path.removeprefix(f"{VOLUME}/")
        data = story.ask(
            "volume download",
            None,
            lambda: self.front.download_from_volume(self.name, inside),
            starts=True,
        )
        require(data == content.data(), "a download differs", (self.name, path))


def choose_write(story, box):
    return steps.choose_path(story, box, (VOLUME,)), steps.new_content(story)


def write_synced(story, box, path, content):
    story.run("synced write", box, steps.write_script(path, content))
    steps.acknowledge(story, box, path, content)


def volume(job):
    with begun(job, job.random.choice((CtlFront, ApiFront))) as story:
        disk = Volume(story)
        try:
            for phase in (disk.have_a_writer, disk.have_readers, disk.copy_out) * ROUNDS:
                try:
                    phase()
                except Lost as lost:
                    job.ledger.count("Sandboxes lost", str(lost))
                finally:
                    story.clear()
        finally:
            story.ask("volume remove", None, lambda: story.front.remove_volume(disk.name))
