"""Finds the examples in the man pages, in the docs that go with them, and in sbxctl's help."""

import re
import textwrap
from functools import cache
from pathlib import Path

from host import output

CHECKOUT = Path(__file__).resolve().parents[2]
MAN_PAGES = sorted(path.stem for path in CHECKOUT.glob("man/*.scd"))
DOCS = [
    *("docs/e2b.md", "docs/inspect.md", "CONTRIBUTING.md", "sdk/README.md"),
    *(f"sdk/{language}/README.md" for language in ("go", "python", "typescript")),
]
# The help texts of all verbs count as one page.
HELP = "--help"
PAGES = [*MAN_PAGES, *DOCS, HELP]

SCDOC_BLOCK = re.compile(r"^\t*```\n(.*?)^\t*```$", re.S | re.M)
MARKDOWN_BLOCK = re.compile(r"^```\w*\n((?s:.*?))^```$|(?<=\n\n)((?:    .*\n)+)", re.M)


def source_of(page):
    return (CHECKOUT / (page if page in DOCS else f"man/{page}.scd")).read_text()


@cache
def help_texts():
    """Returns each verb's help. That of sbxctl itself is under the empty name."""
    overview = output("sbxctl", "--help")
    verbs = re.findall(r"(?m)^  ([a-z-]+(?: [a-z-]+)?)  +[A-Z]", overview)
    texts = {verb: output("sbxctl", *verb.split(), "--help") for verb in verbs}
    # Without one of its own options, this verb shows the help of `image`.
    texts["image build"] = output("sbxctl", "image", "build", "--context", ".", "--help")
    return {"": overview, **texts}


def examples_of(page):
    """Returns the text of each example as the reader sees it, in the page's order."""
    if page == HELP:
        sections = re.findall(r"(?m)^Examples?:\n((?:  .*\n)+)", "".join(help_texts().values()))
        return textwrap.dedent("".join(sections)).splitlines(keepends=True)
    if page in DOCS:
        blocks = MARKDOWN_BLOCK.findall(source_of(page))
        return [fenced or textwrap.dedent(indented) for fenced, indented in blocks]
    blocks = SCDOC_BLOCK.findall(source_of(page))
    return [textwrap.dedent(block).replace("\\\\", "\\") for block in blocks]
