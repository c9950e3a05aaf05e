"""The short kinds of job. Each knows its answer, which has a word that no other job has."""

import time
from pathlib import Path

import sources
import world
from host import run, show, unit

from .job import CutShort, await_condition, is_running, require
from .truth import Wanted, exit_code_for

SHELL = ("--", "sh", "-c")
BASH = ("--", "bash", "-c")
NETWORK = ("--allow", f"{world.OTHER}:{world.ECHO} good.test:{world.SOURCE}")
UNANSWERED = 9
FILE_BYTES_MAX = 200_000
TIMED_OUT = Wanted("timed_out", None, None)


def says(job, code=0):
    return Wanted(exit_code=code, stdout=f"{job.word}\n")


def plain(job):
    code = job.random.choice((0, 0, 0, 1, 3, 124, 125))
    job.run(says(job, code), *SHELL, f"echo {job.word}; exit {code}")


def makes_a_file(job):
    """The script syncs, so a salvage has to find the whole file too."""
    size = job.random.randrange(1, FILE_BYTES_MAX // 17)
    script = f"yes {job.word} | head -n {size} >made && sync made . && echo {job.word}"
    return script, {job.folder / "made": f"{job.word}\n".encode() * size}


def results(job):
    script, files = makes_a_file(job)
    answer = job.run(says(job), "--results", job.folder, *SHELL, script)
    job.check_results(job.sandboxes[-1], answer, files)


def workspace(job):
    (job.folder / "given").write_text(f"{job.word}\n")
    job.run(says(job), "--workspace", job.folder, "--", "cat", "given")


def timeout(job):
    job.run(TIMED_OUT, "--timeout", "2s", "--", "sleep", "infinity")


def not_found(job):
    job.run(Wanted("failed", "not_found", None), "--", job.word)


def signalled(job):
    job.run(Wanted(reason="signal", exit_code=137), *SHELL, "kill -KILL $$")


def refused(job):
    job.run(Wanted("failed", "bad_image", None), "--image", job.word, "--", "true")


def network(job):
    script = f"exec 3<>/dev/tcp/{world.OTHER}/{world.ECHO}; echo {job.word} >&3; read -r line <&3; "
    script += f"! : 2>/dev/null <>/dev/tcp/{world.OTHER}/{world.GREETER} && echo $line"
    job.run(says(job), *NETWORK, *BASH, script)


def grant(job):
    body = sources.invocation("file", "SELECT upper(?) FROM items LIMIT 1", job.word)
    request = sources.format_request("POST", "/invoke", "%s", body, "Connection: close")
    script = 'exec 3<>/dev/tcp/proxy.internal/80; printf "$0" $JOB_TOKEN >&3; read -rd "" all <&3; '
    script += f"[[ $all = *{job.word.upper()}* ]] || exit {UNANSWERED}; echo {job.word}"
    wanted = Wanted(stdout=f"{job.word}\n", without_broker=Wanted(exit_code=UNANSWERED))
    answer = job.run(wanted, "--grant", "file", *BASH, script, request.decode())
    if answer["exit_code"] == UNANSWERED:
        raise CutShort("exited, with no rows from the broker")


def job_file(job):
    sandbox, path = job.sandbox, Path(f"/etc/sbx/jobs/{job.name}.conf")
    script, files = makes_a_file(job)
    sandbox.purpose = says(job, job.random.choice((0, 0, 0, 3)))
    script += f" && exit {sandbox.purpose.exit_code}"
    path.write_text(f"[Sandbox]\nExec=sh -c '{script}'\nResults={job.folder}\n")
    try:
        since = time.monotonic()
        # With --wait it would need the bus daemon, which a starved systemd can lose at a reload.
        started = job.client("systemctl", "start", unit(job.name))
        await_condition(lambda: has_settled(job.name), f"the end of {job.name}")
        record, result = job.status(sandbox), show(job.name, "Result")
    finally:
        path.unlink()
        run("systemctl", "reset-failed", unit(job.name))

    job.ledger.count_operation("job files", "start")
    if record.get("reason") == "no_sandbox":
        sandbox.abandoned = not started
        require(not started or job.ledger.disk_was_full(since), "there is no record", started)
        require(not started or started[0] != 0, "a job that never ran succeeded", started)
        raise CutShort("failed (no_space)" if started else "client killed")
    succeeded = record["exit_code"] == 0 and record.get("results", {}).get("complete", False)
    # A supervisor can be killed once it has written that all went well.
    if result != "signal" or not job.ledger.was_killed(sandbox):
        require((result == "success") == succeeded, f"systemd's result is {result}", record)
        require(not started or started[0] == 0 or not succeeded, f"it gave {started}", record)
    if record["executions"]:
        logged = job.ask_host("attach", job.name, "1")
    else:
        # It never ran, or it began on a full disk and has only the sandbox's ending.
        logged = record | {"stdout": "", "truncated": True, "rc": exit_code_for(record)}
    job.judge(sandbox, logged, sandbox.purpose, starting=True, since=since)
    job.check_results(sandbox, record, files)


def has_settled(name):
    if is_running(name) or show(name, "Job"):
        return False
    return show(name, "ActiveState") in ("inactive", "failed")


def held(job):
    data = job.random.randbytes(job.random.randrange(FILE_BYTES_MAX))
    (job.folder / "in").write_bytes(data)
    with job.held() as box:
        job.request(box, "cp", job.folder / "in", f"{box.name}:")
        since = time.monotonic()
        detached = job.detach(box, f"echo {job.word}; exit 5")
        job.exec(box, f"cat in in >out && echo {job.word}", says(job))
        job.attach(box, detached, says(job, 5), since)
        job.request(box, "cp", f"{box.name}:out", job.folder)
        job.results[job.folder / "out"] = data * 2


def cancelled(job):
    with job.held() as box:
        since = time.monotonic()
        endless = job.detach(box, "exec sleep infinity")
        job.request(box, "cancel", box.name, endless)
        job.attach(box, endless, Wanted("aborted", None, None), since)
        job.exec(box, "exec sleep infinity", TIMED_OUT, "--timeout", "1s")
