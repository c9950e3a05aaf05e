"""The lab builds only the guest images that are asked for, and only if their recipes change."""

import sys

from test_lab import CHECKOUT, lab

sys.path.insert(0, str(CHECKOUT / "tools"))
from labkit import images, lanes


def test_an_images_key_follows_its_base_and_copies_but_not_its_comments(tmp_path):
    (tmp_path / "my app").mkdir()
    (tmp_path / "top.conf.d").mkdir()
    recipe = tmp_path / "top.conf"
    recipe.write_text("[Image]\nBase=low\n")
    keys = {images.key_of(recipe)}
    for name, text, changes_key in (
        ("low.conf", '[Image]\nCopy = "my app" /opt\n', True),
        ("my app/main.py", "print()", True),
        ("top.conf.d/more.conf", "[Image]\nMemory=1G\n", True),
        ("top.conf", "# A comment.\n\n[Image]\nBase=low\n", False),
        ("other.conf", "[Image]\nBase=top\n", False),
    ):
        (tmp_path / name).write_text(text)
        key = images.key_of(recipe)
        assert (key not in keys) == changes_key, name
        keys.add(key)


def test_only_files_with_the_marker_cost_a_search_for_images():
    lane = lanes.LabLane("lane", "tests/e2e")
    assert lane.may_have_needs(["-k", "sudo"])
    assert lane.may_have_needs(["tests/e2e/test_dev_image.py::test_any"])
    assert not lane.may_have_needs(["tests/e2e/test_completion.py"])


def test_an_image_with_no_recipe_is_refused():
    result = lab("", "--image", "nonesuch")
    assert (result.returncode, "has nonesuch.conf" in result.stderr) == (125, True)
