"""The Python SDK's scenarios. The tests also run this with every await taken out."""

import asyncio
import inspect
import io
import os
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import sbx

EVERY_BYTE = bytes(range(256))
NOT_AT_FAULT = "the program is not at fault"


def sh(script):
    return ["sh", "-c", script]


@contextmanager
def raises(kind):
    caught = SimpleNamespace()
    try:
        yield caught
    except kind as error:
        caught.error = error
    else:
        raise AssertionError(f"no {kind.__name__}")


def complaint(result, kind):
    with raises(kind) as caught:
        result.check()
    assert type(caught.error) is kind and caught.error.result is result
    return str(caught.error)


async def shared(client):
    return await client.get_sandbox(os.environ["SANDBOX"])


async def hello(client):
    box = await shared(client)
    for word in ("one", "two", "three"):
        assert (await box.run(["echo", word])).stdout == f"{word}\n"
    assert (await client.health())["status"] == "ok"


async def statuses(client):
    box = await shared(client)
    result = (await box.run(sh("echo $A; pwd >&2; exit 3"), env={"A": "é"}, cwd="/tmp")).check()
    assert (result.exit_code, result.stdout, result.stderr) == (3, "é\n", "/tmp\n")
    assert (await box.run(sh("kill -9 $$"))).check().signal == 9
    late = await box.run(["sleep", "infinity"], timeout_seconds=0.1)
    assert NOT_AT_FAULT not in complaint(late, sbx.TimedOutError)
    assert "not_found" in complaint(await box.run(["no-such-program"]), sbx.FailedError)
    complaint(await box.run(["tail", "/dev/zero"]), sbx.OutOfMemoryError)
    execution = await box.start(["sleep", "infinity"])
    await execution.cancel()
    assert NOT_AT_FAULT in complaint(await execution.wait(), sbx.AbortedError)


async def shells(client):
    box = await shared(client)
    async with box.shell("my-shell", user="root") as shell:
        (await shell.run("cd /tmp; read x", input="kept\n")).check_success()
        late = await shell.run("sleep infinity", timeout_seconds=0.1)
        assert (late.status, late.state_lost) == ("timed_out", False)
        assert [(each["id"], each["user"]) async for each in box.list_shells()] == [
            ("my-shell", "root")
        ]
        result = await (await shell.start("echo $x $PWD; exit 3")).wait()
        assert (result.stdout, result.state_lost) == ("kept /tmp\n", True)
        with raises(sbx.ExitCodeError) as caught:
            result.check().check_success()
        assert "code 3" in str(caught.error)
    with raises(ValueError):
        box.shell("..")


async def contexts(client):
    box = await shared(client)
    (await box.run(sh("rm -f gate; mkfifo gate"))).check_success()
    code = "display(1); open('gate').read(); kept = 2; kept"
    execution = await box.start_eval(code)
    seen = []
    # The code goes on only after its first output has arrived here.
    async for output in execution.stream_outputs():
        seen.append(output)
        if len(seen) == 1:
            await box.run(sh(": >gate"))
    result = await execution.wait()
    assert seen == list(result.outputs) == [{"text/plain": "1"}, {"text/plain": "2"}]
    assert result.main_output == 1 and result.execution_count
    assert [each["id"] async for each in box.list_contexts()] == ["default"]

    (await box.eval("kept=3", context="mine", language="bash")).check_success()
    assert (await box.eval("echo x$kept", context="mine")).stdout == "x3\n"
    assert (await box.restart_context("mine"))["language"] == "bash"
    assert (await box.eval("echo x$kept", context="mine")).stdout == "x\n"
    await box.remove_context("mine")

    assert (await box.eval("", context="mine", language="no-such")).reason == "not_found"
    await box.remove_context("mine")
    with raises(sbx.ApiError) as caught:
        await box.restart_context("mine")
    assert caught.error.code == "no_context"


async def processes(client):
    box = await shared(client)
    execution = await box.start(sh("echo $$; read x; exec sleep infinity"), stdin=True, tag="mine")
    pid = execution.pid
    await anext(execution.stream())
    with raises(TimeoutError):
        await execution.wait(timeout_seconds=0.05)
    await execution.kill(signal.SIGUSR1)
    result = await execution.wait(timeout_seconds=200)
    assert (result.signal, result.stdout, execution.info["tag"]) == (10, f"{pid}\n", "mine")
    assert result.duration_seconds > 0.05 and result.cpu_seconds and result.memory_peak_bytes
    assert await box.run(["true"]) == await box.run(["true"])

    # The rest of the character is written only once its first byte has been read.
    execution = await box.start(
        sh("printf 'a\\303'; read x; printf '\\251\\r\\n\\nb\\342\\202'; echo e >&2"), stdin=True
    )
    texts = []
    async for piece in execution.stream_text():
        texts += [piece.text] if piece.stream == "stdout" else []
        await execution.close_stdin()
    assert (texts[0], "".join(texts)) == ("a", "aé\r\n\nb\ufffd")
    lines = [line.text async for line in execution.stream_lines() if line.stream == "stdout"]
    assert lines == ["aé", "", "b\ufffd"]


async def refusals(client):
    box = await shared(client)
    with raises(sbx.ApiError) as caught:
        await box.run(["true"], timeout_seconds=-1)
    error = caught.error
    assert (error.http_status, error.code, error.param) == (400, "bad_request", "timeout_seconds")
    assert error.request_id and error.request_id in str(error) and not error.retryable
    with raises(ValueError):
        await client.get_sandbox("../tasks")
    with raises(TypeError):
        await box.run("echo one string")
    async with sbx.AsyncClient(url="unix:/run/sbx/absent.sock", max_retries=1) as nowhere:
        with raises(sbx.TransportError):
            await nowhere.health()


async def files(client):
    box, name = await shared(client), "py/a b&c=d#e?%41+é"
    assert (await box.write_file(name, EVERY_BYTE, mode=0o600))["bytes"] == 256
    # A write with no mode keeps the file's own.
    await box.write_file(name, EVERY_BYTE)
    assert await box.read_file(name) == EVERY_BYTE
    result = await box.run([*sh('cat "$0"; stat -c %a "$0" >&2'), name])
    assert (result.stdout_bytes, result.stdout[-1], result.stderr) == (
        EVERY_BYTE,
        "\ufffd",
        "600\n",
    )
    tar = await box.read_archive("py")
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        assert [entry.size for entry in archive if entry.isfile()] == [256]
    await box.write_archive("copy", tar)
    assert await box.read_file(name.replace("py", "copy")) == EVERY_BYTE
    async with sbx.AsyncClient(max_bytes=100) as frugal:
        box = await shared(frugal)
        with raises(sbx.TooLargeError):
            await box.read_file(name)
        result = await box.run(["cat", name])
        assert (result.stdout_bytes, result.truncated) == (EVERY_BYTE[-100:], True)


async def folders(client):
    box, top = await shared(client), f"folders-{os.getpid()}"
    scratch = tempfile.TemporaryDirectory()
    local, long, large = Path(scratch.name), "n" * 200, b"large" * 500_000
    (local / "up/src/.git").mkdir(parents=True)
    (local / "up/src/\udcff").write_text("x = 1\n")
    (local / "up/src/\udcff").chmod(0o755)
    (local / "up" / long).write_bytes(large)
    (local / "up/inside").symlink_to(long)
    (local / "up/outside").symlink_to("/etc")

    assert (await box.upload(local / "up", top, exclude=[".git"]))["files"] == 4
    *others, odd = [entry async for entry in box.list_files(top, depth=2)]
    assert (len(others), odd["name"], odd["mode"], odd["owner"]) == (4, "\udcff", 0o755, "user")
    assert await box.edit(odd["path"], "1", "42") == 1
    (match,) = (await box.search(top, pattern=r"\d\d"))["matches"]
    assert (match["path"], match["text"]) == (odd["path"], "x = 42")
    assert await box.read_file(odd["path"], offset=-3, length=2) == b"42"

    await box.download(top, local / "down")
    assert (local / "down/inside").read_bytes() == large
    assert (local / "down/src/\udcff").stat().st_mode & 0o777 == 0o755
    assert len(os.listdir(local / "down")) == 3
    # A link that is in the way is not written through.
    (local / "trap").mkdir()
    (local / "trap/src").symlink_to(local / "up/src/.git")
    with raises(FileExistsError):
        await box.download(top, local / "trap")
    assert not os.listdir(local / "up/src/.git")
    await box.upload(local / "up" / long, f"{top}/one")
    await box.download(f"{top}/one", local / "new/one")
    assert (local / "new/one").read_bytes() == large
    # Reading this file fails, and that must cut the upload.
    with raises(OSError):
        await box.upload("/proc/self/mem", f"{top}/one")
    assert (await box.stat(f"{top}/one"))["size"] == len(large)

    async with await box.watch(top) as watcher:
        assert (await box.make_dir(f"{top}/new"))["type"] == "directory"
        async for event in watcher:
            assert event == {"type": "create", "name": "new"}
            assert await watcher.poll() == []
            await watcher.stop()
    assert len(await box.write_files({f"{top}/a": "", f"{top}/b": large, f"{top}/c": "c"})) == 3
    assert (await box.move(odd["path"], f"{top}/new/plain"))["size"] == 7
    with raises(sbx.ApiError) as caught:
        await box.remove(top)
    assert (caught.error.code, caught.error.errno) == ("folder_not_empty", "ENOTEMPTY")
    assert await box.remove(top, recursive=True)
    scratch.cleanup()


async def terminal(client):
    box = await shared(client)
    script = sh("read a; read b; echo $b$a $(stty size)")
    execution = await box.start(script, tty={"rows": 24, "columns": 80})
    await execution.resize(30, 100)
    await execution.write_stdin("x\n")
    await (await box.get_execution(execution.id)).write_stdin("y\n")
    whole = (await execution.wait()).stdout_bytes
    assert whole.endswith(b"yx 30 100\r\n"), whole
    assert b"".join([each.data async for each in execution.stream(stdout_offset=2)]) == whole[2:]
    assert not (await execution.write_stdin("late"))["open"]


async def large(client):
    data = os.urandom(3 << 20)
    result = await (await shared(client)).run(sh("cat; echo end >&2"), input=data)
    assert result.stdout_bytes == data and (result.stderr, result.truncated) == ("end\n", False)


async def restart(client):
    box = await shared(client)
    execution = await box.start(sh("echo 1; read a; echo $a >&2; cat; echo 3"), stdin=True)
    seen = []
    async for chunk in execution.stream():
        seen.append((chunk.stream, chunk.data))
        if len(seen) == 1:
            subprocess.run(["systemctl", "restart", "sbx-api.service"], check=True)
            await execution.write_stdin("2\n")
        elif len(seen) == 2:
            subprocess.run(["systemctl", "kill", "--signal=KILL", "sbx-api.service"], check=True)
            await execution.close_stdin()
    assert seen == [("stdout", b"1\n"), ("stderr", b"2\n"), ("stdout", b"3\n")], seen
    assert execution.info["outcome"]["exit_code"] == 0


async def interrupt(client):
    """The command writes 2M before it opens the gate, so Ctrl-C comes while the client reads."""
    box = await shared(client)
    await box.run(sh("rm -f gate; mkfifo gate"))

    def press_ctrl_c():
        with sbx.Client() as other:
            other.get_sandbox(box.id).run(["cat", "gate"])
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press_ctrl_c).start()
    with raises((KeyboardInterrupt, asyncio.CancelledError)):
        await box.run(sh("head -c 2M /dev/zero; : >gate; sleep infinity"))
    last = await anext(each async for each in box.list_executions() if "2M" in each.info["command"])
    assert (await last.refresh())["outcome"]["status"] == "aborted"


async def secrets(client):
    box, secret = await shared(client), os.urandom(8).hex()
    result = await box.run(
        sh("echo $S; sleep infinity"), secrets={"S": secret}, timeout_seconds=0.2
    )
    echoed = await box.run(sh("echo $S"), secrets={"S": secret})
    assert echoed.stdout == f"{secret}\n"
    shown = [repr(client), repr(box), repr(box.info), repr(echoed)]
    shown.append(complaint(result, sbx.TimedOutError))
    for settings in (
        {"api_key": secret},
        {"api_key": f"{secret}\nX: y"},
        {"url": f"http://user:{secret}@127.0.0.1"},
        {"url": "unix:/run/sbx/absent.sock", "max_retries": 0},
    ):
        with raises((ValueError, sbx.SbxError)) as caught:
            await shared(sbx.AsyncClient(**settings))
        shown += [repr(caught.error), *traceback.format_exception(caught.error)]
    assert secret not in str(shown) and os.environ["SBX_API_KEY"] not in str(shown)


async def evals(client):
    box = await shared(client)
    await (await box.start_eval("n = 6")).wait()
    result = await box.eval("print('é'); n * 7")
    assert (result.value, result.stdout, result.variables_kept) == ("42", "é\n", True)
    assert (await box.eval("1 / 0")).check().traceback["type"] == "ZeroDivisionError"
    drawn = await box.eval(
        "from matplotlib import pyplot; pyplot.figure(figsize=(1, 1)).text(0, 0, 'x')"
    )
    assert [figure[:4] for figure in drawn.figures] == [b"\x89PNG"]


async def lifecycle(client):
    options = {"metadata": {"for": "test"}, "ttl_seconds": 1000, "memory_mib": 128}
    async with await client.create_sandbox(**options) as box:
        await box.run(sh("echo once >>log"))
        await box.extend(5000)
        assert box.info["ttl_left_seconds"] > 1000 and box.info["metadata"] == {"for": "test"}
        (clone,) = await box.fork()
        assert [each.id async for each in client.list_sandboxes()] == [clone.id, box.id]
        labels = {"a=b": "c&é", "empty": ""}
        await clone.update(metadata=labels, ttl_seconds=900, network="none")
        assert clone.info["ttl_left_seconds"] <= 900 and clone.info["metadata"] == labels
        since = box.info["created"]
        matching = client.list_sandboxes(metadata=labels, state="running", created_after=since)
        assert [each.id async for each in matching] == [clone.id]
        await clone.update(metadata={})
        assert [each async for each in client.list_sandboxes(metadata={"empty": ""})] == []
        assert await clone.read_file("log") == b"once\n"
        await clone.stop()

        snapshot = await box.snapshot()
        assert [each["id"] async for each in client.list_snapshots()] == [snapshot["id"]]
        assert (await client.get_snapshot(snapshot["id"]))["image"] == "base"
        await box.write_file("log", "spoilt")
        await box.rollback(snapshot["id"])
        assert await box.read_file("log") == b"once\n"
        await client.delete_snapshot(snapshot["id"])
        assert [each async for each in client.list_snapshots()] == []

        await box.pause()
        assert (await box.run(["true"])).reason == "paused"
        await box.resume()
        execution = await box.start(["sleep", "infinity"])
    assert (await box.refresh())["state"] == "ended"
    for result in (await execution.wait(), await box.run(["true"])):
        assert NOT_AT_FAULT in complaint(result, sbx.VanishedError) and result.reason == "stopped"
    with raises(sbx.ApiError) as caught:
        await box.read_file("log")
    assert (caught.error.code, caught.error.outcome["reason"]) == ("sandbox_ended", "stopped")


async def saved_disks(client):
    async with await client.create_sandbox() as box:
        assert (await box.snapshot(disks_only=True))["disks_only"]
        execution = await box.start(["sleep", "infinity"])
        await box.pause(disks_only=True)
        assert (await execution.wait()).reason == "rebooted"


async def sleeper(client):
    box = await client.create_sandbox(
        memory_mib=128, idle_seconds=0.5, on_idle="pause", sleep_ttl_seconds=600
    )
    await box.run(sh("echo once >>log"))
    while (await box.refresh())["state"] != "paused":
        time.sleep(0.1)
    assert box.info["on_idle"] == "pause"
    assert await box.read_file("log") == b"once\n"
    await box.stop()


async def aliases(client):
    box = await client.get_or_create_sandbox("chat:7", memory_mib=128)
    again = await client.get_or_create_sandbox("chat:7")
    assert (box.info["existed"], again.info["existed"], again.id) == (False, True, box.id)
    assert (await client.find_sandbox("chat:7")).info["alias"] == "chat:7"
    usage = await box.usage()
    assert usage["current"]["cpu_percent"] >= 0 < usage["guest_reported"]["memory_used_bytes"]
    await box.stop()
    assert (await box.usage())["total"]["cpu_seconds"] >= usage["total"]["cpu_seconds"] > 0
    with raises(sbx.ApiError) as caught:
        await client.find_sandbox("chat:7")
    assert caught.error.code == "no_sandbox"
    with raises(ValueError):
        await client.find_sandbox("../tasks")


async def tasks(client):
    assert (await client.storage())["limit_bytes"] == 256 << 30
    assert "base" in [image["id"] async for image in client.list_images()]
    inputs = [{"path": "in", "content_base64": EVERY_BYTE}]
    task = await client.create_task(sh("tee out <in; echo é >&2; exit 4"), files=inputs)
    result = (await task.wait()).check()
    assert (result.exit_code, result.stdout_bytes, result.stderr) == (4, EVERY_BYTE, "é\n")
    assert await task.read_file("out") == EVERY_BYTE and EVERY_BYTE in await task.read_archive()
    endless = await client.create_task(["sleep", "infinity"])
    with raises(TimeoutError):
        await endless.wait(timeout_seconds=0)
    await (await client.get_task(endless.id)).cancel()
    complaint(await endless.wait(), sbx.AbortedError)
    assert [each.id async for each in client.list_tasks()] == [endless.id, task.id]
    await task.delete()
    assert [each.id async for each in client.list_tasks(state="finished")] == [endless.id]


async def volumes(client):
    with raises(sbx.ApiError):
        await client.create_volume("data", b"not a tar", size_mib=16)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(EVERY_BYTE)
        data = await client.create_volume("data", folder, size_mib=16)
        assert [each.id async for each in client.list_volumes()] == [data.id]

        box = await client.create_sandbox(volumes=[data.at("/data")])
        (await box.run(["cp", "/data/in", "/data/out"])).check_success()
        saved = await box.snapshot()
        assert (await client.get_volume("data")).info["users"][0]["id"] == box.id
        await box.stop()
        await data.download("out", Path(folder, "out"))
        assert Path(folder, "out").read_bytes() == EVERY_BYTE
    await data.delete()

    task = await client.create_task(["cat", "/data/out"], snapshot=saved["id"])
    assert (await task.wait()).stdout_bytes == EVERY_BYTE
    await client.delete_snapshot(saved["id"])


async def novelties(client):
    result = await (await shared(client)).run(["sleep", "infinity"], timeout_seconds=0.1)
    assert "melted" in complaint(result, sbx.OutcomeError)
    with raises(sbx.ApiError) as caught:
        await client.get_sandbox("sb_0")
    assert caught.error.code == "mislaid"


def use_forwards(forward, refusing):
    with socket.create_connection((forward.host, forward.port)) as local:
        local.sendall(b"count\n" + EVERY_BYTE * 4096)
        local.shutdown(socket.SHUT_WR)
        assert local.makefile().read() == str(1 << 20)
    with socket.create_connection((forward.host, forward.port)) as local:
        local.sendall(b"reset\n")
        assert local.recv(4) == b"half"
        local.sendall(b"!")
        with raises(ConnectionResetError):
            local.recv(1)
    with (
        raises(ConnectionResetError),
        socket.create_connection((refusing.host, refusing.port)) as local,
    ):
        local.recv(1)


async def ports(client):
    """The server is tests/e2e/port_server.pl."""
    box = await shared(client)
    async with await box.connect(3000) as connection:
        await connection.write(b"echo\n" + EVERY_BYTE * 512)
        await connection.close_write()
        echoed = b""
        while data := await connection.read(5000):
            echoed += data
        assert echoed == EVERY_BYTE * 512
    async with await box.connect(3000) as connection:
        await connection.write("reset\n")
        assert await connection.read() == b"half"
        await connection.write("!")
        with raises(sbx.TransportError):
            await connection.read()
    with raises(sbx.ApiError) as caught:
        await box.connect(3999)
    assert caught.error.code == "port_closed"

    async with await box.forward(3000) as forward, await box.forward(3999) as refusing:
        if inspect.iscoroutinefunction(ports):
            await asyncio.to_thread(use_forwards, forward, refusing)
        else:
            use_forwards(forward, refusing)
    assert (forward.last_error, refusing.last_error.code) == (None, "port_closed")
    with raises(ConnectionRefusedError):
        socket.create_connection((forward.host, forward.port))


async def previews(client):
    box = await shared(client)
    made = await box.preview(3000, lifetime_seconds=600)
    assert made["origin"].startswith("http://3000-")
    assert made["url"] == f"{made['origin']}/?sbx_token={made['token']}"
    assert [listed["id"] async for listed in box.list_previews()] == [made["id"]]
    await box.delete_preview(made["id"])
    assert [listed async for listed in box.list_previews()] == []
    with raises(sbx.ApiError) as caught:
        await box.preview(3000, public=True)
    assert caught.error.code == "not_allowed"


async def images(client):
    log = []
    built = await client.build_image("app:v1", os.environ["CONTEXT"], on_log=log.append)
    assert "nothing has changed" in "".join(log)

    assert (await client.tag_image(built["id"], "copy"))["names"] == ["app:v1", "copy"]
    assert (await client.get_image("copy"))["id"] == built["id"]
    assert [image["id"] async for image in client.list_images()][-1] == built["id"]
    await client.delete_image("copy")
    with raises(sbx.ApiError) as caught:
        await client.warm_image("copy")
    assert caught.error.code == "no_image"

    with raises(sbx.ApiError) as caught:
        await client.build_image("other", os.environ["CONTEXT"], file="absent")
    assert caught.error.http_status == 400


async def rate_limit(client):
    async with sbx.AsyncClient(max_retries=0) as hasty:
        with raises(sbx.ApiError) as caught:
            for _ in range(1000):
                await anext(hasty.list_images())
    assert caught.error.code == "rate_limited" and caught.error.retry_after_seconds > 0
    assert await anext(client.list_images())


async def untrusted(client):
    with raises(sbx.TransportError) as caught:
        await client.health()
    assert not caught.error.retryable and "certificate" in str(caught.error)


async def main(name):
    async with sbx.AsyncClient() as client:
        await globals()[name](client)
    print(name, "passed")


if inspect.iscoroutine(started := main(sys.argv[1])):
    asyncio.run(started)
