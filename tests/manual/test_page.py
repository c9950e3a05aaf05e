"""The control for the other tests here: a broken or forgotten example does fail its page."""

import pytest
from page import OUTCOMES, Page


@pytest.mark.parametrize(
    "example, root, complaint",
    [
        ("sbxctl status absent\necho done\n", False, "exit code 125"),
        ("sbxctl status absent\necho done\n", True, "absent"),
        ("echo something else # done\n", False, "'done' is not in"),
    ],
)
def test_a_broken_example_is_reported(reader, put, example, root, complaint):
    page = Page("sbx.7", reader, put)
    page.unused = [example]
    page.run("done", prints="done", root=root)
    OUTCOMES.pop()
    with pytest.raises(AssertionError, match=complaint):
        page.finish()


def test_an_example_that_no_test_uses_is_reported(reader, put):
    with pytest.raises(AssertionError, match="no test runs these examples"):
        Page("sbx.7", reader, put).finish()
