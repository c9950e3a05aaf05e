"""After the soak, compares the host's record of each job with what its clients were told."""

from collections import defaultdict

from host import journal, sbxctl_json

from .job import Violation, require
from .truth import DIED, STOPPED, ending_of, is_as_wanted


def endings_in_journal():
    """By invocation: the ending that was logged last, and how often the run was released."""
    endings, releases = {}, defaultdict(int)
    for event in journal(*(f"SBX_EVENT={event}" for event in ("refused", "ended", "released"))):
        if event["SBX_EVENT"] == "released":
            releases[event["SBX_INVOCATION"]] += 1
        else:
            endings[event["SBX_INVOCATION"]] = event.get("SBX_STATUS"), event.get("SBX_REASON")
    return endings, releases


def is_true(ledger, sandbox, record):
    ending, ran = ending_of(record), bool(record["executions"])
    full = ledger.disk_was_full(sandbox.created, sandbox.left)
    if sandbox.purpose:
        if is_as_wanted(record, ledger.adjust(sandbox.purpose, record, sandbox.created)):
            return True
        if ending == ("exited", "disk_full"):
            return full
    if ending == STOPPED:
        return not sandbox.purpose or (not ran and (sandbox.abandoned or sandbox.unstarted))
    # A client that dies in mid-start has the launcher stop the unit, before there is a supervisor.
    if ending == ("failed", "boot_failed") and sandbox.abandoned and not ran:
        return True
    return ledger.explains(sandbox, ending, sandbox.created, starting=not ran)


def check_executions(ledger, sandbox, record):
    full = ledger.disk_was_full(sandbox.created, sandbox.left)
    kept = {each["id"]: each for each in sbxctl_json("logs", sandbox.name)}
    for execution, told in sandbox.answers.items():
        # An execution that began on a full disk has no record. Only its client got the answer.
        if execution not in kept:
            require(full or ending_of(told) == DIED, "an execution is lost", told)
            continue
        now = kept[execution]
        same = all(now[key] == told[key] for key in ("status", "reason", "exit_code"))
        require(same, f"the client was told {told}, and the record says", now)
        whole = now["stdout"] == told["stdout"] or (full and now["truncated"])
        require(whole or ending_of(told) == DIED, f"the client got {told}, and the record has", now)
    require("running" not in (each["status"] for each in kept.values()), "still running", record)
    # Its client is gone, so the record is the only place for its answer.
    if sandbox.abandoned and record["status"] == "exited" and not full:
        wanted = ledger.adjust(sandbox.purpose, record, sandbox.created)
        require(kept["1"]["stdout"] == wanted.stdout, "the output is lost", kept)


def check_sandbox(ledger, sandbox, endings, releases):
    if not sandbox.name:
        return
    record = sbxctl_json("status", sandbox.name)
    if record["reason"] == "no_sandbox":
        never_began = sandbox.abandoned or ledger.disk_was_full(sandbox.created, sandbox.left)
        require(never_began and not sandbox.answers, "the record is lost", record)
        return
    require(record.get("state") == "ended", "it has not ended", record)
    require(is_true(ledger, sandbox, record), "no fault accounts for the record", record)
    ending = ending_of(record)
    require(sandbox.told in (None, ending), f"the client was told {sandbox.told}", record)
    require("service_result" in record, "there is no verdict", record)
    logged = endings.get(record["invocation"]), releases[record["invocation"]]
    require(logged == (ending, 1), f"the journal has {logged}", record)
    check_executions(ledger, sandbox, record)
    ledger.count("Checked", "records")


def check_box(ledger, box):
    """A story stops each of its sandboxes, unless a kill comes first."""
    record = sbxctl_json("status", box.name)
    if record["reason"] == "no_sandbox":
        require(ledger.disk_was_full(box.created), "the record is lost", record)
        return
    require(record.get("state") == "ended", "it has not ended", record)
    if ending_of(record) == DIED:
        require(ledger.run_was_killed(record["invocation"]), "it died by itself", record)
    else:
        require(not box.died, "its user was told that it had died", record)
        require(ending_of(record) == STOPPED, "no fault accounts for the record", record)
    require(all(each["status"] != "running" for each in record["executions"]), "running", record)
    ledger.count("Checked", "records")


def check_journal(ledger, endings, releases):
    """This covers every run, also those of tasks, of builders and of the pool's members."""
    for event in journal("SBX_EVENT=started"):
        invocation, name = event["SBX_INVOCATION"], event.get("SBX_JOB")
        if name and (invocation not in endings or releases[invocation] != 1):
            logged = endings.get(invocation), releases[invocation]
            ledger.violation(name, f"the journal has {logged} for the run {invocation}")
        ledger.count("Checked", "runs in the journal")
    for invocation, ending in endings.items():
        if ending == DIED and not ledger.run_was_killed(invocation):
            ledger.violation(f"the run {invocation}", "it is logged as dead, and was not killed")


def check(ledger, jobs):
    endings, releases = endings_in_journal()
    check_journal(ledger, endings, releases)
    for job in jobs:
        try:
            for sandbox in job.sandboxes:
                check_sandbox(ledger, sandbox, endings, releases)
            for box in job.boxes:
                check_box(ledger, box)
            for path, content in job.results.items():
                require(path.exists() and path.read_bytes() == content, "a result is lost", path)
                ledger.count("Checked", "result files")
        except Violation as violation:
            ledger.violation(job.name, violation)
