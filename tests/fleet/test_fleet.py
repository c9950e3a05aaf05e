"""Three lab hosts on a private link, with one PostgreSQL between them."""

import json
import os
import select
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

LAB = Path(__file__).resolve().parents[2] / "tools/lab"
TIMEOUT = 3600
TASKS = 300
# Runs each line of its input as a script, and answers with a line.
SHELL = """python3 -uc '
import json, subprocess, sys
for line in sys.stdin:
    command = ["bash", "-ec", json.loads(line)]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]))
'"""
DATABASE = """
conf=$(echo /etc/postgresql/*/main)
echo "listen_addresses = '*'" >>$conf/postgresql.conf
echo "host tasks tasks samenet scram-sha-256" >>$conf/pg_hba.conf
systemctl start postgresql
"""
JOIN = """
mkdir -p /etc/sbx/sbx.conf.d /etc/credstore
echo fleet >/etc/credstore/sbx.tasks.password
cat >/etc/sbx/sbx.conf.d/fleet.conf <<END
[Host]
TaskStore=postgresql://tasks@{address}/tasks
TaskLease=20s
TaskSlots=2
BootTimeout=10min
AgentTimeout=10min
[Sandbox]
Image=base
Timeout=1h
END
sbxctl run -- true
"""
# The database itself counts each write of a result.
AUDIT = """
CREATE TABLE results (task text, attempt bigint);
GRANT INSERT ON results TO tasks;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO results VALUES (NEW.id, NEW.attempt); RETURN NULL; END';
CREATE TRIGGER note AFTER UPDATE OF result ON sbx_tasks FOR EACH ROW EXECUTE FUNCTION note();
"""
# A guest's host name ends with the number of its attempt. Only the first attempt waits.
HELD = "mkfifo go; case $HOSTNAME in *-1) cat go; esac; echo held $HOSTNAME"


class Host:
    def __init__(self, stack, link, script):
        command = [LAB, "--link", link, script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.lab = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        stack.callback(self.lab.terminate)
        self.name, self.address = self("echo $HOSTNAME $SBX_LAB_ADDRESS").split()

    def __call__(self, script):
        print(json.dumps(script), file=self.lab.stdin, flush=True)
        assert select.select([self.lab.stdout], [], [], TIMEOUT)[0], script
        code, printed, complaint = json.loads(self.lab.stdout.readline())
        assert code == 0, (script, printed, complaint)
        return printed.strip()

    def sql(self, text, database="tasks"):
        psql = f"setpriv --reuid=postgres psql -XAtq -v ON_ERROR_STOP=1 {database}"
        return self(f"cd /; {psql} <<'END'\n{text}\nEND")

    def await_record(self, *matches):
        self(f"read -r _ < <(journalctl --follow --lines=all {' '.join(matches)})")

    def await_results(self, count):
        """Waits for the Nth task. Tasks run in order, so about that many have then finished."""
        oldest = self.sql(
            f"SELECT id FROM sbx_tasks WHERE priority = 0 ORDER BY seq LIMIT 1 OFFSET {count - 1}"
        )
        self(f"sbxctl task wait {oldest}")

    def hold_a_task(self):
        """Makes this host run a task that waits to be released. Other workers must be drained."""
        self("systemctl restart sbx-worker; sbxctl worker resume")
        task = self(f"sbxctl task submit --priority 1 --max-attempts 10 -- bash -c '{HELD}'")
        self.await_record(f"SBX_JOB={task}.1", "SBX_EVENT=execution_started")
        self("sbxctl worker drain --no-wait")
        return task


@pytest.fixture
def hosts(tmp_path):
    script = tmp_path / "shell"
    script.write_text(SHELL)
    with ExitStack() as stack:
        yield [Host(stack, f"fleet-{os.getpid()}", script) for _ in range(3)]


def test_every_task_has_exactly_one_result(hosts):
    home, killed, cut_off = hosts
    home(DATABASE)
    home.sql(
        "CREATE ROLE tasks LOGIN PASSWORD 'fleet'; CREATE DATABASE tasks OWNER tasks", "postgres"
    )
    for host in hosts:
        host(JOIN.format(address=home.address))
    lost, late = killed.hold_a_task(), cut_off.hold_a_task()
    home.sql(AUDIT)
    home("sbxctl worker drain")
    home(
        f"for n in $(seq {TASKS - 2}); do "
        "sbxctl task submit --max-attempts 10 --env N=$n -- "
        "bash -c 'echo $N $HOSTNAME; echo $N >n'; done"
    )
    home("systemctl restart sbx-worker")
    for host in hosts:
        home(f"sbxctl worker resume {host.name}")

    home.await_results(40)
    killed.lab.terminate()
    killed.lab.wait(TIMEOUT)

    home.await_results(80)
    cut_off("ip link set host0 down")
    cut_off(f"sbxctl exec {late}.1 -- bash -c 'until [ -p go ]; do :; done; : >go'")
    cut_off.await_record(f"SBX_JOB={late}.1", "SBX_EVENT=execution_ended", "SBX_EXECUTION=1")
    home(f"sbxctl task wait {late}")
    cut_off("ip link set host0 up")
    cut_off.await_record(f"SBX_JOB={late}.1", "SBX_STEP=rejected")

    home.await_results(200)
    home("systemctl restart postgresql")
    restarted = float(home("date +%s.%N"))

    ids = home.sql("SELECT id FROM sbx_tasks ORDER BY seq").split()
    printed = cut_off(f"for id in {' '.join(ids)}; do sbxctl task wait --json $id; done")
    tasks = [json.loads(line) for line in printed.splitlines()]
    results = Counter(home.sql("SELECT task FROM results").split())
    assert len(tasks) == TASKS and results == dict.fromkeys(ids, 1)
    for task, said in zip(tasks, ["held", "held", *range(1, TASKS - 1)], strict=True):
        assert (task["status"], task["exit_code"]) == ("exited", 0), task
        assert task["stdout"] == f"{said} {task['job'].replace('_', '-').replace('.', '-')}\n"
        assert task["results"]["complete"], task
    assert [task["id"] for task in tasks[:2]] == [lost, late]
    assert all(task["attempts"] > 1 and "stopped answering" in task["note"] for task in tasks[:2])
    assert {task["host"] for task in tasks} == {host.name for host in hosts}
    assert {task["host"] for task in tasks if task["started"] > restarted} == {
        home.name,
        cut_off.name,
    }
    workers = json.loads(home("sbxctl worker list --json"))
    states = {worker["host"]: worker["state"] for worker in workers}
    assert states == {home.name: "active", killed.name: "gone", cut_off.name: "active"}
    print(f"\nby host: {Counter(task['host'] for task in tasks)}")
    print(f"by attempts: {Counter(task['attempts'] for task in tasks)}")
