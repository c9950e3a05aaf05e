// Writes the report on a cell of JavaScript: a line for each output, and a summary at the end.
//
// The host drops a line that breaks one of its limits (lib/wire/report.h), so this keeps within them.
"use strict";

const { Buffer } = require("buffer");
const fs = require("fs");
const util = require("util");

const REPORT_FD = 4;
const STDERR_FD = 2;
const TEXT_MAX = 1 << 20;
const FRAMES_MAX = 200;
const OUTPUTS_MAX = 1000;
const OUTPUT_BYTES_MAX = 43 << 20;
const DATA_VALUES_MAX = 90000;
const DATA_DEPTH_MAX = 48;
const INSPECT_OPTIONS = { depth: 4 };
const FRAME = /^\s+at (?:async )?(?:(.*) \()?(.*):(\d+):\d+\)?$/;

const cellName = (number) => `<cell-${number}>`;
// The host's JSON parser refuses a lone surrogate, and a trip through UTF-8 replaces it.
const wellFormed = (text) => Buffer.from(text).toString();
const isJsonType = (type) => type === "application/json" || type.endsWith("+json");

function cut(text) {
  if (text.length <= TEXT_MAX) return wellFormed(text);
  return `${wellFormed(text.slice(0, TEXT_MAX))}... (${text.length} characters)`;
}

function isContainer(value) {
  if (value === null || typeof value !== "object" || util.types.isProxy(value)) return false;
  return Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

// Whether JSON holds the value without loss. This runs no getter, and counts down `budget.values`.
function isData(value, budget, depth = 0) {
  if (--budget.values < 0 || depth > DATA_DEPTH_MAX) return false;
  if (value === null || typeof value === "boolean") return true;
  if (typeof value === "number") return Math.abs(value) < 2 ** 63;
  if (typeof value === "string") return wellFormed(value) === value;
  if (!isContainer(value) || (Array.isArray(value) && value.length > budget.values)) return false;
  return Object.keys(value).every((key) => {
    const member = Object.getOwnPropertyDescriptor(value, key).value;
    return !key.includes("\0") && wellFormed(key) === key && isData(member, budget, depth + 1);
  });
}

function write(fd, text) {
  const bytes = Buffer.from(text);
  for (let written = 0; written < bytes.length;) written += fs.writeSync(fd, bytes, written);
}

// The lines from the inspector's frames on are the runner's own.
function trimStack(stack) {
  const lines = stack.split("\n");
  const isRunners = (line) =>
    /^\s+at /.test(line) && (line.includes("node:inspector") || line.includes(__dirname));
  const end = lines.findIndex(isRunners);
  const lastInCell = lines.map((line) => line.includes("<cell-")).lastIndexOf(true);
  return lines.filter((line, i) => (end < 0 || i < end || i <= lastInCell) && !isRunners(line));
}

class Report {
  // `sources` maps the name of each cell to its text.
  constructor(number, sources) {
    this.sources = sources;
    this.summary = { execution_count: number, value: null, traceback: null };
    this.budget = { values: DATA_VALUES_MAX, bytes: OUTPUT_BYTES_MAX, outputs: OUTPUTS_MAX - 1 };
    this.hasWarned = false;
  }

  warn() {
    if (!this.hasWarned)
      write(
        STDERR_FD,
        "Some output was left out: it is too large or is no JSON; see sbx.eval(7)\n",
      );
    this.hasWarned = true;
  }

  // A value that does not fit takes nothing from the budget.
  takeAsData(value) {
    const trial = { values: this.budget.values };
    if (!isData(value, trial)) return false;
    this.budget.values = trial.values;
    return true;
  }

  bundleOf(value) {
    const bundle = { "text/plain": cut(util.inspect(value, INSPECT_OPTIONS)) };
    if (isContainer(value) && this.takeAsData(value)) bundle["application/json"] = value;
    return bundle;
  }

  copyBundle(given) {
    const bundle = {};
    for (const [type, content] of Object.entries(given)) {
      if (content instanceof Uint8Array) {
        const isText = type.startsWith("text/") || type.endsWith("+xml");
        bundle[type] = Buffer.from(content).toString(isText ? "utf8" : "base64");
      } else if (!isJsonType(type)) bundle[type] = wellFormed(String(content));
      else if (this.takeAsData(content)) bundle[type] = content;
      else this.warn();
    }
    return bundle;
  }

  // Returns false if there is no room for the output.
  writeOutput(line) {
    const text = `${JSON.stringify(line)}\n`;
    const size = Buffer.byteLength(text);
    if (size > this.budget.bytes) return false;
    this.budget.bytes -= size;
    write(REPORT_FD, text);
    return true;
  }

  display(value, { raw = false } = {}) {
    if (--this.budget.outputs < 0) return this.warn();
    const output = raw ? this.copyBundle(value) : this.bundleOf(value);
    if (!this.writeOutput({ output })) this.warn();
  }

  setValue(value) {
    if (value === undefined) return;
    const output = this.bundleOf(value);
    this.summary.value = output["text/plain"];
    if (!this.writeOutput({ output, main: true })) this.warn();
  }

  frameAt(file, line, name) {
    const code = (this.sources.get(file) ?? "").split("\n")[line - 1] ?? "";
    return { file: cut(file), line, function: cut(name || "<anonymous>"), code: cut(code.trim()) };
  }

  // `line` is where V8 says that the cell failed. A syntax error, or a value that is no Error, has
  // no stack that says so.
  setError(thrown, line) {
    const isError = util.types.isNativeError(thrown) || thrown instanceof Error;
    const message = isError ? String(thrown.message) : util.inspect(thrown);
    const lines = isError ? trimStack(String(thrown.stack ?? thrown)) : [`Uncaught ${message}`];

    const places = lines.map((text) => FRAME.exec(text)).filter(Boolean);
    const frames = places
      .slice(0, FRAMES_MAX)
      .map(([, name, file, at]) => this.frameAt(file, Number(at), name));
    if (frames.length === 0 && line) {
      const file = cellName(this.summary.execution_count);
      frames.push(this.frameAt(file, line));
      lines.push(`    at ${file}:${line}`);
    }
    // The frames go from the outermost call to the innermost, as Python's do.
    this.summary.traceback = {
      type: isError ? cut(String(thrown.name)) : "Uncaught",
      message: cut(message),
      frames: frames.reverse(),
      text: `${cut(lines.join("\n"))}\n`,
    };
  }

  finish() {
    write(REPORT_FD, JSON.stringify(this.summary));
  }
}

module.exports = { Report, cellName };
