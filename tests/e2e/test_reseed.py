"""The random state of bash, Node.js and PyTorch in clones, and runtimes that sbx cannot reseed."""

import json

import pytest
from host import Box, output, sbxctl, sbxctl_json

# The main thread never returns to its event loop, and it and the worker keep the functions that
# they got at their start. Each cache has been filled before the fork.
BUSY_NODE = """
import { randomBytes, randomInt, randomUUID, webcrypto } from "crypto";
import fs from "fs";
import { Worker, isMainThread } from "worker_threads";

const { random } = Math;
const draw = () => [
  random(), randomUUID(), webcrypto.randomUUID(), randomInt(2 ** 47),
  randomBytes(8).toString("hex"),
];
const name = isMainThread ? "main" : "worker";
if (isMainThread) {
  await new Promise((online) => new Worker(new URL(import.meta.url)).on("online", online));
  process.title = "renamed";
}
draw();
fs.writeFileSync("ready." + name, "");
fs.readFileSync("go." + name);
fs.writeFileSync("drawn." + name, draw().join(" ") + " ");
"""
# It runs a script of a package, as npm does.
NODE_PARENT = """
const { start } = require("./package.json").scripts;
require("child_process").spawn(start, { shell: true, stdio: "inherit" });
"""


def distinct(lines):
    """Counts the different values in each column."""
    return [len(set(column)) for column in zip(*map(str.split, lines), strict=True)]


def stale_names(clone):
    return sorted(process["name"] for process in clone.status()["not_reseeded"])


@pytest.mark.smoke
@pytest.mark.vmm
def test_a_running_call_and_its_scripts_draw_their_own_numbers(create):
    parent = create()
    parent.output("mkfifo ready go go.script")
    draw = "echo $RANDOM.$RANDOM.$RANDOM"
    # The call is in `wait` during the fork, which must not return early.
    call = (
        f"bash -c ': $RANDOM; : >ready; read <go.script; {draw}; exit 7' & "
        f": $RANDOM; wait $!; echo $?; {draw}"
    )
    execution = output("sbxctl", "exec", "--detach", "--shell", "main", parent.name, "--", call)
    parent.output(": <ready")

    def finish(box):
        box.output("echo >go.script")
        return output("sbxctl", "attach", box.name, execution.strip())

    clones = parent.fork(2)
    (identical,) = parent.fork(1, "--identical")
    assert stale_names(clones[0]) == []
    own, *drawn = map(finish, (parent, *clones))
    assert distinct([own, *drawn]) == [3, 1, 3]
    assert own.split()[1] == "7"
    assert finish(identical) == own


def test_a_bash_that_is_not_the_images_is_named_and_left_alone(create):
    parent = create()
    parent.output("mkfifo ready go; cp /bin/bash bash")
    execution = parent.detach(
        "exec ./bash -c ': $RANDOM; : >ready; read <go; echo $RANDOM.$RANDOM'"
    )
    parent.output(": <ready")
    (clone,) = parent.fork()
    assert stale_names(clone) == ["bash"]

    for box in (parent, clone):
        box.output("echo >go")
    assert distinct(output("sbxctl", "attach", b.name, execution) for b in (parent, clone)) == [1]


def check_node(parent):
    parent.output(f"cat >busy.mjs <<'END'\n{BUSY_NODE}\nEND")
    parent.output("for t in main worker; do mkfifo ready.$t go.$t drawn.$t; done")
    parent.detach("exec node busy.mjs")
    parent.output("cat ready.main ready.worker")

    def finish(box):
        return box.output("for t in worker main; do : >go.$t; cat drawn.$t; done")

    # The identical clone comes first, since OpenSSL reseeds itself after some minutes.
    (identical,) = parent.fork(1, "--identical")
    clones = parent.fork(2)
    assert stale_names(clones[0]) == []
    own = finish(parent)
    assert finish(identical) == own
    assert distinct([own, *map(finish, clones)]) == [3] * 10


@pytest.mark.image("dev")
def test_a_busy_node_and_its_worker_draw_their_own_numbers(create):
    check_node(create("--image", "dev"))


@pytest.mark.slow
@pytest.mark.image("torch")
def test_debian_13s_node_does_too(create):
    parent = create("--image", "torch")
    assert parent.output("node --version").startswith("v20.")
    check_node(parent)


@pytest.mark.slow
@pytest.mark.image("torch")
def test_node_starts_under_its_permission_model(create):
    box = create("--image", "torch")
    restricted = "node --experimental-permission -p 'process.permission.has(`fs.read`)'"
    assert box.output(restricted) == "false\n"

    scripts = json.dumps({"scripts": {"start": restricted}})
    box.output("cat >package.json", input=scripts)
    box.output("cat >parent.js", input=NODE_PARENT)
    assert box.output("node parent.js") == "false\n"
    # A longer option is another program's.
    assert "reseed.cjs" in box.output("echo $NODE_OPTIONS --permission-mode")


@pytest.mark.slow
@pytest.mark.image("dev")
def test_a_node_without_the_preload_is_named(create):
    parent = create("--image", "dev", "--env", "NODE_OPTIONS=--no-warnings")
    parent.output("mkfifo ready")
    program = (
        "process.on('SIGURG', process.exit); fs.writeFileSync('ready', ''); setInterval(Date, 1e6)"
    )
    parent.detach(f'exec node -e "{program}"')
    parent.output("cat ready")
    (clone,) = parent.fork()
    assert stale_names(clone) == ["node"]
    assert clone.output("pgrep -c node") == "1\n"


def test_the_audit_would_find_an_id_in_ipython(create):
    box = create("--image", "python")
    search = "list(sbx_probe.find_drawn_names(get_ipython()))"
    assert (
        box.value(f"import sys; sys.path.append('/run/sbx/python'); import sbx_probe; {search}")
        == []
    )
    planted = "5f0c1d2e3a4b5c6d7e8f"
    assert planted in box.value(f"get_ipython().history_manager.key = '{planted}'; {search}")


def audit(image):
    """Returns each item's counts in forks, with the rewrite and without it."""
    result = sbxctl_json("audit-clones", "--count", 2, "--image", image)
    assert (result["problems"], result["rc"]) == ([], 0)
    return {row["item"]: (row.get("forked"), row.get("forked_without")) for row in result["items"]}


@pytest.mark.slow
@pytest.mark.image("torch")
def test_the_audit_covers_pytorch_and_node():
    counts = audit("torch")
    assert counts["PyTorch's default generator"] == (2, 1)
    assert [pair for item, pair in counts.items() if "Node" in item] == [(2, 1)] * 7


@pytest.mark.slow
@pytest.mark.image("languages")
def test_the_audit_shows_that_go_and_java_repeat_and_are_named():
    counts = audit("languages")
    assert counts["Go's math/rand"] == counts["Java's Math.random"] == (1, 1)
    assert counts["fork names just what it cannot reseed"] == (2, 0)


@pytest.mark.slow
def test_the_manuals_hook_reseeds_a_program_that_fork_names(create):
    parent = create()
    parent.output("mkfifo ready go")
    program = (
        "$SIG{USR2} = sub { srand }; rand; open(F, q(>ready)); close F; "
        "1 until open(F, q(<go)); print rand"
    )
    execution = parent.detach(f"echo $$ >/tmp/server.pid; exec perl -e '{program}'")
    parent.output(": <ready")
    unhooked = parent.fork(1)
    parent.output(
        "cd /run/sbx/clone.d; printf '#!/bin/sh\\nkill -USR2 $(cat /tmp/server.pid)\\n' >server; "
        "chmod +x server"
    )
    fork = sbxctl("fork", parent.name)
    assert "perl[" in fork.stderr
    hooked = Box(fork.stdout.strip())

    drawn = []
    for box in (parent, *unhooked, hooked):
        box.output(": >go")
        drawn.append(output("sbxctl", "attach", box.name, execution))
    assert drawn[0] == drawn[1] != drawn[2]
