// Uses sbx through the official TypeScript client of MCP, old or new, and prints the agreed version.
// The argument is a JSON object. It has `command`, or `url` and `key`, and perhaps `mode` or `old`.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import process from "node:process";
import { URL } from "node:url";

const require = createRequire("/opt/clients/mcp-typescript/");
const { command, url, key, mode, old } = JSON.parse(process.argv[2]);
const modules = old
  ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
  : ["client", "client/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...modules.map((name) => require(`@modelcontextprotocol/${name}`)),
);

const SLOW = "sh -c 'echo $$ >/tmp/gate; exec sleep 1000'";
const AWKWARD = 'a "quote", a \\, a \u2028, é and \u{1f600}\n';
const timeout = 300_000;

const client = new Client({ name: "test", version: "1" }, mode && { versionNegotiation: { mode } });

function call(name, args, options = {}) {
  const params = { name, arguments: args };
  return old
    ? client.callTool(params, undefined, { timeout, ...options })
    : client.callTool(params, { timeout, ...options });
}

async function text(name, args) {
  const result = await call(name, args);
  assert.ok(!result.isError, JSON.stringify(result));
  return result.content[0].text;
}

async function useTheTools() {
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert.ok(names.includes("shell") && names.includes("run_code"), names.join());

  await text("shell", { command: "answer=42; mkfifo /tmp/gate" });
  assert.equal(await text("shell", { command: "echo $answer" }), "42\n");
  await text("write_file", { path: "note", content: AWKWARD });
  assert.equal(await text("shell", { command: "cat note" }), AWKWARD);
  assert.ok((await call("shell", { command: "(exit 3)" })).isError);
  // JavaScript makes such a string whenever it cuts a text in the middle of a character.
  await assert.rejects(call("shell", { command: "echo \ud83d" }), /cannot be read/);
}

async function cancelASlowCall() {
  const { promise: hasProgressed, resolve: onprogress } = Promise.withResolvers();
  const controller = new globalThis.AbortController();
  const slow = call("shell", { command: SLOW }, { onprogress, signal: controller.signal });
  await hasProgressed;
  const pid = Number(await text("shell", { command: "cat /tmp/gate" }));

  controller.abort("enough");
  await assert.rejects(slow, /enough/);
  await text("shell", { command: `tail --pid ${pid} -s 0.05 -f /dev/null` });
}

const transport = command
  ? new StdioClientTransport({ command: command[0], args: command.slice(1) })
  : new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { Authorization: `Bearer ${key}` } },
    });
// Both clients tell the transport which version they have agreed on.
const setVersion = transport.setProtocolVersion?.bind(transport);
let version;
transport.setProtocolVersion = (agreed) => {
  version = agreed;
  setVersion?.(agreed);
};

await client.connect(transport, { timeout });
await useTheTools();
await cancelASlowCall();
await transport.terminateSession?.();
await client.close();
process.stdout.write(`${version}\n`);
