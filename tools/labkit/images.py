"""The guest images, built by sbx-image before the lab boots, because a lab has no network.

Each image is a cache entry of its own, and a lab links together the ones that it needs.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from . import cache
from .base import CHECKOUT, LabError, listed
from .rootfs import Root
from .scratch import Command, Scratch

USUAL = ("base", "python")
SHIPPED_RECIPES = CHECKOUT / "guest-rootfs/recipes"
TEST_RECIPES = CHECKOUT / "tests/images"
# The guest agent is not in an image, so most changes to the code leave the images as they are.
TOOL_SOURCES = ("helpers/image/**/*", "lib/state/image*.[ch]", "lib/vmm/arch*")
# The same limit as sbx-image's, which reports recipes that build on each other in a circle.
BASES_MAX = 8


def _find(name: str, *folders: Path) -> Path | None:
    return next((path for each in folders if (path := each / f"{name}.conf").is_file()), None)


def named(name: str) -> Path:
    """Returns the recipe of an image that is shipped, or that exists for the tests."""
    if recipe := _find(name, TEST_RECIPES, SHIPPED_RECIPES):
        return recipe
    raise LabError(f"--image: neither {TEST_RECIPES} nor {SHIPPED_RECIPES} has {name}.conf")


def _copied_files(recipe: Path, value: str) -> Iterator[str]:
    for word in shlex.split(value)[:1]:
        source = recipe.parent / word
        for path in (source, *sorted(source.rglob("*"))):
            if path.is_file():
                yield repr((str(path.relative_to(source)), path.stat().st_mode, path.read_bytes()))


def _contents(recipe: Path, depth: int = 0) -> Iterator[str]:
    """Yields what a recipe says, without comments, and so for its base and for what it copies."""
    for file in (recipe, *sorted(recipe.parent.glob(f"{recipe.name}.d/*.conf"))):
        for line in listed(file):
            yield line
            key, _, value = (part.strip() for part in line.partition("="))
            if key == "Copy":
                yield from _copied_files(file, value)
            if key == "Base" and depth < BASES_MAX:
                base = _find(value, recipe.parent, SHIPPED_RECIPES)
                yield from _contents(base, depth + 1) if base else ()


def key_of(recipe: Path) -> str:
    return cache.key_of(_contents(recipe))


def _build(scratch: Scratch, builder: Root, folder: Path, name: str, recipe: Path | None) -> None:
    """Builds in folder/images. The Debian release is the builder's, unless the recipe names one."""
    folders = {"/images": folder / "images"}
    command = ["/usr/libexec/sbx/sbx-image", "build", "--directory", "/images", name]
    if recipe:
        folders["/recipes"] = recipe.parent
        command += ["--recipe", f"/recipes/{recipe.name}"]
    (folder / "images").mkdir(exist_ok=True)
    scratch.step(
        f"building the {name} image for {builder.name} (once; a few minutes)",
        builder.command(scratch, command, folders, online=True),
    )


def build_usual(scratch: Scratch, builder: Root, folder: Path) -> None:
    """Builds the images that every lab has in folder/images, from the recipes of `builder`."""
    for name in USUAL:
        _build(scratch, builder, folder, name, None)


def _entry(scratch: Scratch, builder: Root, recipe: Path) -> Path:
    """Returns an image's cache entry. Its key has a part for the recipe and one for the tool."""
    kind = f"image-{recipe.stem}-{builder.name}"
    recipe_key = key_of(recipe)
    keeps_images = os.environ.get("SBX_LAB_KEEP_IMAGES") == "1"
    if keeps_images and (entry := cache.latest(scratch, kind, recipe_key)):
        return entry

    def make(folder: Path) -> None:
        _build(scratch, builder, folder, recipe.stem, recipe)

    sources = sorted(
        path for glob in TOOL_SOURCES for path in CHECKOUT.glob(glob) if path.is_file()
    )
    return cache.obtain(scratch, kind, f"{recipe_key}-{cache.key_of(sources)}", make)


def obtain(scratch: Scratch, root: Root, install: Path, recipes: Sequence[Path]) -> Path:
    """Returns a folder whose images/ is to become /var/lib/sbx/images.

    The folder's name is a hash of what it holds, as a cache entry's is.
    """
    builder = replace(root, layers=(install, *root.layers))
    by_name = {recipe.stem: recipe.resolve() for recipe in (*map(named, USUAL), *recipes)}
    entries = [_entry(scratch, builder, recipe) for recipe in by_name.values()]

    folder = scratch.folder("images") / cache.key_of(sorted(map(str, entries)))
    folder.mkdir()
    # Every entry has an empty lock file of the same name, and --force keeps the last of them.
    link: Command = ["cp", "--archive", "--link", "--force"]
    scratch.step("linking the images", [*link, *(entry / "images" for entry in entries), folder])
    return folder
