"""The help, and what bash offers at the Tab key."""

import re

from host import output


def offered(line):
    """Returns the completions of a line, which is split into words as bash splits it."""
    words = [*re.findall(r"=|[^ =]+", line), *([""] if line.endswith(" ") else [])]
    script = """
        . /usr/share/bash-completion/completions/sbxctl
        compopt() { echo files; }
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _sbxctl
        echo "${COMPREPLY[@]}"
    """
    return sorted(output("bash", "-c", script, "bash", *words).split())


def test_bash_completes_verbs_options_and_names(box):
    for line, expected in {
        "sbxctl s": ["shell", "snapshot", "status", "stop", "storage"],
        "sbxctl doc": ["doctor"],
        "sbxctl snapshot ex": ["export", "extract"],
        "sbxctl image build ba": ["base"],
        "sbxctl image i": ["import"],
        "sbxctl image build --base no": ["node"],
        "sbxctl image build --p": ["--packages", "--pip"],
        "sbxctl image build --context . --ta": ["--target"],
        "sbxctl image import ": ["files"],
        "sbxctl image import --kernel-from ba": ["base"],
        "sbxctl run --net": ["--network", "--network-bandwidth"],
        "sbxctl run --network ": ["none", "public"],
        "sbxctl run --cold --image py": ["python"],
        "sbxctl run --image=ba": ["base"],
        "sbxctl run --allow @p": ["@public", "@pypi"],
        "sbxctl run --workspace ": ["files"],
        "sbxctl run -- ls --": [],
        f"sbxctl exec --timeout 5 {box.name}": [box.name],
        f"sbxctl exec {box.name} sha": [],
        "sbxctl stop --t": [],
        "sbxctl kill --signal US": ["USR1", "USR2"],
    }.items():
        assert [word for word in offered(line) if not word.startswith("shared-")] == expected, line


def test_every_verb_has_help_with_an_example():
    verbs = re.findall(
        r"^  ([a-z-]+(?: [a-z-]+)?)  +[A-Z]", output("sbxctl", "--help"), re.MULTILINE
    )
    assert len(verbs) > 20
    for verb in verbs:
        example = output("sbxctl", *verb.split(), "--help").partition("Example")[2]
        assert f"sbxctl {verb}" in example, verb
