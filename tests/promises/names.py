"""Finds out which verbs, options, keys and other names the installed sbx and the SDKs have.

Each kind of name has two functions. One lists the names that are offered, and the other asks the
product itself whether it knows a name. released/KIND.txt holds the names of every release so far.
The script `record` adds those of a new release.
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from caller import Api
from host import output, run

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
LIBEXEC = Path("/usr/libexec/sbx")
UNKNOWN_OPTION = "--not-an-option"
# Operands that no image can be called, so that these verbs check their options and then fail.
IMAGE_OPERANDS = {"build": ["?"], "import": ["?", "?"], "list": [], "remove": ["?"]}
# The files that have keys, each with a path that sbx reads and the section of its keys.
CONFIGURATIONS = {
    "sbx.conf[Host]": ("/etc/sbx/sbx.conf.d/promise.conf", "Host"),
    "sbx.conf[Sandbox]": ("/etc/sbx/sbx.conf.d/promise.conf", "Sandbox"),
    "job": ("/etc/sbx/jobs/promise.conf", "Sandbox"),
    "source": ("/etc/sbx/sources/promise.conf", "Source"),
    "recipe": ("/var/tmp/promise.conf", "Image"),
}


def printed(*command):
    result = run(*command)
    return result.stdout + result.stderr


def manual(tree, pattern="*.scd"):
    return "".join(path.read_text() for path in sorted((tree / "man").glob(pattern)))


def list_verbs(tree):
    verbs = re.findall(r"(?m)^  ([a-z-]+(?: [a-z-]+)?)  +[A-Z]", output("sbxctl", "--help"))
    image = re.findall(r"(?m)^sbxctl (image \w+)", output("sbxctl", "image", "--help"))
    return {*verbs, *image} - {"image"}


def has_verb(name):
    if name.startswith("image "):
        return "unknown verb" not in printed("sbxctl", *name.split(), "too", "many", "operands")
    # Only a verb that exists gets as far as its options.
    return UNKNOWN_OPTION in printed("sbxctl", *name.split(), UNKNOWN_OPTION)


def list_options(tree):
    """A name is a verb and an option, which ends in = if it takes a value."""
    names = {"--help", "--version", "doctor --json", "doctor --help"}
    for verb in list_verbs(tree):
        text = output("sbxctl", *verb.split(), "--help")
        for letter, option, value in re.findall(r"(?m)^ +(?:(-\w), )?(--[a-z-]+)( \S)?", text):
            suffix = "=" if value else ""
            names |= {f"{verb} {spelling}{suffix}" for spelling in (letter, option) if spelling}
    return names


def has_option(name):
    *verb, option = name.split()
    # `sbxctl image` checks an option's value before it checks that the verb takes the option.
    value = "A=1" if option == "--env=" else "1G"
    argument = option + value if option.endswith("=") else option
    # The last words keep the verb from doing anything.
    last = IMAGE_OPERANDS[verb[1]] if verb[:1] == ["image"] else [UNKNOWN_OPTION]
    answer = printed("sbxctl", *verb, argument, *last)
    refusal = rf"(unknown \w+|has no option|does not take) '?{option.rstrip('=')}(?![\w-])"
    return not re.search(refusal, answer)


def list_keys(tree):
    pages = {"source": "sbx.source.5.scd", "recipe": "sbx.recipe.5.scd"}
    return {
        f"{file} {key}"
        for file in CONFIGURATIONS
        for key in re.findall(r"\*([A-Z]\w+)=", manual(tree, pages.get(file, "sbx.[cj]o*.5.scd")))
    }


def read_configuration(file, path):
    """Has sbx read a file that has a mistake, and returns its complaint. No VM starts."""
    if file == "recipe":
        return printed("sbxctl", "image", "build", "--recipe", path, "promise")
    if file == "job":
        run("systemctl", "reset-failed", "sbx@promise.service")
        run("systemctl", "start", "sbx@promise.service")
        return printed("sbxctl", "status", "--json", "promise")
    grant = ["--grant", "promise"] if file == "source" else []
    return printed("sbxctl", "run", "--image", "base", *grant, "true")


def has_key(name):
    """sbx stops at the first bad line of a file. If that comes after the key, the key is known."""
    file, key = name.split()
    path, section = CONFIGURATIONS[file]
    # An empty value means the default. These keys have none.
    value = {"source Type": "sqlite", "recipe Base": "base"}.get(name, "")
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"[{section}]\n{key}={value}\nNotAKey=1\n")
    try:
        return f"{path}:3" in read_configuration(file, path)
    finally:
        os.unlink(path)


def list_units(tree):
    rows = output("systemctl", "list-unit-files", "--no-legend", "sbx*", "microvm*").splitlines()
    return {row.split()[0] for row in rows}


def has_unit(name):
    instance = name.replace("@.", "@promise.")
    state = output("systemctl", "show", "--value", "-p", "LoadState,FragmentPath", instance)
    # systemd makes up any slice that is asked for, so the unit must also have a file.
    return state.split()[0] == "loaded" and len(state.split()) == 2


@cache
def constants():
    """The read-only data of the installed programs. It has no comments and no debugging symbols."""
    files = (path for path in LIBEXEC.iterdir() if path.is_file())
    programs = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    with tempfile.NamedTemporaryFile() as section:
        data = b""
        for program in programs:
            output("objcopy", "-O", "binary", "--only-section=.rodata", program, section.name)
            data += Path(section.name).read_bytes()
    return data


def list_journal(tree):
    """The fields, and the MESSAGE_ID of each event."""
    return set(re.findall(r"\bSBX_[A-Z_]+\b|(?<=\()[0-9a-f]{32}(?=\))", manual(tree)))


def has_journal(name):
    """Many fields are logged only after a rare failure, so this looks in the programs instead."""
    return f"{name}\0".encode() in constants()


def list_routes(tree):
    paths = Api()("GET", "/v1/openapi.json")["paths"]
    return {
        f"{method.upper()} {path}"
        for path, item in paths.items()
        for method in item.keys() - {"parameters"}
    }


def has_route(name):
    """The server refuses TRACE, which changes nothing, and names the methods that the path has."""
    method, path = name.split()
    reply = Api().send("TRACE", re.sub(r"{\w+}", "x", path))
    return reply.status == 405 and method in reply.headers["Allow"].split(", ")


@cache
def list_python(tree):
    return set(output(sys.executable, HERE / "python_names.py", tree / "sdk/python").splitlines())


@cache
def list_typescript(tree):
    entry = tree / "sdk/typescript/src/index.ts"
    return set(output("node", HERE / "typescript-names.cjs", entry).splitlines())


@cache
def list_go(tree):
    return set(output("go", "run", HERE / "go-names.go", tree / "sdk/go").splitlines())


@dataclass(frozen=True)
class Kind:
    candidates: Callable
    # The SDKs need no second function, because a compiler lists their names.
    has: Callable | None = None

    def missing(self, names, tree=CHECKOUT):
        """Those of the names that the installed programs, or the SDKs in `tree`, do not have."""
        if self.has:
            return sorted(name for name in names if not self.has(name))
        return sorted(set(names) - self.candidates(tree))

    def offered(self, tree):
        candidates = self.candidates(tree)
        return candidates - set(self.missing(candidates, tree))


KINDS = {
    "verbs": Kind(list_verbs, has_verb),
    "options": Kind(list_options, has_option),
    "keys": Kind(list_keys, has_key),
    "units": Kind(list_units, has_unit),
    "journal": Kind(list_journal, has_journal),
    "routes": Kind(list_routes, has_route),
    "python": Kind(list_python),
    "typescript": Kind(list_typescript),
    "go": Kind(list_go),
}


def released(kind):
    return set((HERE / f"released/{kind}.txt").read_text().splitlines())


def record(tree, folder):
    """Adds the names that are offered to the lists in `folder`. It never removes one."""
    for name, kind in KINDS.items():
        path = folder / f"{name}.txt"
        earlier = set(path.read_text().splitlines()) if path.exists() else set()
        path.write_text("".join(f"{line}\n" for line in sorted(earlier | kind.offered(tree))))
