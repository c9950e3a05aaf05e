"""What Inspect's own checks leave out, on real sandboxes."""

import platform
import time
from types import SimpleNamespace

import anyio
import pytest
import sbx
from inspect_ai._util.error import PrerequisiteError
from inspect_ai.util import (
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    override_sandbox_output_limit,
)
from lifecycle import anyio_backend, compose, leftovers, sample, shell, task  # noqa: F401
from sbx.inspect import _run

HERE, ELSEWHERE = ("amd64", "arm64") if platform.machine() == "x86_64" else ("arm64", "amd64")
SERVICE = f"""
image: base
platform: linux/{HERE}
mem_limit: 128m
user: "1000:1000"
working_dir: /srv/app
environment: [GREETING=hello]
extra_hosts: ["blocked.test:127.0.0.9"]
volumes: ["./given:/given:ro", "scratch:/scratch"]
command: sh -c 'echo $$$$ >server.pid; exec sleep 9999'
healthcheck: {{test: test -s server.pid, start_period: 5m}}
x-sbx:
  copy_mounts: true
  disk: 48m
  setup: cat /proc/sys/kernel/random/uuid >>set-up
"""


@pytest.fixture(scope="module")
async def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    (folder / "given").mkdir()
    (folder / "given/file").write_text("copied")
    config = compose(folder, SERVICE)
    async with task(config), sample(config) as first:
        yield SimpleNamespace(config=config, first=first)
    assert leftovers() == []


@pytest.fixture
def box(service):
    return service.first


async def test_the_compose_file_is_honoured(box):
    script = "id -u; pwd; echo $GREETING; getent hosts blocked.test; cat /given/file; >/scratch/a"
    seen = (await shell(box, script)).split()
    assert seen == ["1000", "/srv/app", "hello", "127.0.0.9", "blocked.test", "copied"]
    assert (box.sandbox.info["memory_mib"], box.sandbox.info["network"]) == (128, "none")
    assert box.sandbox.info["disk_mib"] == 48


async def test_samples_share_the_set_up_and_nothing_else(service):
    await service.first.write_file("later", "text")
    async with sample(service.config) as second:
        both = (service.first, second)
        # The server of the set-up runs on in each sample.
        made = [await shell(each, "kill -0 $(cat server.pid) && cat set-up") for each in both]
        assert made[0] == made[1] and len(made[0].split()) == 1
        identity = "cat /etc/hostname /etc/machine-id /proc/sys/kernel/random/boot_id"
        assert len({word for each in both for word in (await shell(each, identity)).split()}) == 6
        with pytest.raises(FileNotFoundError):
            await second.read_file("later")

        await second.sandbox.stop()
        for call in (second.exec(["true"]), second.read_file("set-up")):
            with pytest.raises(SandboxUnavailableError):
                await call
        with pytest.raises(ConnectionError):
            await second.connection()


async def test_a_bad_command_is_a_result_or_an_error_that_inspect_shows_the_model(box):
    assert (await box.exec(["no-such-program"])).returncode == 127
    assert (await box.exec(["true"], cwd="/missing")).returncode == 126
    assert (await box.exec(["echo", "x" * 200_000])).returncode == 126
    with pytest.raises(ValueError, match="embedded null byte"):
        await box.exec(["echo", "a\0b"])
    for call in (box.read_file("a", user="ghost"), box.write_file("a", "", user="ghost")):
        with pytest.raises(SandboxUserUnsupportedError):
            await call
    with pytest.raises(IsADirectoryError):
        await box.read_file(".")
    with pytest.raises(SandboxTimeoutError) as timeout:
        await box.exec(["sleep", "9999"], timeout=1)
    assert timeout.value.reason == "command"


async def test_long_output_keeps_its_end(box):
    with override_sandbox_output_limit(8, "exec"):
        assert await shell(box, "seq 100000; printf ééééend") == "ééend"


async def test_a_cancel_ends_the_command(box):
    await shell(box, "mkfifo begun")
    async with anyio.create_task_group() as group:
        group.start_soon(box.exec, ["sh", "-c", "echo $$ >begun; exec sleep 9999"], "input")
        pid = await shell(box, "cat begun")
        group.cancel_scope.cancel()
    await shell(box, f"while kill -0 {pid}; do sleep 0.1; done", timeout=240)


def test_a_lease_is_renewed_with_no_event_loop(monkeypatch):
    monkeypatch.setattr(_run, "RENEWAL_SECONDS", 0.1)
    with sbx.Client() as client, client.create_sandbox(memory_mib=128, ttl_seconds=240) as box:
        leases = _run.Leases()
        leases.ids.add(box.id)
        while box.refresh()["ttl_left_seconds"] <= 240:
            time.sleep(0.05)
        leases.close()


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("command: sh -c 'echo broken; exit 3'", r"(?s)command failed: .*code 3.*broken"),
        ("user: user:root", "its own group"),
        (f"platform: linux/{ELSEWHERE}", f"the host is linux/{HERE}"),
        ("network_mode: bridge", "may not reach the whole internet"),
        ("x-sbx: {grants: [ledger]}", "grants: .*ledger"),
    ],
)
async def test_a_set_up_that_fails_says_why(tmp_path, lines, complaint):
    check = "healthcheck: {test: [CMD, 'false'], start_period: 5m}"
    before = len(leftovers())
    with pytest.raises(PrerequisiteError, match=complaint):
        async with task(compose(tmp_path, f"image: base\nmem_limit: 128m\n{check}\n{lines}")):
            pass
    assert len(leftovers()) == before
