"""The pages for programs and agents: the API, the SDKs, MCP, E2B's SDKs and Inspect."""

import json
import shlex
import shutil

import installs
import pytest
from archives import entry, tar
from e2b_templates import small_layer
from host import output
from mcp_client import VERSION, tool_call
from stand_ins import MCP_CLIENT, build_context, script

NEW_KEY = "export SBX_API_KEY=$(sudo sbxctl key create)"
NEW_BOX = "import sbx\nbox = sbx.Client().create_sandbox()\n"
E2B_PYTHON = "/opt/clients/e2b/bin/python"
E2B_URLS = "export E2B_API_URL=http://127.0.0.1:8478 E2B_SANDBOX_URL=http://127.0.0.1:8478"
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def look():
    async def solve(state, _):
        found = await sandbox().exec(["/bin/sh", "-c", "echo /tmp/*"])
        open("found", "w").write(found.stdout)
        return state
    return solve

@task
def looking():
    return Task([Sample("only")], solver=look())
"""


@pytest.mark.image("builder")
def test_api(open_page, reader, world):
    page = open_page("sbx-api.8")
    page.run("uname", "Linux")
    reader.run("""api sandboxes -d '{"image": "base", "metadata": {"team": "red"}}'""")
    page.run("--data-urlencode", '"team": ?"red"')

    shown = json.loads(page.take("over_limit"))["error"]
    error = json.loads(reader.run("""api sandboxes -d '{"memory_mib": 8192}'"""))["error"]
    assert error | {"request_id": shown["request_id"]} == shown

    build_context(reader.home / "context")
    reader.run("SBX_API_KEY=$(sudo sbxctl key create --build --allow @public)")
    page.run("/v1/builds", '"id": ?"img_')

    page.install("ListenStream", "/etc/systemd/system/sbx-api.socket.d/override.conf")
    output("systemctl", "restart", "sbx-api.socket")
    reader.run('curl -fsS -H "Authorization: Bearer $SBX_API_KEY" 127.0.0.1:8477/v1/sandboxes')


def test_files(open_page, reader, give):
    page = open_page("sbx.files.7")
    give({"project/app.py": "run(debug=True)\n", "project/dist/app.js": "built"})
    reader.run(NEW_KEY)
    page.run_python("box.upload", r"/workspace/project/app.py 1 run\(debug=True\)")
    assert (reader.home / "dist/app.js").read_text() == "built"

    writing = (
        'box.make_dir("src")\nbox.start(["sh", "-c", "while sleep 1; do :>src/a$((i+=1)); done"])\n'
    )
    page.run_python("box.watch", "create a", before=NEW_BOX + writing, after=" " * 8 + "break")


def test_mcp(open_page, reader, give, world):
    page = open_page("sbx.mcp.7")
    give({"client": MCP_CLIENT, "old": ""})
    reader.run("export MODEL_RUNS='echo $((6 * 7))'")
    page.run("ssh -T", "42.*42", {"claude mcp add sbx --": "./client", "ssh -T HOST ": ""})
    server = json.loads(page.take("mcpServers"))["mcpServers"]["sbx"]
    assert "42" in reader.run(shlex.join(["./client", server["command"], *server["args"]]))

    reader.run("MODEL_RUNS='mv old new'")
    page.run("--results-deletions", instead={"sbxctl": "./client sbxctl"})
    assert [(reader.home / name).exists() for name in ("old", "new")] == [False, True]

    give({"call.json": json.dumps(tool_call("shell", {"command": "echo $((6 * 7))"}))})
    headers = (
        *("Accept: application/json, text/event-stream", "Content-Type: application/json"),
        *(f"MCP-Protocol-Version: {VERSION}", "Mcp-Method: tools/call", "Mcp-Name: shell"),
    )
    curl = "curl -sS --unix-socket /run/sbx/api.sock -d @call.json"
    curl += "".join(f" -H '{header}'" for header in headers)
    reader.run("SBX_API_KEY=$(sudo sbxctl key create --allow @pypi)")
    client = {"claude mcp add --transport http sbx": curl, "https://": "http://"}
    page.run("--transport http", r'"42\\n"', client)


@pytest.mark.client("e2b")
@pytest.mark.image("dev", "data")
def test_e2b(open_page, reader, new_images):
    page, guide = open_page("sbx-e2b.8"), open_page("docs/e2b.md")
    page.run("E2B_API_URL", r"uid=1000\(user\)", {"python3": E2B_PYTHON})

    guide.run("image build data")
    guide.run("E2B_API_KEY")
    open_page("sbx.e2b-interpreter.7").run_python("run_code", r"^3(\.0)?$", E2B_PYTHON)
    serving = """
sandbox.commands.run("python3 -m http.server 3000", background=True, timeout=0)
print(f"id={sandbox.sandbox_id} token={sandbox.traffic_access_token}", file=open("sandbox", "w"))
"""
    commands = open_page("sbx.e2b-commands.7")
    commands.run_python("hello.py", "hello", E2B_PYTHON, after=serving)
    reader.run(". ./sandbox")
    page.run("Traffic-Access", "hello.py", {"curl": "curl --fail --retry 8 --retry-all-errors"})

    page.install("ListenStream=8478", "/etc/systemd/system/sbx-e2b.socket.d/override.conf")
    output("systemctl", "restart", "sbx-e2b.socket")
    assert "*:8478" in output("ss", "-ltn")


@pytest.mark.client("e2b")
@pytest.mark.image("builder")
def test_e2b_templates(open_page, reader, put, folder, new_images, world):
    page = open_page("sbx.e2b-templates.7")
    root = folder / "root"
    root.mkdir()
    for layer in (small_layer(), tar(entry("bin/pip", script("echo $* >/tmp/pip").encode()))):
        output("tar", "-x", "-C", root, input=layer)
    output("sbxctl", "image", "import", root, "small")
    put("/etc/sbx/sbx.conf.d/example.conf", "[Host]\nE2BTemplates=python:3.13=small\n")
    reader.run(f"sudo systemctl start sbx-e2b.socket; {E2B_URLS}")
    page.run("key create")
    check = "print(sandbox.commands.run('command -v pip').stdout)"
    page.run_python("Template.build", "/bin/pip", E2B_PYTHON, after=check)


@pytest.mark.client("inspect")
@pytest.mark.image("builder")
def test_inspect(open_page, reader, give, world):
    page = open_page("docs/inspect.md")
    shutil.copytree(installs.CHECKOUT / "sdk", reader.home / "sdk")
    give({"task.py": INSPECT_TASK})
    # Inspect itself is installed already, so pip needs to add only the provider.
    pip = "PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/sdk/wheels"
    reader.run(f"export {pip} PYTHONPATH=$HOME/provider INSPECT_DISPLAY=plain")
    reader.run("PATH=/opt/clients/inspect/bin:$PATH")
    install = f"{installs.PYTHON} -m pip install --no-deps --target provider"
    lab = {"pip install": install, "PROVIDER/MODEL": "mockllm/model"}
    page.run("inspect eval", instead=lab)
    assert (reader.home / "found").exists()
    page.run("inspect_eval/task.py", r"accuracy\s+1\.000")

    project = reader.home / "project"
    programs = {"python3": ": >/tmp/$1", "curl": "test -e /tmp/server.py"}
    build_context(project, **programs)
    (project / "root/tmp").mkdir()
    give({"project/compose.yaml": page.take("services:"), "project/task.py": INSPECT_TASK})
    reader.run("(cd project; inspect eval task.py --sandbox sbx --model mockllm/model)")
    assert (project / "found").read_text() == "/tmp/load_fixtures.py /tmp/server.py\n"

    labelled = "create_sandbox(image='base', metadata={'inspect.run': 'left'})"
    left = reader.run(f'python3 -c "import sbx; print(sbx.Client().{labelled}.id)"').strip()
    one, everything = "sbx ID ", "inspect sandbox cleanup sbx  "
    page.run(
        "sandbox cleanup", instead={everything: f"inspect sandbox cleanup sbx {left} ", one: "sbx "}
    )
    assert output("sbxctl", "list", "--json").strip() == "[]"


def test_sdks(open_page, reader):
    common = open_page("sdk/README.md")
    common.run("key create")
    common.run_python("box.shell()", "hello from /tmp", before=NEW_BOX)
    common.skip("sdk/generate", "the linter sdk-generated and the lane sdk run these commands")

    go = open_page("sdk/go/README.md")
    python, typescript = open_page("sdk/python/README.md"), open_page("sdk/typescript/README.md")
    installed_there = "tests/sdk/test_install.py installs the SDK in the same way"
    go.skip("go env", installed_there)
    go.skip("git config", installed_there)
    for page in (go, python, typescript):
        page.skip("sdk/package", installed_there)
        page.skip("answer.sh", "tests/sdk/test_install.py runs it from the page")


def test_contributing(open_page):
    page = open_page("CONTRIBUTING.md")
    page.skip("meson setup", "it installs packages; tools/build runs the same steps for every lab")
    page.skip("tests/run --quick", "these commands start labs; tests/lab tests them")
