"""The examples that `sbxctl --help` and each verb's --help end with."""

import pytest
import world as worlds
from host import output
from package_servers import publish_wheel
from stand_ins import CHART, MCP_CLIENT, SALES, build_context, docker_hub

GONE_WORKER = """INSERT INTO sbx_workers
    SELECT 'wrk_gone', 'node7', offer, 0, seen - 3600000000, due - 3600000000 FROM sbx_workers"""


def commands_in_a_sandbox(page, reader):
    page.run("6 * 7", "42")
    page.run("--results ./out -- python3")
    page.run("&& sbxctl stop")
    with worlds.built() as world:
        publish_wheel(world)
        page.run("requirements.txt", "Successfully installed")
        page.run("claude mcp", "42", {"claude mcp add sbx --": "MODEL_RUNS='echo 42' ./client"})
    page.run("create --memory 1G")
    reader.run("""
        echo 'print("tested")' | sbxctl cp - "$box":test.py
        echo 'print("trained")' | sbxctl cp - "$box":train.py
    """)
    page.run("test.py", "tested", {"30s": "5min"})
    page.run("sbxctl eval", "42")
    page.run("sbxctl attach", "trained")
    execution = reader.run('sbxctl exec --detach "$box" -- python3 -m http.server 3000').strip()
    page.run("sbxctl ps", "http.server")
    page.run("sbxctl forward", instead={"3000": "3000 &"})
    reader.run("curl -sS --retry 8 --retry-all-errors localhost:8080; kill $!")
    reader.run("sudo systemctl start sbx-preview.socket")
    page.run("sbxctl preview", instead={"3000": "3000 >link &"})
    reader.run("until grep -s http link; do kill -0 $!; sleep 1; done; kill $!")
    for verb in ("kill", "cancel", "logs"):
        page.run(f"sbxctl {verb}", instead={" 3\n": f" {execution}\n"})
    page.run("context list", "default")
    page.run("report.pdf")
    for words in ("context restart", "context remove", "shell list", "shell close", "list --json"):
        page.run(f"sbxctl {words}")
    for words in ("status", "usage", "extend", "update"):
        page.run(f"sbxctl {words}")


def saves(page, reader):
    for words in ("sbxctl pause", "sbxctl resume", "sbxctl rollback", "sbxctl fork"):
        page.run(words)
    page.run("run --from ready", "test.py")
    for verb in ("list", "export", "remove", "import", "extract"):
        page.run(f"sbxctl snapshot {verb}")
    page.run("stop --results")
    assert all((reader.home / name / "test.py").exists() for name in ("files", "out"))
    page.run("volume create", "sales.csv")
    page.run("volume cp")
    assert (reader.home / "everything/more.csv").exists()
    page.run("volume list", "data")
    for words in ("volume remove", "storage", "df", "prune"):
        page.run(f"sbxctl {words}")
    page.run("audit-clones", instead={"--count 10": "--count 2"})


def tasks_and_the_host(page, reader):
    page.run("task submit")
    for verb in ("list", "status", "wait", "cancel", "remove"):
        page.run(f"sbxctl task {verb}")
    page.run("key create")
    page.run("key list", "agent")
    key = reader.run("""sudo sbxctl key create --json | jq -r .id""").strip()
    page.run("key revoke", instead={"key_7mw2qk4xhd9a": key})
    page.run("worker list", "active")
    page.run("worker drain", instead={"sudo reboot": "true"})
    page.run("worker resume")
    output("sqlite3", "-cmd", ".timeout 60000", "/var/lib/sbx/api/tasks.db", GONE_WORKER)
    page.run("worker forget")
    page.run("rotate-key")
    # A lab is not fit for hostile code, so the exit code is 1.
    page.run("sbxctl doctor", "ok +boot", {"\n": " || [ $? = 1 ]"})
    page.run("doctor --json", '"fix"', {"\n": " || [ $? = 1 ]"})


def images(page, reader, put, folder):
    build_context(reader.home / "app", make="echo made $1")
    with worlds.built():
        page.run("make test", "made test", {"--context .": "--context app"})
    page.run("remove-cache")
    page.run("image build go", root=True)
    page.run("image build --base", root=True)
    with docker_hub(put, folder) as saved:
        page.run("docker://", root=True)
        page.run("docker save", instead={"docker save app": saved}, root=True)


@pytest.mark.image("builder")
def test_help(open_page, reader, give, put, folder, new_images):
    page = open_page("--help")
    give(CHART | {"client": MCP_CLIENT, "requirements.txt": "greeting", "project/report.pdf": ""})
    give({"data/sales.csv": SALES, "more.csv": SALES})
    commands_in_a_sandbox(page, reader)
    saves(page, reader)
    tasks_and_the_host(page, reader)
    images(page, reader, put, folder)
