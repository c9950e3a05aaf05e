"""Commands, terminals, files and watches, as programs use them through E2B's own SDKs."""

import pytest

pytestmark = pytest.mark.image("dev")

PYTHON = """
    import asyncio, os, urllib.request
    import e2b

    def raised(kind, function, *arguments, **options):
        try:
            function(*arguments, **options)
        except kind as error:
            return error
        raise AssertionError(f"no {kind}")

    box = e2b.Sandbox.connect(os.environ["SANDBOX"])
    folder = os.environ["FOLDER"]
    assert box.files.make_dir(folder) and not box.files.make_dir(folder)

    result = box.commands.run("pwd; echo $A $E2B_SANDBOX", cwd=folder, envs={"A": "é"})
    assert result.stdout == f"/home/user/{folder}\\né true\\n", result
    assert raised(e2b.CommandExitException, box.commands.run, "exit 3").exit_code == 3
    raised(e2b.InvalidArgumentException, box.commands.run, "true", cwd="missing", background=True)

    reader = box.commands.run("cat", background=True, stdin=True, timeout=0)
    assert reader.pid in [each.pid for each in box.commands.list()]
    box.commands.send_stdin(reader.pid, "typed")
    assert next(iter(reader))[0] == "typed"
    assert reader.kill() and not box.commands.kill(4000000)

    terminal, shown = box.pty.create(e2b.PtySize(rows=24, cols=80), timeout=0), []
    box.pty.resize(terminal.pid, e2b.PtySize(rows=31, cols=101))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\\n")
    terminal.wait(on_pty=shown.append)
    assert b"31 101" in b"".join(shown), shown

    watch = box.files.watch_dir(folder)
    files = [{"path": f"{folder}/{name}", "data": name} for name in ("a b", "é")]
    assert [each.name for each in box.files.write_files(files)] == ["a b", "é"]
    assert {each.name for each in watch.get_new_events()} == {"a b", "é"}
    watch.stop()

    box.files.write(f"{folder}/packed", bytes(range(256)), gzip=True)
    assert box.files.read(f"{folder}/packed", format="bytes") == bytes(range(256))
    moved = box.files.rename(f"{folder}/a b", f"{folder}/below/c")
    assert (moved.size, moved.owner, moved.permissions) == (3, "user", "-rw-r--r--"), moved
    assert [each.name for each in box.files.list(folder, depth=2)] == ["below", "c", "packed", "é"]
    url = box.download_url(f"{folder}/é", use_signature_expiration=3600)
    assert urllib.request.urlopen(url).read().decode() == "é"

    async def watch_removal():
        same = await e2b.AsyncSandbox.connect(box.sandbox_id)
        events = asyncio.Queue()
        watch = await same.files.watch_dir(folder, events.put_nowait, timeout=0)
        await same.files.remove(f"{folder}/below")
        event = await events.get()
        await watch.stop()
        return event.name, event.type

    assert asyncio.run(watch_removal()) == ("below", e2b.FilesystemEventType.REMOVE)
    raised(e2b.NotFoundException, box.files.read, f"{folder}/below/c")
"""

JAVASCRIPT = """
    import assert from "node:assert/strict";
    import { CommandExitError, NotFoundError, Sandbox } from "e2b";

    const box = await Sandbox.connect(process.env.SANDBOX);
    assert.ok(await box.files.makeDir("js"));
    assert.equal((await box.commands.run("pwd", { cwd: "js" })).stdout, "/home/user/js\\n");
    await assert.rejects(box.commands.run("exit 3"), CommandExitError);

    const reader = await box.commands.run("cat", { background: true, stdin: true, timeoutMs: 0 });
    await box.commands.sendStdin(reader.pid, "typed");
    await box.commands.closeStdin(reader.pid);
    assert.equal((await reader.wait()).stdout, "typed");

    let shown = "";
    const onData = (data) => void (shown += Buffer.from(data));
    const terminal = await box.pty.create({ rows: 31, cols: 101, onData, timeoutMs: 0 });
    await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\\n"));
    await terminal.wait();
    assert.match(shown, /31 101/);

    const first = Promise.withResolvers();
    const watch = await box.files.watchDir("js", first.resolve, { timeoutMs: 0 });
    const files = [{ path: "js/é", data: "one" }, { path: "js/empty", data: "" }];
    const written = await box.files.write(files);
    assert.deepEqual(written.map((each) => each.path), ["/home/user/js/é", "/home/user/js/empty"]);
    assert.equal((await first.promise).name, "é");
    await watch.stop();

    const options = { gzip: true, metadata: { by: "js" } };
    await box.files.write("js/packed", new Blob(["two"]).stream(), options);
    const info = await box.files.getInfo("js/packed");
    assert.deepEqual([info.size, info.metadata, info.modifiedTime > 0], [3, { by: "js" }, true]);
    assert.equal(await box.files.read("js/empty"), "");
    await assert.rejects(box.files.read("js/missing"), NotFoundError);

    const body = new FormData();
    body.append("file", new Blob(["three"]), "ignored");
    assert.ok((await fetch(await box.uploadUrl("js/signed"), { method: "POST", body })).ok);
    assert.equal(await (await fetch(await box.downloadUrl("js/signed"))).text(), "three");
"""


@pytest.mark.parametrize(
    "client", [pytest.param(name, marks=pytest.mark.client(name)) for name in ("e2b", "e2b-old")]
)
def test_python(e2b, e2b_sandbox, client):
    e2b.python(PYTHON, client, SANDBOX=e2b_sandbox["sandboxID"], FOLDER=client)


@pytest.mark.client("e2b-js")
def test_javascript(e2b, e2b_sandbox):
    e2b.node(JAVASCRIPT, SANDBOX=e2b_sandbox["sandboxID"])
