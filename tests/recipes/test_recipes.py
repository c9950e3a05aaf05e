"""Tests the images that take minutes to build: go, node, rust and extras."""

import json
from pathlib import Path

import pytest
from hello import COMPILE, START, write_source
from host import Box, output


def on_images(*names):
    """Runs a test once for each of these images."""
    cases = [pytest.param(name, marks=pytest.mark.image(name)) for name in names]
    return pytest.mark.parametrize("image", cases)


@pytest.fixture
def box(image):
    deadlines = ("--ttl", "1h", "--idle", "1h", "--timeout", "1h")
    box = Box(output("sbxctl", "create", "--cold", "--image", image, *deadlines).strip())
    yield box
    output("sbxctl", "stop", box.name)


@on_images(*COMPILE)
def test_hello_world_compiles_in_the_memory_that_the_image_asks_for(box, image):
    write_source(box, image, "greetings")
    assert box.output(f"{COMPILE[image]} && {START[image]}", "--cwd", "greetings") == "greetings\n"
    assert box.status()["memory_bytes"] == 1 << 30


@on_images("go")
def test_go_finds_the_standard_library_compiled_and_keeps_it_so(box):
    write_source(box, "go", "first")
    # Go removes old entries from its cache at the end of a build.
    box.output("date -s '+30 days'", "--user", "root")
    box.output(COMPILE["go"], "--cwd", "first")
    plan = "go build -n net/http testing 2>&1"
    assert "/compile " not in box.output(plan)
    assert "/compile " in box.output(plan, "--env", "GOCACHE=/tmp/empty")


@on_images("go", "rust")
def test_a_template_has_the_compiler_in_memory(box, image):
    def disk_reads(sandbox):
        """Reads the preloaded files, and returns the share of them that came from the disk."""
        before = sandbox.output("cat /sys/block/vda/stat").split()[2]
        size = sandbox.output("head -3 /etc/sbx-preload | xargs cat | wc -c")
        after = sandbox.output("cat /sys/block/vda/stat").split()[2]
        return (int(after) - int(before)) * 512 / int(size)

    restored = Box(output("sbxctl", "create", "--image", image).strip())
    assert disk_reads(restored) < 0.1 < disk_reads(box)
    output("sbxctl", "stop", restored.name)


@on_images("node")
def test_npm_installs_a_program_for_the_user_and_ts_node_runs_one(box):
    package = {"name": "tool", "version": "1.0.0", "bin": "tool.js"}
    box.output("cat >package.json", input=json.dumps(package))
    box.output("cat >tool.js", input="#!/usr/bin/node\nconsole.log('installed')\n")
    assert box.output("npm install --global --offline --no-audit . >&2 && tool") == "installed\n"
    write_source(box, "node", "typed")
    assert box.output("ts-node --transpile-only typed/hello.ts") == "typed\n"


@on_images("rust")
def test_cargo_installs_a_program_for_the_user(box):
    script = "cargo new --vcs none tool && cargo install --offline --debug --path tool && tool"
    assert box.output(script) == "Hello, world!\n"


@on_images("extras")
def test_a_recipe_adds_packages_files_and_a_kernel(box):
    assert box.output("greet; stat -c %U /usr/bin/greet") == "Welcome\nroot\n"
    assert box.output("jq -n '6 * 7'; cat /etc/seen-by-run") == "42\n1.16.0\n"
    assert box.output("python3 -c 'import six; print(six.__file__)'").startswith("/usr/local/")
    assert box.output("find /etc/pip.conf /root/.cache 2>/dev/null || true") == ""
    manifest = json.loads(Path("/var/lib/sbx/images/extras/manifest.json").read_text())
    assert box.output("uname -r").strip() == manifest["kernel"]
    assert manifest["own_kernel"]
    assert "cloud" not in manifest["kernel"]
