// Runs the cells of a JavaScript context. agent/cell-node.c starts this, and is the other side.
//
// A call arrives on descriptor 3 as NUL-terminated KEY=VALUE fields, of which the last is empty. The
// answer is one byte, the exit code. Descriptor 4 takes the report, and 5 is for cell-stopper.cjs.
//
// A cell runs in the inspector's REPL mode, as code in a browser's console does. That is how V8
// allows `await` at the top level, and a `const` that an earlier cell has declared.
"use strict";

// A cell may declare any global name for itself, so this file takes what it can from modules.
const { Buffer } = require("buffer");
const fs = require("fs");
const inspector = require("inspector");
const Module = require("module");
const net = require("net");
const path = require("path");
const process = require("process");
const { setImmediate } = require("timers");
const util = require("util");
const { Worker } = require("worker_threads");

const { IMPORT_FUNCTION, rewriteImports } = require("./cell-imports.cjs");
const { Report, cellName } = require("./cell-report.cjs");

const CALLS_FD = 3;
const OBJECT_GROUP = "cell";
const RECEIVER = "sbx.receive";
// The releases of V8 differ in what they say when cell-stopper.cjs has stopped a cell.
const WAS_STOPPED = /terminated|Internal error/;

// process.exit() throws this, so that it ends the cell and not the context.
class ExitRequest {
  constructor(code) {
    this.code = code;
  }
}

const session = new inspector.Session();
const calls = new net.Socket({ fd: CALLS_FD, readable: true, writable: true });
const exitProcess = process.exit.bind(process);
const sources = new Map();
let cellCount = 0;
let current = null; // The report of the cell that runs, if one does.
let sandboxVariables = null;
let hiddenVariables = new Map();

function parseFields(text) {
  const fields = { env: new Map(), call_env: new Map() };
  const split = (field) => {
    const equals = field.indexOf("=");
    return [field.slice(0, equals), field.slice(equals + 1)];
  };
  for (const [key, value] of text.split("\0").map(split)) {
    if (key === "env" || key === "call_env") fields[key].set(...split(value));
    else fields[key] = value;
  }
  return fields;
}

// A variable of the sandbox is set only when it has changed, so that a cell's own value stays.
function setVariables(fields) {
  for (const [name, value] of fields.env) {
    if (sandboxVariables && sandboxVariables.get(name) !== value) process.env[name] = value;
  }
  sandboxVariables = fields.env;
  for (const [name, value] of fields.call_env) {
    hiddenVariables.set(name, process.env[name]);
    process.env[name] = value;
  }
}

function restoreVariables() {
  for (const [name, value] of hiddenVariables) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  hiddenVariables = new Map();
}

function defineGlobal(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

// A cell finds modules as a file in the current folder would.
function defineLoaders() {
  const file = path.resolve("[cell]");
  const importer = new Module(file);
  importer._compile("module.exports = (name, options) => import(name, options);", file);

  defineGlobal(IMPORT_FUNCTION, importer.exports);
  defineGlobal("require", Module.createRequire(file));
  defineGlobal("__dirname", path.dirname(file));
  defineGlobal("__filename", file);
}

// Turns the inspector's description of a value back into the value. The session is in this thread,
// so it answers at once.
function unwrap({ objectId, unserializableValue, value }) {
  let received;
  defineGlobal(RECEIVER, (real) => (received = real));
  session.post(
    "Runtime.evaluate",
    { expression: `this["${RECEIVER}"]`, objectGroup: OBJECT_GROUP },
    (_, found) =>
      session.post("Runtime.callFunctionOn", {
        objectId: found.result.objectId,
        functionDeclaration: "function (real) { this(real); }",
        arguments: [{ objectId, unserializableValue, value }],
      }),
  );
  delete globalThis[RECEIVER];
  return received;
}

// A cell that was interrupted may still come to its end later, and must not end another cell then.
function finish(report, code) {
  if (report !== current) return;
  report.finish();
  current = null;
  restoreVariables();
  session.post("Runtime.releaseObjectGroup", { objectGroup: OBJECT_GROUP });
  calls.write(Buffer.from([code]));
}

function fail(report, thrown, place) {
  if (report === null || report !== current) return;
  if (thrown instanceof ExitRequest) return finish(report, thrown.code);
  report.setError(thrown, place);
  finish(report, 1);
}

// Node.js announces a rejection that nobody handles only after the pending callbacks have run.
function succeed(report, value) {
  if (report !== current) return;
  report.setValue(value);
  setImmediate(() => finish(report, Number(process.exitCode) || 0));
}

// A cell often ends with a call such as main(), so a promise that it ends with is awaited.
async function takeResult(report, { result, exceptionDetails }) {
  if (exceptionDetails) {
    return fail(
      report,
      unwrap(exceptionDetails.exception || result),
      exceptionDetails.lineNumber + 1,
    );
  }
  const value = unwrap(result);
  succeed(report, util.types.isPromise(value) ? await value : value);
}

function evaluate(report, fields) {
  const name = cellName(cellCount);
  const source = fs.readFileSync(fields.source, "utf8").replace(/^\uFEFF/, "");
  sources.set(name, source);

  process.exitCode = undefined;
  setVariables(fields);
  if (fields.folder) process.chdir(fields.folder);
  defineLoaders();
  const request = {
    expression: `${rewriteImports(source)}//# sourceURL=${name}`,
    replMode: true,
    awaitPromise: true,
    objectGroup: OBJECT_GROUP,
  };
  session.post("Runtime.evaluate", request, (error, answer) => {
    if (error) fail(report, WAS_STOPPED.test(error.message) ? interruption() : error);
    else takeResult(report, answer).catch((thrown) => fail(report, thrown));
  });
}

function runCell(fields) {
  cellCount++;
  const report = new Report(cellCount, sources);
  current = report;
  try {
    evaluate(report, fields);
  } catch (thrown) {
    fail(report, thrown);
  }
}

function interruption() {
  const error = new Error("the cell was interrupted");
  error.name = "Interrupted";
  error.stack = String(error);
  return error;
}

// The inspector must forget a cell that may never end. Otherwise it calls back when the cell's
// promise is collected, in the middle of other code, and newer releases of V8 then abort.
function interrupt() {
  if (!current) return;
  fail(current, interruption());
  session.disconnect();
  session.connect();
}

function display(value, options) {
  if (current) current.display(value, options);
}

function startStopper() {
  const answers = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  const stopper = new Worker(path.join(__dirname, "cell-stopper.cjs"), { workerData: answers });
  stopper.on("message", () => {
    Atomics.add(answers, 0, 1);
    Atomics.notify(answers, 0);
  });
}

function takeCalls() {
  let unread = Buffer.alloc(0);
  calls.on("data", (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    const end = unread.indexOf("\0\0");
    if (end < 0) return;
    const fields = parseFields(unread.toString("utf8", 0, end));
    unread = Buffer.alloc(0);
    // Code that is stopped takes its callers with it, and this stream must not be among them.
    setImmediate(runCell, fields);
  });
  calls.on("close", () => exitProcess(0));
}

function main() {
  // A cell's output must be in the pipes when its answer is sent.
  for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);
  // A process that a cell forks gets these options.
  process.execArgv = [];
  process.argv.length = 1;

  process.exit = (code = process.exitCode) => {
    throw new ExitRequest(Number(code) || 0);
  };
  process.on("SIGINT", interrupt);
  process.on("uncaughtException", (thrown) => fail(current, thrown));
  process.on("unhandledRejection", (thrown) => fail(current, thrown));
  defineGlobal("display", display);
  defineGlobal("module", new Module("[cell]"));
  defineGlobal("exports", globalThis.module.exports);

  session.connect();
  startStopper();
  takeCalls();
}

main();
