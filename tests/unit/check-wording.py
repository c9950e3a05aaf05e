#!/usr/bin/python3 -B
"""No message that can reach a caller of the API names an option or a verb of sbxctl.

This takes every string from the source of the programs behind the API, and passes it through
lib/service/wording.c. If it fails, reword the message or add its phrase to that file.
"""

import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# The API passes on nothing that these say.
NOT_BEHIND_THE_API = ("helpers/ctl/", "helpers/doctor/", "helpers/image/", "lib/service/wording.c")
# Strings that are no messages, or that only an admin sees.
NEVER_PASSED_ON = (
    "is run by ",  # A program was started by hand.
    "--version failed",  # This is an option of the VMM.
    "--require=",  # This is an option of Node.js.
    "--mount=",  # This is an option of a Dockerfile's RUN.
    "sbxctl broker rotate-key",  # The broker writes these to the journal.
)
COMMAND_LINE = re.compile(r"--[\w=-]*$|--[\w-]+ (?!.*: )")
# A caller is told the command that builds a missing image, in order to pass it on to an admin.
NAMES_SBXCTL = re.compile(r"(?<!with ')sbxctl|(?<![\w-])--[a-z]")
STRING = r'"(?:[^"\\\n]|\\.)*"'
JOURNAL_RECORD = re.compile(r"\bjournal_log\(.*?\);$", re.S | re.M)
# Comments and characters are matched so that a quote in them starts no string.
TOKEN = re.compile(rf"/\*.*?\*/|'(?:[^'\\]|\\.)+'|({STRING}(?:[\s\\A-Z_0-9iux]*{STRING})*)", re.S)

EXAMPLES = {
    "--memory 8192M: above the ceiling": "memory_mib: above the ceiling",
    "--allow: 'a b' is no name": "allow: 'a b' is no name",
    "--workspace /var/tmp/x: too big; raise Disk= or --disk to at least 2G": (
        "the task's files: too big; raise disk_mib to at least 2G"
    ),
    "a sandbox with --allow a.test:80 (Allow=) reaches it.": (
        "a sandbox with a.test:80 in allow reaches it."
    ),
    "no image; run 'sbxctl image build dev'": (
        "no image; have an admin build it with 'sbxctl image build dev'"
    ),
    # A caller's own words stay as they are.
    "cannot run --memory or sbxctl: not found": "cannot run --memory or sbxctl: not found",
    "--memory-hog: not found": "--memory-hog: not found",
    "": "",
}
ROUND_TRIPS = (
    "Make it faster, or allow more with --timeout.",
    "for it; --allow 192.0.2.1 opens that address. Also: which --allow does not open",
    "--allow: 'a b' is no name",
)


def messages():
    for folder in ("lib", "helpers", "guest-rootfs/agent"):
        for path in sorted((CHECKOUT / folder).rglob("*.[ch]")):
            name = str(path.relative_to(CHECKOUT))
            if name.startswith(NOT_BEHIND_THE_API):
                continue
            source = JOURNAL_RECORD.sub("", path.read_text())
            for joined in filter(None, TOKEN.findall(source)):
                text = "".join(piece[1:-1] for piece in re.findall(STRING, joined))
                text = re.sub(r"%[\d$.*]*[sdu]", "WORD", text)
                if COMMAND_LINE.match(text) or any(part in text for part in NEVER_PASSED_ON):
                    continue
                if NAMES_SBXCTL.search(text):
                    yield name, text


def reword(texts):
    lines = "".join(f"{text}\n" for text in texts)
    printed = subprocess.run(sys.argv[1], input=lines, text=True, capture_output=True, check=True)
    return [line.split("\t") for line in printed.stdout.splitlines()]


def main():
    assert [for_api for for_api, _ in reword(EXAMPLES)] == list(EXAMPLES.values())
    assert tuple(back for _, back in reword(ROUND_TRIPS)) == ROUND_TRIPS

    found = list(messages())
    # The control: the search does find the messages that need rewording.
    assert any("allow more with --timeout" in text for _, text in found)
    reworded = reword(text for _, text in found)
    left = [
        f"{name}: {for_api}"
        for (name, _), (for_api, _) in zip(found, reworded, strict=True)
        if NAMES_SBXCTL.search(for_api)
    ]
    sys.exit("\n".join(left) or None)


main()
