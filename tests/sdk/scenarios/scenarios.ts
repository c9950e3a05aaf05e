// The TypeScript SDK's scenarios.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import * as fs from "node:fs";
import type { Duplex } from "node:stream";
import { inspect } from "node:util";

import * as sbx from "sbx-sdk";

const EVERY_BYTE = Buffer.from([...Array(256).keys()]);
const NOT_AT_FAULT = /the program is not at fault/;
const FOREVER = ["sleep", "infinity"];
const client = new sbx.Client();

const sh = (script: string) => ["sh", "-c", script];
const shared = (through = client) => through.getSandbox(process.env.SANDBOX ?? "");

async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

const ids = async (items: AsyncIterable<{ id: string }>) => (await all(items)).map(({ id }) => id);

function complaint(result: sbx.Result, kind: typeof sbx.OutcomeError): string {
  try {
    result.check();
  } catch (error) {
    assert(error instanceof sbx.OutcomeError && error.result === result);
    assert.equal(error.constructor, kind);
    return error.message;
  }
  assert.fail(`no ${kind.name}`);
}

const scenarios: Record<string, () => Promise<void>> = {
  async hello() {
    const box = await shared();
    for (const word of ["one", "two", "three"]) {
      assert.equal((await box.run(["echo", word])).stdout, `${word}\n`);
    }
    assert.equal((await client.health()).status, "ok");
  },

  async statuses() {
    const box = await shared();
    const result = await box.run(sh("echo $A; pwd >&2; exit 3"), { env: { A: "é" }, cwd: "/tmp" });
    assert.deepEqual([result.check().exitCode, result.stdout, result.stderr], [3, "é\n", "/tmp\n"]);
    assert.equal((await box.run(sh("kill -9 $$"))).check().signal, 9);
    const late = await box.run(FOREVER, { timeout_seconds: 0.1 });
    assert.doesNotMatch(complaint(late, sbx.TimedOutError), NOT_AT_FAULT);
    assert.match(complaint(await box.run(["no-such-program"]), sbx.FailedError), /not_found/);
    complaint(await box.run(["tail", "/dev/zero"]), sbx.OutOfMemoryError);
    const execution = await box.start(FOREVER);
    await execution.cancel();
    assert.match(complaint(await execution.wait(), sbx.AbortedError), NOT_AT_FAULT);
  },

  async shells() {
    const box = await shared();
    const shell = box.shell("my-shell", { user: "root" });
    (await shell.run("cd /tmp; read x", { input: "kept\n" })).checkSuccess();
    const late = await shell.run("sleep infinity", { timeout_seconds: 0.1 });
    assert.deepEqual([late.status, late.stateLost], ["timed_out", false]);
    const open = (await all(box.listShells())).map(({ id, user }) => [id, user]);
    assert.deepEqual(open, [["my-shell", "root"]]);
    const result = await (await shell.start("echo $x $PWD; exit 3")).wait();
    assert.deepEqual([result.stdout, result.stateLost], ["kept /tmp\n", true]);
    assert.throws(() => result.check().checkSuccess(), sbx.ExitCodeError);
    await shell.close();
    assert.throws(() => box.shell(".."), TypeError);
  },

  async contexts() {
    const box = await shared();
    (await box.run(sh("rm -f gate; mkfifo gate"))).checkSuccess();
    const execution = await box.startEval("display(1); open('gate').read(); 2");
    const seen = [];
    // The code goes on only after its first output has arrived here.
    for await (const output of execution.streamOutputs()) {
      if (seen.push(output) === 1) await box.run(sh(": >gate"));
    }
    const result = await execution.wait();
    assert.deepEqual(seen, [{ "text/plain": "1" }, { "text/plain": "2" }]);
    assert.deepEqual([result.outputs, result.mainOutput], [seen, 1]);
    assert(result.executionCount);
    const names = (await all(box.listContexts())).map(({ id }) => id);
    assert.deepEqual(names, ["default"]);

    const mine = { context: "mine", language: "bash" };
    (await box.eval("kept=3", mine)).checkSuccess();
    assert.equal((await box.eval("echo x$kept", mine)).stdout, "x3\n");
    assert.equal((await box.restartContext("mine")).language, "bash");
    assert.equal((await box.eval("echo x$kept", mine)).stdout, "x\n");
    await box.removeContext("mine");

    const unknown = await box.eval("", { context: "mine", language: "no-such" });
    assert.equal(unknown.reason, "not_found");
    await box.removeContext("mine");
    await assert.rejects(box.restartContext("mine"), { code: "no_context" });
  },

  async processes() {
    const box = await shared();
    let execution = await box.start(sh("echo $$; read x"), { stdin: true });
    const { pid } = execution;
    for await (const chunk of execution.stream()) if (chunk.data.length > 0) break;
    await assert.rejects(execution.wait({ timeout_seconds: 0.05 }), sbx.StillRunningError);
    await execution.kill("USR1");
    const result = await execution.wait({ timeout_seconds: 200 });
    assert.deepEqual([result.signal, result.stdout], [10, `${pid}\n`]);
    assert(result.durationSeconds && result.cpuSeconds && result.memoryPeakBytes);

    // The rest of the character is written only once its first byte has been read.
    const split = "printf 'a\\303'; read x; printf '\\251\\r\\n\\nb\\342\\202'; echo e >&2";
    execution = await box.start(sh(split), { stdin: true });
    const texts = [];
    for await (const { stream, text } of execution.streamText()) {
      if (stream === "stdout") texts.push(text);
      await execution.closeStdin();
    }
    assert.deepEqual([texts[0], texts.join("")], ["a", "aé\r\n\nb\ufffd"]);
    const lines = (await all(execution.streamLines())).filter(({ stream }) => stream === "stdout");
    const found = lines.map(({ text }) => text);
    assert.deepEqual(found, ["aé", "", "b\ufffd"]);
  },

  async refusals() {
    const box = await shared();
    await assert.rejects(box.run(["true"], { timeout_seconds: -1 }), {
      name: "ApiError",
      httpStatus: 400,
      code: "bad_request",
      param: "timeout_seconds",
      requestId: /./,
      retryable: false,
    });
    await assert.rejects(client.getSandbox("../tasks"), TypeError);
    await assert.rejects(box.run("echo one string" as never), TypeError);
    const nowhere = new sbx.Client({ url: "unix:/run/sbx/absent.sock", maxRetries: 1 });
    await assert.rejects(nowhere.health(), sbx.TransportError);
  },

  async files() {
    const [box, name] = [await shared(), "ts/a b&c=d#e?%41+é"];
    assert.equal((await box.writeFile(name, EVERY_BYTE, { mode: 0o600 })).bytes, 256);
    // A write with no mode keeps the file's own.
    await box.writeFile(name, EVERY_BYTE);
    assert.deepEqual(await box.readFile(name), EVERY_BYTE);
    const result = await box.run([...sh('cat "$0"; stat -c %a "$0" >&2'), name]);
    assert.deepEqual([result.stdoutBytes, result.stderr], [EVERY_BYTE, "600\n"]);
    await box.writeArchive("ts-copy", await box.readArchive("ts"));
    assert.deepEqual(await box.readFile(name.replace("ts", "ts-copy")), EVERY_BYTE);
    const frugal = await shared(new sbx.Client({ maxBytes: 100 }));
    await assert.rejects(frugal.readFile(name), sbx.TooLargeError);
    const cut = await frugal.run(["cat", name]);
    assert.deepEqual([cut.stdoutBytes, cut.truncated], [EVERY_BYTE.subarray(-100), true]);
  },

  async folders() {
    const [box, top] = [await shared(), "folders-ts"];
    const local = fs.mkdtempSync("/tmp/folders");
    const [long, large] = ["n".repeat(200), Buffer.alloc(2_500_000, "large")];
    const oddIn = (folder: string) => Buffer.from(`${local}/${folder}/src/\xff`, "latin1");
    fs.mkdirSync(`${local}/up/src/.git`, { recursive: true });
    fs.writeFileSync(oddIn("up"), "x = 1\n", { mode: 0o755 });
    fs.writeFileSync(`${local}/up/${long}`, large);
    fs.symlinkSync(long, `${local}/up/inside`);
    fs.symlinkSync("/etc", `${local}/up/outside`);

    assert.equal((await box.upload(`${local}/up`, top, { exclude: [".git"] })).files, 4);
    const listed = await all(box.listFiles(top, { depth: 2 }));
    const { mode, owner, path_base64 } = listed[4];
    assert.deepEqual([listed.length, mode, owner], [5, 0o755, "user"]);
    const odd = Buffer.from(path_base64 ?? "", "base64");
    assert.equal(await box.edit(odd, "1", "42"), 1);
    const [match] = (await box.search(top, { pattern: "\\d\\d" })).matches;
    assert.deepEqual([match.path_base64, match.text], [path_base64, "x = 42"]);
    assert.equal(String(await box.readFile(odd, { offset: -3, length: 2 })), "42");

    await box.download(top, `${local}/down`);
    assert(fs.readFileSync(`${local}/down/inside`).equals(large));
    assert.equal(fs.statSync(oddIn("down")).mode & 0o777, 0o755);
    assert.equal(fs.readdirSync(`${local}/down`).length, 3);
    // A link that is in the way is not written through.
    fs.mkdirSync(`${local}/trap`);
    fs.symlinkSync(`${local}/up/src/.git`, `${local}/trap/src`);
    await assert.rejects(box.download(top, `${local}/trap`), { code: "EEXIST" });
    assert.deepEqual(fs.readdirSync(`${local}/up/src/.git`), []);
    await box.upload(`${local}/up/${long}`, `${top}/one`);
    await box.download(`${top}/one`, `${local}/new/one`);
    assert(fs.readFileSync(`${local}/new/one`).equals(large));
    // Reading this file fails, and that must cut the upload.
    await assert.rejects(box.upload("/proc/self/mem", `${top}/one`), { code: "EIO" });
    assert.equal((await box.stat(`${top}/one`)).size, large.length);

    const watcher = await box.watch(top);
    assert.equal((await box.makeDir(`${top}/new`)).type, "directory");
    for await (const event of watcher) {
      assert.deepEqual(event, { type: "create", name: "new" });
      assert.deepEqual(await watcher.poll(), []);
      await watcher.stop();
    }
    const files = { [`${top}/a`]: "", [`${top}/b`]: large, [`${top}/c`]: "c" };
    assert.equal((await box.writeFiles(files)).length, 3);
    assert.equal((await box.move(odd, `${top}/new/plain`)).size, 7);
    await assert.rejects(box.remove(top), { code: "folder_not_empty", errno: "ENOTEMPTY" });
    assert(await box.remove(top, { recursive: true }));
    fs.rmSync(local, { recursive: true });
  },

  async terminal() {
    const box = await shared();
    const script = sh("read a; read b; echo $b$a $(stty size)");
    const execution = await box.start(script, { tty: { rows: 24, columns: 80 } });
    await execution.resize(30, 100);
    await Promise.all([execution.writeStdin("x"), execution.writeStdin("\n")]);
    await (await box.getExecution(execution.id)).writeStdin("y\n");
    const { stdout } = await execution.wait();
    assert.match(stdout, /yx 30 100\r\n$/);
    const chunks = await all(execution.stream({ stdout_offset: 2 }));
    assert.equal(chunks.map(({ data }) => data).join(""), stdout.slice(2));
    assert.equal((await execution.writeStdin("late")).open, false);
  },

  async large() {
    const input = randomBytes(3 << 20);
    const result = await (await shared()).run(sh("cat; echo end >&2"), { input });
    assert(result.stdoutBytes.equals(input));
    assert.deepEqual([result.stderr, result.truncated], ["end\n", false]);
  },

  async restart() {
    const script = sh("echo 1; read a; echo $a >&2; cat; echo 3");
    const execution = await (await shared()).start(script, { stdin: true });
    const seen = [];
    for await (const { stream, data } of execution.stream()) {
      seen.push(`${stream} ${data}`);
      if (seen.length === 1) {
        execFileSync("systemctl", ["restart", "sbx-api.service"]);
        await execution.writeStdin("2\n");
      } else if (seen.length === 2) {
        execFileSync("systemctl", ["kill", "--signal=KILL", "sbx-api.service"]);
        await execution.closeStdin();
      }
    }
    assert.deepEqual(seen, ["stdout 1\n", "stderr 2\n", "stdout 3\n"]);
    assert.equal(execution.info.outcome.exit_code, 0);
  },

  // The command writes 2M before it opens the gate, so the abort comes while the client is reading.
  async interrupt() {
    const [box, controller] = [await shared(), new AbortController()];
    await box.run(sh("rm -f gate; mkfifo gate"));
    const script = sh("head -c 2M /dev/zero; : >gate; sleep infinity");
    const running = box.run(script, { signal: controller.signal });
    await box.run(["cat", "gate"]);
    controller.abort(new Error("enough"));
    await assert.rejects(running, { message: "enough" });
    const last = (await all(box.listExecutions())).find(({ info }) => info.command.includes("2M"));
    assert.equal((await last?.refresh())?.outcome.status, "aborted");
  },

  async secrets() {
    const [box, secret] = [await shared(), randomBytes(8).toString("hex")];
    const echoed = await box.run(sh("echo $S"), { secrets: { S: secret } });
    assert.equal(echoed.stdout, `${secret}\n`);
    const shown: unknown[] = [client, box, echoed, new sbx.OutcomeError(echoed)];
    for (const options of [
      { apiKey: secret },
      { apiKey: `${secret}\nX: y` },
      { url: `http://user:${secret}@127.0.0.1` },
      { url: "unix:/run/sbx/absent.sock", maxRetries: 0 },
    ]) {
      const attempt = async () => shared(new sbx.Client(options));
      await assert.rejects(attempt, (error) => shown.push(error) > 0);
    }
    const text = inspect(shown, { depth: null }) + JSON.stringify(shown);
    assert(!text.includes(secret) && !text.includes(process.env.SBX_API_KEY ?? ""));
  },

  async evals() {
    const box = await shared();
    await (await box.startEval("n = 7")).wait();
    const result = await box.eval("print('é'); n * 7");
    assert.deepEqual([result.value, result.stdout, result.variablesKept], ["49", "é\n", true]);
    assert.equal((await box.eval("1 / 0")).check().traceback?.type, "ZeroDivisionError");
    const { figures } = await box.eval(
      "from matplotlib import pyplot; pyplot.figure(figsize=(1, 1)).text(0, 0, 'x')",
    );
    assert.equal(figures.map((figure) => figure.subarray(1, 4)).join(), "PNG");
  },

  async lifecycle() {
    const options = { metadata: { for: "test" }, ttl_seconds: 1000, memory_mib: 128 };
    const box = await client.createSandbox(options);
    await box.run(sh("echo once >>log"));
    await box.extend(5000);
    assert((box.info.ttl_left_seconds ?? 0) > 1000 && box.info.metadata.for === "test");
    {
      await using clone = (await box.fork())[0];
      assert.deepEqual(await ids(client.listSandboxes()), [clone.id, box.id]);
      const metadata = { "a=b": "c&é", empty: "" };
      await clone.update({ metadata, ttl_seconds: 900, network: "none" });
      assert((clone.info.ttl_left_seconds ?? Infinity) <= 900);
      const filter = { metadata, state: "running", created_after: box.info.created } as const;
      assert.deepEqual(await ids(client.listSandboxes(filter)), [clone.id]);
      await clone.update({ metadata: {} });
      assert.deepEqual(await ids(client.listSandboxes({ metadata: { empty: "" } })), []);
      assert.equal(String(await clone.readFile("log")), "once\n");
    }
    assert.deepEqual(await ids(client.listSandboxes()), [box.id]);

    const snapshot = await box.snapshot();
    assert.deepEqual(await ids(client.listSnapshots()), [snapshot.id]);
    assert.equal((await client.getSnapshot(snapshot.id)).image, "base");
    await box.writeFile("log", "spoilt");
    await box.rollback(snapshot.id);
    assert.equal(String(await box.readFile("log")), "once\n");
    await client.deleteSnapshot(snapshot.id);
    assert.deepEqual(await ids(client.listSnapshots()), []);

    await box.pause();
    assert.equal((await box.run(["true"])).reason, "paused");
    await box.resume();
    const execution = await box.start(FOREVER);
    await box.stop();
    assert.equal((await box.refresh()).state, "ended");
    for (const result of [await execution.wait(), await box.run(["true"])]) {
      assert.match(complaint(result, sbx.VanishedError), NOT_AT_FAULT);
      assert.equal(result.reason, "stopped");
    }
    await assert.rejects(box.readFile("log"), { code: "sandbox_ended" });
  },

  async saved_disks() {
    await using box = await client.createSandbox();
    assert((await box.snapshot({ disks_only: true })).disks_only);
    const execution = await box.start(FOREVER);
    await box.pause({ disks_only: true });
    assert.equal((await execution.wait()).reason, "rebooted");
  },

  async sleeper() {
    await using box = await client.createSandbox({
      memory_mib: 128,
      idle_seconds: 0.5,
      on_idle: "pause",
      sleep_ttl_seconds: 600,
    });
    await box.run(sh("echo once >>log"));
    while ((await box.refresh()).state !== "paused") {
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    assert.equal(box.info.on_idle, "pause");
    assert.equal(String(await box.readFile("log")), "once\n");
  },

  async aliases() {
    const box = await client.getOrCreateSandbox("chat:7", { memory_mib: 128 });
    const again = await client.getOrCreateSandbox("chat:7");
    assert.deepEqual([box.info.existed, again.info.existed, again.id], [false, true, box.id]);
    assert.equal((await client.findSandbox("chat:7")).info.alias, "chat:7");
    const usage = await box.usage();
    assert(usage.current && usage.guest_reported?.memory_used_bytes && usage.total.cpu_seconds);
    await box.stop();
    assert((await box.usage()).total.cpu_seconds >= usage.total.cpu_seconds);
    await assert.rejects(client.findSandbox("chat:7"), { code: "no_sandbox" });
    await assert.rejects(client.findSandbox("../tasks"), TypeError);
  },

  async tasks() {
    assert.equal((await client.storage()).limit_bytes, 256 * 2 ** 30);
    assert((await ids(client.listImages())).includes("base"));
    const files = [{ path: "in", content_base64: EVERY_BYTE }];
    const task = await client.createTask(sh("tee out <in; echo é >&2; exit 4"), { files });
    const result = (await task.wait()).check();
    assert.deepEqual([result.exitCode, result.stdoutBytes, result.stderr], [4, EVERY_BYTE, "é\n"]);
    assert.deepEqual(await task.readFile("out"), EVERY_BYTE);
    assert((await task.readArchive()).includes(EVERY_BYTE));
    const endless = await client.createTask(FOREVER);
    await assert.rejects(endless.wait({ signal: AbortSignal.abort() }), { name: "AbortError" });
    await (await client.getTask(endless.id)).cancel();
    complaint(await endless.wait(), sbx.AbortedError);
    assert.deepEqual(await ids(client.listTasks()), [endless.id, task.id]);
    await task.delete();
    assert.deepEqual(await ids(client.listTasks({ state: "finished" })), [endless.id]);
  },

  async volumes() {
    const folder = fs.mkdtempSync("/tmp/volume");
    fs.writeFileSync(`${folder}/in`, EVERY_BYTE);
    const notTar = client.createVolume("data", { source: `${folder}/in`, size_mib: 16 });
    await assert.rejects(notTar, { httpStatus: 400 });
    const data = await client.createVolume("data", { source: folder, size_mib: 16 });
    fs.rmSync(folder, { recursive: true });
    assert.deepEqual(await ids(client.listVolumes()), [data.id]);

    const box = await client.createSandbox({ volumes: [data.at("/data")] });
    (await box.run(["cp", "/data/in", "/data/out"])).checkSuccess();
    const saved = await box.snapshot();
    assert.equal((await client.getVolume("data")).info.users[0]?.id, box.id);
    await box.stop();
    assert.deepEqual(await data.readFile("out"), EVERY_BYTE);
    await data.delete();

    const task = await client.createTask(["cat", "/data/out"], { snapshot: saved.id });
    assert.deepEqual((await task.wait()).stdoutBytes, EVERY_BYTE);
    await client.deleteSnapshot(saved.id);
  },

  async novelties() {
    const result = await (await shared()).run(FOREVER, { timeout_seconds: 0.1 });
    assert.match(complaint(result, sbx.OutcomeError), /melted/);
    await assert.rejects(client.getSandbox("sb_0"), { code: "mislaid" });
  },

  // The server is tests/e2e/port_server.pl.
  async ports() {
    const box = await shared();
    const data = randomBytes(1 << 20);
    const checkEcho = async (stream: Duplex) => {
      stream.write("echo\n");
      assert(data.equals(Buffer.concat(await all<Buffer>(stream.end(data)))));
    };
    const provokeReset = async (stream: Duplex) => {
      stream.write("reset\n");
      await once(stream, "data");
      stream.write("!");
      await once(stream, "end");
    };
    await checkEcho(await box.connect(3000));
    await assert.rejects(provokeReset(await box.connect(3000)), sbx.TransportError);
    await assert.rejects(box.connect(3999), { code: "port_closed" });

    const [forward, refusing] = [await box.forward(3000), await box.forward(3999)];
    const dial = ({ host, port }: sbx.Forward) => connect({ host, port, allowHalfOpen: true });
    await checkEcho(dial(forward));
    await assert.rejects(provokeReset(dial(forward)), { code: "ECONNRESET" });
    await assert.rejects(all(dial(refusing)), { code: "ECONNRESET" });
    assert.match(String(refusing.lastError), /port_closed/);
    await Promise.all([forward.close(), refusing.close()]);
    await assert.rejects(all(dial(forward)), { code: "ECONNREFUSED" });
  },

  async previews() {
    const box = await shared();
    const made = await box.preview(3000, { lifetime_seconds: 600 });
    assert.match(made.origin, /^http:\/\/3000-/);
    assert.equal(made.url, `${made.origin}/?sbx_token=${made.token}`);
    assert.deepEqual(await ids(box.listPreviews()), [made.id]);
    await box.deletePreview(made.id);
    assert.deepEqual(await ids(box.listPreviews()), []);
    await assert.rejects(box.preview(3000, { public: true }), { code: "not_allowed" });
  },

  async images() {
    const context = process.env.CONTEXT;
    const log: string[] = [];
    const built = await client.buildImage("app:v1", { context, onLog: (line) => log.push(line) });
    assert.match(log.join(), /nothing has changed/);

    assert.deepEqual((await client.tagImage(built.id, "copy")).names, ["app:v1", "copy"]);
    assert.equal((await client.getImage("copy")).id, built.id);
    assert.equal((await ids(client.listImages())).at(-1), built.id);
    await client.deleteImage("copy");
    await assert.rejects(client.warmImage("copy"), { code: "no_image" });
    const absent = client.buildImage("other", { context, file: "absent" });
    await assert.rejects(absent, { httpStatus: 400 });
  },

  async rate_limit() {
    const hasty = new sbx.Client({ maxRetries: 0 });
    const flood = async () => {
      for (let count = 0; count < 1000; count++) await hasty.listImages().next();
    };
    await assert.rejects(flood, { code: "rate_limited", retryAfterSeconds: 1 });
    assert.notDeepEqual(await ids(client.listImages()), []);
  },

  async untrusted() {
    await assert.rejects(client.health(), { retryable: false, message: /certificate/ });
  },
};

await scenarios[process.argv[2]]();
console.log(process.argv[2], "passed");
