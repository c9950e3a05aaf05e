"""What root leaves to processes that have given it up."""

import pwd
import re
from pathlib import Path

import pytest
from host import events, output, run, unit

LIBEXEC = "/usr/libexec/sbx"
READ_SEARCH_ONLY = f"{1 << 2:016x}"


def traced_prepare(trace):
    strace = f"/usr/bin/strace -f -o {trace} -e trace=openat,setresuid,execve"
    # The unit's filter has no ptrace.
    return (
        "[Service]\nSystemCallFilter=\nExecStartPre=\n"
        f"ExecStartPre={strace} {LIBEXEC}/sbx-disk prepare %i\n"
    )


def uids_by_call(trace):
    """Each call in the trace, with the uid that its process had taken, or None for its parent's."""
    uids = {}
    for line in trace.read_text().splitlines():
        pid, call = line.split(maxsplit=1)
        if taken := re.match(r"setresuid\((\d+),.* = 0", call):
            uids[pid] = int(taken[1])
        yield uids.get(pid), call


def test_root_reads_no_configuration_and_bakes_nothing(name, job, drop_in, tmp_path):
    workspace = tmp_path / "workspace"
    workspace.mkdir(mode=0o700)
    (workspace / "private").touch(mode=0o000)
    variables = tmp_path / "variables"
    variables.write_text("WORD=hidden\n")
    variables.chmod(0o600)
    job(
        f"Image=base\nWorkspace={workspace}\nEnvironmentFile={variables}\n"
        """Exec=sh -c 'test -e private && test "$WORD" = hidden'"""
    )
    trace = tmp_path / "trace"
    drop_in(unit(name), traced_prepare(trace))
    output("systemctl", "start", "--wait", unit(name))

    calls = list(uids_by_call(trace))
    reader = pwd.getpwnam("sbx-reader").pw_uid
    for file in ("/sbx.conf", f"/{name}.conf", "/variables", "/manifest.json", "/sbx@.service"):
        assert {uid for uid, call in calls if f'{file}"' in call} == {reader}, file
    (baker,) = {uid for uid, call in calls if '/sbx-bake"' in call}
    assert baker not in (None, 0, reader)
    # The control: the trace does show what root opens.
    assert {uid for uid, call in calls if 'admission.lock"' in call} == {None}


def test_the_launcher_has_its_configuration_read_by_another_user():
    assert run("sbxctl", "run", "--image", "nonesuch", "true").returncode == 125
    pid = output("systemctl", "show", "-P", "MainPID", "sbx-launch-config.service").strip()
    status = dict(
        line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    assert set(status["Uid"].split()) == {str(pwd.getpwnam("sbx-launch-config").pw_uid)}
    assert status["CapPrm"] == READ_SEARCH_ONLY

    output("systemctl", "kill", "--signal=KILL", "sbx-launch-config.service")
    assert "no image 'nonesuch'" in run("sbxctl", "run", "--image", "nonesuch", "true").stderr


def test_a_reader_cannot_write_to_a_jobs_saves(create):
    """Its capability takes it past the closed folder above."""
    saves = Path(f"/var/lib/sbx/snapshots/.saves/{create('--image', 'base').name}.job")
    as_reader = [
        *("setpriv", "--reuid=sbx-reader", "--regid=sbx-reader", "--clear-groups"),
        *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
    ]
    assert run(*as_reader, "touch", saves / "memory").returncode != 0
    # The control: only the mode stops it.
    saves.chmod(0o777)
    output(*as_reader, "touch", saves / "memory")


def test_a_bad_value_for_a_service_refuses_no_start(configure):
    configure("[Host]\nTaskLease=soon\nAPIMaxTransfer=plenty\nBrokerRate=fast\n").chmod(0o600)
    assert output("sbxctl", "run", "--image", "base", "echo", "started").strip() == "started"


def test_a_bad_value_for_the_broker_refuses_a_grant(name, job, configure):
    source = Path(f"/etc/sbx/sources/{name}.conf")
    source.write_text("[Source]\nType=sqlite\nPath=/srv/absent.db\n")
    try:
        configure("[Host]\nBrokerRate=fast\n")
        job(f"Image=base\nGrant={name}\nExec=true")
        assert run("systemctl", "start", "--wait", unit(name)).returncode != 0
    finally:
        source.unlink()
    assert "BrokerRate=fast" in events(name, "refused")[-1]["MESSAGE"]


@pytest.mark.parametrize("line", ["TaskLeese=1min", "MaxMemry=1G"])
def test_an_unknown_key_refuses_every_start(configure, line):
    configure(f"[Host]\n{line}\n")
    refused = run("sbxctl", "run", "--image", "base", "true")
    assert refused.returncode == 125
    assert "unknown key" in refused.stderr
