import { type Abortable, type Connection, wordsOf } from "./connection.js";
import { pathOf } from "./endpoint.js";
import { ApiError, TransportError } from "./errors.js";
import { Execution } from "./execution.js";
import { Files } from "./files.js";
import { Forward, type ForwardOptions, openPort, type PortConnection, streamPath } from "./port.js";
import { Result } from "./result.js";
import { Shell, type ShellOptions } from "./shell.js";
import type * as types from "./types.js";

/** Writes and reads concurrently, because a command may block until its output is read. */
async function converse(execution: Execution, input: string | Uint8Array, signal?: AbortSignal) {
  const written = execution.writeStdin(input, { close: true, signal }).catch((error: unknown) => {
    // The result will say what became of the sandbox.
    if (!(error instanceof ApiError && error.outcome)) throw error;
  });
  const [result] = await Promise.all([execution.wait({ signal }), written]);
  return result;
}

/** A microVM that stays up for several commands that share state. `await using` stops it. */
export class Sandbox extends Files implements AsyncDisposable {
  readonly id: string;
  readonly #connection: Connection;
  readonly #path: string;

  constructor(
    connection: Connection,
    public info: types.SandboxInfo,
  ) {
    const path = pathOf("/v1/sandboxes", info.id);
    super(connection, path);
    this.id = info.id;
    this.#connection = connection;
    this.#path = path;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async refresh(): Promise<types.SandboxInfo> {
    return (this.info = await this.#connection.call<types.SandboxInfo>("GET", this.#path));
  }

  /** What it uses now and has used in all. This is not activity, and does not wake it. */
  usage(): Promise<types.Usage> {
    return this.#connection.call("GET", `${this.#path}/usage`);
  }

  async stop(): Promise<void> {
    this.info = await this.#connection.call("DELETE", this.#path);
  }

  /** Makes the sandbox live for at least this long from now. */
  async extend(ttlSeconds: number): Promise<void> {
    this.info = await this.#connection.post(`${this.#path}/extend`, { ttl_seconds: ttlSeconds });
  }

  /** Changes the limits, the metadata or the network. What is left out stays as it is. */
  async update(options: types.UpdateOptions & Abortable): Promise<void> {
    this.info = await this.#connection.post(`${this.#path}/update`, options);
  }

  async pause(options: types.PauseOptions & Abortable = {}): Promise<void> {
    this.info = await this.#connection.post(`${this.#path}/pause`, options);
  }

  async resume(): Promise<void> {
    this.info = await this.#connection.call("POST", `${this.#path}/resume`);
  }

  /** Goes back to the snapshot with this id. A rollback that fails loses nothing. */
  async rollback(snapshot: string, options: Abortable = {}): Promise<void> {
    this.info = await this.#connection.create(`${this.#path}/rollback`, { ...options, snapshot });
  }

  /** Clones the sandbox. If one clone fails, none is kept. The caller must stop each. */
  async fork(options: types.ForkOptions & Abortable = {}): Promise<Sandbox[]> {
    const path = `${this.#path}/fork`;
    const clones = await this.#connection.create<{ data: types.SandboxInfo[] }>(path, options);
    return clones.data.map((info) => new Sandbox(this.#connection, info));
  }

  /** Connects to a port on the guest's loopback. If nothing listens, that is `port_closed`. */
  async connect(port: number, options: Abortable = {}): Promise<PortConnection> {
    return openPort(this.#connection, streamPath(this.#path, port), options);
  }

  /** Leads a local port, by default any free one, to a port in the guest. */
  async forward(port: number, options: ForwardOptions = {}): Promise<Forward> {
    const path = streamPath(this.#path, port);
    return Forward.open(() => openPort(this.#connection, path), options);
  }

  /** Gives a port a URL. Unless it is public, the URL has a token that is shown only now. */
  preview(port: number, options: types.PreviewOptions & Abortable = {}): Promise<types.Preview> {
    return this.#connection.post(`${this.#path}/previews`, { ...options, port });
  }

  listPreviews(): AsyncGenerator<types.Preview> {
    return this.#connection.items<types.Preview>(`${this.#path}/previews`);
  }

  /** Withdraws a token, or makes a public port private again. */
  async deletePreview(id: string): Promise<void> {
    await this.#connection.delete(pathOf("/v1/previews", id));
  }

  snapshot(options: types.SnapshotOptions & Abortable = {}): Promise<types.Snapshot> {
    return this.#connection.create("/v1/snapshots", { ...options, sandbox: this.id });
  }

  /** Runs a program, with no shell, to its end. If the signal aborts, it is cancelled. */
  async run(
    command: readonly string[],
    { input, signal, ...options }: types.RunOptions & Abortable = {},
  ): Promise<Result> {
    const members = { ...options, command: wordsOf(command), stdin: Boolean(input?.length) };
    return this.#complete("executions", members, signal, input);
  }

  /** Like run, for code that runs as a notebook's cell. Its context keeps its variables. */
  eval(code: string, { signal, ...options }: types.EvalOptions & Abortable = {}): Promise<Result> {
    return this.#complete("evals", { ...options, code }, signal);
  }

  async start(
    command: readonly string[],
    options: types.ExecutionOptions & Abortable = {},
  ): Promise<Execution> {
    return this.#start("executions", { ...options, command: wordsOf(command) });
  }

  startEval(code: string, options: types.EvalOptions & Abortable = {}): Promise<Execution> {
    return this.#start("evals", { ...options, code });
  }

  listContexts(): AsyncGenerator<types.ContextInfo> {
    return this.#connection.items(`${this.#path}/contexts`);
  }

  /** Drops a context's variables, and kills what it has started. */
  async restartContext(name = "default"): Promise<types.ContextInfo> {
    return this.#connection.call("POST", `${pathOf(`${this.#path}/contexts`, name)}/restart`);
  }

  /** Removes a context, if it exists, and kills what it has started. */
  async removeContext(name: string): Promise<void> {
    await this.#connection.delete(pathOf(`${this.#path}/contexts`, name));
  }

  /** Names a bash that keeps its folder, variables and functions. It makes no request. */
  shell(name = "default", options: ShellOptions = {}): Shell {
    return new Shell(name, options, {
      start: this.#start.bind(this),
      complete: this.#complete.bind(this),
      delete: (path) => this.#connection.delete(`${this.#path}/${path}`),
    });
  }

  listShells(): AsyncGenerator<types.ShellInfo> {
    return this.#connection.items(`${this.#path}/shells`);
  }

  async #start(collection: string, members: object): Promise<Execution> {
    const path = `${this.#path}/${collection}`;
    return new Execution(this.#connection, await this.#connection.create(path, members));
  }

  async #complete(
    collection: string,
    members: object,
    signal?: AbortSignal,
    input?: string | Uint8Array,
  ): Promise<Result> {
    let execution;
    try {
      execution = await this.#start(collection, { ...members, lossless: true, signal });
      return await (input?.length
        ? converse(execution, input, signal)
        : execution.wait({ signal }));
    } catch (error) {
      // Give the same result whether the sandbox ended just before the start or just after.
      if (error instanceof ApiError && error.outcome) return new Result(error.outcome);
      // After a TransportError a cancel would not get through either.
      if (!(error instanceof TransportError)) await execution?.cancel().catch(() => undefined);
      throw error;
    }
  }

  async getExecution(id: string): Promise<Execution> {
    const path = pathOf(`${this.#path}/executions`, id);
    return new Execution(this.#connection, await this.#connection.call("GET", path));
  }

  async *listExecutions(): AsyncGenerator<Execution> {
    const infos = this.#connection.items<types.ExecutionInfo>(`${this.#path}/executions`);
    for await (const info of infos) yield new Execution(this.#connection, info);
  }
}
