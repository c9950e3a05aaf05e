"""The pages on running commands in a sandbox, and on saving it."""

import json

import pytest
from host import output
from package_servers import publish_wheel
from page import as_root, replaced
from stand_ins import CHART, SALES, script

GO_PROGRAM = """package main
import ( cryptorand "crypto/rand"; "fmt"; "math"; "math/big"; "math/rand"
         "os"; "os/signal"; "syscall" )
func write(name string, number int) {
    os.WriteFile("/tmp/new", []byte(fmt.Sprintln(number)), 0o644)
    os.Rename("/tmp/new", name)
}
func main() {
    rand.Seed(1)
    %s
}
"""


def test_sbxctl(open_page, reader, give, world):
    page = open_page("sbxctl.1")
    give(CHART | {"project/train.py": "print('trained')", "project/out.csv": SALES})
    give({"job.sh": "pip install -q greeting && python3 -m greeting", "answer.py": "print(42)"})
    publish_wheel(world)

    page.run("--workspace ./in --results ./out")
    assert (reader.home / "out/chart.png").exists()
    page.run("touch note", "note")
    reader.run("box=$(sbxctl create)")
    page.run("fix.patch", instead={"git diff": "echo change"})
    assert (reader.home / "out.csv").read_text() == SALES
    page.run("job.sh", "installed")
    page.run("--tty", "trained", instead={"-- bash": "-- bash <<<exit"})
    page.run("fork --count 3", "(city.*){3}")
    page.run("answer.py", '"status": "exited".*"42', {"10s": "5min"})

    reader.run("export SBX_API_KEY=$(sudo sbxctl key create)")
    program = "import sbx; b = sbx.Client().create_sandbox(); b.run(['echo', 'hi']); print(b.id)"
    made = reader.run(f'python3 -c "{program}"').strip()
    page.run("sbxctl logs sb_", "hi", instead={"sb_5e1f0c9a7b3d42e8a6c1f907": made})


def test_eval(open_page, reader, give):
    page = open_page("sbx.eval.7")
    give({"sales.csv": SALES})
    page.run("read_csv", "Oslo.*sales.csv.*png_base64")
    page.run("--context sales", r"\(2024, '/tmp'\)")

    def output_of(code, kind):
        reply = json.loads(reader.run(f'sbxctl eval --json "$box" <<<{json.dumps(code)}'))
        return reply["outputs"][-1][f"application/vnd.sbx.{kind}+json"]

    assert output_of("sales", "table") == json.loads(page.take('"dtypes"'))

    days = "pd.DataFrame({'sold': [3, 4]}, pd.Index([1, 2], name='day'))"
    chart = output_of(f"{days}.plot(title='Sales', xticks=[1, 2]);", "chart")
    chart["axes"][0]["y"] = {}
    assert chart == json.loads(replaced(page.take('"axes"'), {"{...}": "{}"}))


@pytest.mark.image("dev", "languages")
def test_language(open_page, reader, give, new_images):
    page = open_page("sbx.language.7")
    page.run("words.length", "2")
    give({"cell.js": page.take("display(")})
    reader.run('echo picture | sbxctl cp - "$box":chart.png')
    cell = reader.run('sbxctl eval --json --language js "$box" <cell.js')
    assert json.loads(cell)["outputs"][0]["image/png"] == "cGljdHVyZQo="

    page.install("r-cran-irkernel", "/etc/sbx/recipes/r.conf")
    # The tests' own recipe has the same packages.
    (new_images / "r").symlink_to((new_images / "languages").readlink())
    page.run("summary(cars)", "speed")


@pytest.mark.image("dev")
def test_shell(open_page, give):
    page = open_page("sbx.shell.7")
    give({"project/.venv/bin/activate": "", "project/test_one.py": "def test_one(): pass"})
    give({"project/package.json": '{"scripts": {"dev": "sleep 999"}}'})
    page.run("pytest -x", "1 passed.*main", instead={"2min": "5min"})
    # A command that dies of SIGTERM has the exit code 143.
    page.run(
        "kill --signal", "143", instead={'attach "$box" "$id"': 'attach "$box" "$id" || echo $?'}
    )


def test_sleep(open_page, reader, put):
    page = open_page("sbx.sleep.7")
    asleep = "until sbxctl list | grep paused >/dev/null; do sleep 1; done"
    page.run("--idle 10s", "paused.*src", instead={"sleep 20": asleep})
    page.run("server.log")
    fetch = "curl -sS --retry 8 --retry-all-errors localhost:8080"
    assert "server.log" in reader.run(fetch)
    reader.run('sbxctl stop "$box"')

    put("/srv/site/index.html", "welcome")
    page.install("Publish=8080:8000", "/etc/sbx/jobs/site.conf")
    output("systemctl", "start", "sbx@site")
    assert "welcome" in reader.run(fetch)


def test_usage(open_page, reader):
    page = open_page("sbx.usage.7")
    reader.run("sbxctl create --image base box")
    # Whether the lines for the peak and the I/O appear depends on the host's cgroup controllers.
    page.show("sbxctl usage", ignoring=("Peak", "of", "the", "host", "memory", "read", "written"))


def test_clone(open_page, reader, give, folder):
    page = open_page("sbx.clone.7")
    page.run("fork --count 3")
    page.run("--disks-only")
    assert "disks" in reader.run("sbxctl snapshot list")
    page.run("NODE_OPTIONS")

    give({"risky-change": script("touch damage; exit 1")})
    page.run("risky-change")
    assert "damage" not in reader.run('sbxctl exec "$box" -- ls')

    # The server says when it listens for the signal, and which number it draws after it.
    reporting = {
        "for range": 'write("/tmp/server.pid", os.Getpid())\nfor range',
        "seed.Int64())": 'seed.Int64())\nwrite("/tmp/drawn", rand.Int())',
    }
    (folder / "server.go").write_text(GO_PROGRAM % replaced(page.take("signal.Notify"), reporting))
    as_root("CGO_ENABLED=0 HOME=$PWD go build server.go", cwd=folder)
    give({"hook.sh": page.take("clone.d/server")})
    drawn = reader.run(f"""
        sbxctl cp {folder}/server "$box":
        sbxctl exec "$box" -- sh <hook.sh
        sbxctl exec -n "$box" -- sh -c './server & until [ -e /tmp/server.pid ]; do sleep 1; done'
        for clone in $(sbxctl fork --count 2 "$box" 2>/dev/null); do
            sbxctl exec -n "$clone" -- sh -c 'until cat /tmp/drawn 2>/dev/null; do sleep 1; done'
        done
    """)
    assert len(set(map(int, drawn.split()))) == 2


def test_snapshot_and_salvage(open_page, reader):
    page = open_page("sbx.snapshot.5")
    reader.run('box=$(sbxctl create --image base); echo kept | sbxctl cp - "$box":file')
    page.run("snapshot export")
    # This host stands in for the other one.
    reader.run("sbxctl snapshot remove ready")
    page.run("snapshot import")
    assert "kept" in reader.run("sbxctl run --from ready -- cat file")

    reader.run('sbxctl snapshot create "$box" loaded')
    open_page("sbx-salvage.8").run("snapshot extract")
    assert (reader.home / "files/file").read_text() == "kept\n"


def test_volume(open_page, reader, give):
    page = open_page("sbx.volume.7")
    give({"data/sales.csv": SALES})
    page.run("--from ./data", "sales.csv")
    page.run("cache:log")
    assert (reader.home / "log").read_text()
    page.run("data:/data -- true")


def test_storage(open_page, reader):
    page = open_page("sbx.storage.7")
    page.run("--max-storage", "sbx_")
    reader.run("sbxctl volume create --size 16M small")
    accounts = set(
        reader.run("sudo sbxctl df --json | jq -r '.accounts[] | .user, .tenant'").split()
    )
    names = {"user", "alice", "acme", "sbx", "api", "key", *accounts}
    page.show("$ sbxctl storage", ignoring=names)
    page.show("sbxctl df", ignoring=names)
