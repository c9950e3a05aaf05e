"""What the first compile in a new sandbox takes, beside the second."""

from pathlib import Path
from statistics import median

from hello import COMPILE, write_source
from measure import heading, milliseconds, sandbox, target, timed

ROUNDS = 3


def compile_twice(image):
    with sandbox("--image", image) as box:
        for text in ("first", "second"):
            write_source(box, image, text)
            yield timed(*box.command(COMPILE[image], "--cwd", text))


def compiling():
    for image, command in COMPILE.items():
        heading(f"{command}, in a new sandbox")
        if not Path("/var/lib/sbx/images", image).exists():
            print(f"  left out; give --image {image}")
            continue
        pairs = [tuple(compile_twice(image)) for _ in range(ROUNDS)]
        milliseconds("the first program", [first for first, _ in pairs])
        milliseconds("a second one", [second for _, second in pairs])
        ratio = median(first / second for first, second in pairs)
        target("the first, over the second", ratio, "x", most=2)
