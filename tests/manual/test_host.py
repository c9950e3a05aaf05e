"""The pages on job files, units, the host's settings, and the programs that systemd runs."""

import pools
import pytest
import sources
from host import output, run, sbxctl, show
from stand_ins import CHART, PASSWORD, database_server, script

REPORT = "/etc/sbx/jobs/report.conf"
# One call to the broker and one to a site that is not allowed, with bash alone.
CALLS = r"""
body='{"source": "shop", "q": "SELECT 1"}'
exec 3<>/dev/tcp/proxy.internal/80
printf '%s\r\n' 'POST /invoke HTTP/1.1' 'Host: proxy.internal' 'Connection: close' \
    "Authorization: Bearer $JOB_TOKEN" "Content-Length: ${#body}" '' "$body" >&3
cat <&3
getent hosts evil.test
echo all done
"""


@pytest.fixture
def start_report(put):
    """Returns a function that starts the job that most pages take as their example."""

    def start(*lines, wait=True):
        put(REPORT, "\n".join(["[Sandbox]", "Image=base", *lines, ""]))
        run("systemctl", "start", *(["--wait"] if wait else []), "sbx@report")

    return start


def test_sbx(open_page, reader, give, start_report):
    page = open_page("sbx.7")
    page.run("6 * 7", "42", root=True)
    give(CHART | {"refactor": script("mv old new"), "old": ""})
    page.run("chart.py")
    assert (reader.home / "out/chart.png").exists()
    page.run("./refactor")
    assert [(reader.home / name).exists() for name in ("old", "new")] == [False, True]
    start_report("Exec=sh -c 'echo from the guest; sleep 999'", "Timeout=20s")
    page.run("journalctl", "from the guest\n$", root=True)


def test_job_and_generator(open_page, put):
    page, generator = open_page("sbx.job.5"), open_page("sbx-generator.8")
    page.install("6 * 7", "/etc/sbx/jobs/hello.conf")
    page.run("sbx@hello", "42", root=True)

    put("/srv/report/in/report.py", "import sys; open('title', 'w').write(sys.argv[2])")
    put(REPORT, page.take("OnCalendar="))
    generator.run("daemon-reload", root=True)
    generator.run("list-timers", "06:00:00.*sbx@report.timer", root=True)
    output("systemctl", "start", "--wait", "sbx@report")
    assert output("cat", "/srv/report/out/title") == "Daily sales"

    page.install("VCPUs=0.5", "/etc/sbx/jobs/held.conf")
    output("systemctl", "start", "sbx@held")
    assert output("sbxctl", "exec", "held", "--", "nproc") == "1\n"


def test_conf(open_page, reader):
    open_page("sbx.conf.5").install("MaxMemory=4G", "/etc/sbx/sbx.conf.d/example.conf")
    assert "Europe/Berlin" in reader.run("sbxctl run --image base -- printenv TZ")
    assert "MaxMemory" in reader.run("sbxctl run --memory 5G -- true", fails=True)


def test_units(open_page, put, start_report, world):
    page = open_page("sbx@.service.8")
    put(REPORT, "[Sandbox]\nImage=base\nExec=echo from the guest\n")
    page.run("start --wait", "from the guest", root=True)
    open_page("sbx.run.5").run("sbxctl status", '"exited".*from the guest', root=True)
    open_page("sbx-template@.service.8").run("journalctl", "template", root=True)

    page.install("[Service]", "/etc/systemd/system/sbx@.service.d/cpu.conf")
    start_report("Allow=good.test", wait=False)
    assert show("report", "CPUQuotaPerSecUSec") == "1s"
    supervisor = open_page("sbx-vm.8")
    supervisor.run("systemctl status", "sbx-vm", root=True)
    supervisor.run("findmnt", "sbx-salvage", root=True)
    open_page("sbx-net.8").run("ip link", "alias report.*table inet sbx", root=True)
    try:
        page.run("microvm.slice", root=True)
        page.run("--runtime", root=True)
        assert show("report", "CPUQuotaPerSecUSec") == "200ms"
    finally:
        output("systemctl", "revert", "microvm.slice", "sbx@report.service")


def test_the_journal(open_page, put, start_report, world):
    start_report("Memory=plenty")
    open_page("sbx-disk.8").run("journalctl", "plenty", root=True)

    put("/srv/report/calls/run.sh", CALLS)
    with sources.with_sqlite():
        start_report("Workspace=/srv/report/calls", "Exec=bash run.sh", "Grant=file", "Allow=@npm")
    open_page("sbx-proxy.8").run("journalctl", "evil.test", root=True)
    open_page("sbx-broker.8").run("journalctl", "shop.*shop.*key", root=True)


def test_launch(open_page):
    output("useradd", "alice")
    try:
        assert sbxctl("list", user="alice").returncode == 125
        open_page("sbx-launch.8").run("usermod")
        assert sbxctl("list", user="alice").returncode == 0
    finally:
        output("userdel", "alice")


def test_doctor(open_page):
    page = open_page("sbx-doctor.8")
    # A lab is not fit for hostile code, so the exit code is 1.
    page.run("sbxctl doctor", "ok +boot", {"doctor": "doctor || [ $? = 1 ]"})
    page.skip("options kvm", "it needs a reboot of the machine whose kernel the lab shares")


def test_pool(open_page, put):
    page = open_page("sbx-pool.service.8")
    put("/etc/sbx/sbx.conf.d/20-default-pool.conf", "[Host]\nPool=auto\n")
    ready = "until sudo ls /run/sbx/pool | grep -q job; do sleep 1; done"
    page.run("sleep 2", instead={"sleep 2": ready})
    assert output("sh", "-c", "grep -l pool_cpu_usec /var/lib/sbx/runs/*/run.json")

    page.install("Pool=4", "/etc/sbx/sbx.conf.d/example.conf")
    output("systemctl", "restart", "sbx-pool")
    pools.wait_until(lambda: len(pools.ready()) == 4)
    output("systemctl", "stop", "sbx-pool")


def test_task_and_worker(open_page, reader, give, put, folder):
    page, worker = open_page("sbx.task.7"), open_page("sbx-worker.8")
    give(
        CHART | {"set-up": script("echo prepared >state"), "rollout": script("cat state; echo $1")}
    )
    give({"score": script("echo scored >/out/score")})

    def result_of(printed):
        return reader.run(f"sbxctl task wait {printed.split()[-1]}")

    page.run("chart.py")
    assert (reader.home / "out/chart.png").exists()
    task = reader.run('echo "$id"').strip()
    worker.run("SBX_TASK", task, {"task_0f3a9c1e7b5d2a4c6e8f0a1b": task}, root=True)
    worker.run("worker list", "active")
    worker.run("worker drain", instead={"sudo reboot": "true"})

    assert result_of(page.run("./rollout", instead={"seq 1000": "seq 2"})) == "prepared\n2\n"
    reader.run("sbxctl volume create corpus; sbxctl volume create scores")
    result_of(page.run("./score"))

    with database_server(put, folder, "sbx", "sbx") as certificate:
        put("/etc/credstore/sbx.tasks.password", PASSWORD, 0o600)
        put("/etc/sbx/db-ca.pem", certificate.read_text())
        store = put("/etc/sbx/sbx.conf.d/example.conf", page.take("TaskStore="))
        try:
            output("systemctl", "restart", "sbx-api", "sbx-worker")
            assert "shared" in result_of(reader.run("sbxctl task submit --image base echo shared"))
            assert sources.psql("SELECT count(*) FROM sbx_tasks", "sbx") == "1\n"
        finally:
            store.unlink()
            output("systemctl", "restart", "sbx-api", "sbx-worker")
