import { randomUUID } from "node:crypto";

import {
  type Abortable,
  BYTES,
  bytesOf,
  type Connection,
  decode,
  LONGEST_REPLY_BYTES,
  Retries,
} from "./connection.js";
import { pathOf, type Query } from "./endpoint.js";
import { ApiError, StillRunningError, TransportError } from "./errors.js";
import { type Chunk, Result, Tail } from "./result.js";
import { LineReader, read, type Text, TextReader } from "./text.js";
import type { ExecutionInfo, InputState, StreamEvent } from "./types.js";

const INPUT_PIECE_BYTES = 1 << 20;
// The server sends a comment on a stream that has been silent for 15 s.
const STREAM_SILENCE_SECONDS = 60;
// A stream that lasted this long counts as working, even if the command wrote nothing.
const STEADY_MS = 10_000;
const LONGEST_WAIT_SECONDS = 300;
export const DATA_FIELD = "data:";

export interface WaitOptions extends Abortable {
  /** Throw a StillRunningError after this long. The execution goes on. */
  timeout_seconds?: number;
}

export interface KillOptions {
  /** All of the execution's processes, which is the default, or its first alone. */
  whom?: "all" | "main";
}

export interface StreamOptions extends WaitOptions {
  /** How many bytes of stdout to skip. */
  stdout_offset?: number;
  stderr_offset?: number;
}

export interface OutputsOptions extends WaitOptions {
  /** How many outputs to skip. */
  offset?: number;
}

/** Half a line is never yielded. */
export async function* linesOf(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let start: Buffer[] = [];
  let size = 0;
  for await (let piece of body) {
    for (let end; (end = piece.indexOf("\n")) >= 0; piece = piece.subarray(end + 1)) {
      yield Buffer.concat([...start, piece.subarray(0, end)]);
      [start, size] = [[], 0];
    }
    start.push(piece);
    size += piece.length;
    if (size > LONGEST_REPLY_BYTES) {
      throw new TransportError(`an event has more than ${LONGEST_REPLY_BYTES} bytes`, false);
    }
  }
}

/** A command, a call to a shell or an eval. It runs whether or not its output is read. */
export class Execution {
  readonly id: string;
  readonly #connection: Connection;
  readonly #path: string;
  #lastWrite: Promise<unknown> = Promise.resolve();
  // What a wait had read when it timed out. The host may no longer have that output.
  #readSoFar?: Record<Chunk["stream"], Tail>;

  constructor(
    connection: Connection,
    public info: ExecutionInfo,
  ) {
    this.id = info.id;
    this.#connection = connection;
    this.#path = pathOf(`${pathOf("/v1/sandboxes", info.sandbox)}/executions`, info.id);
  }

  /** In the guest. It is undefined if the program never started. */
  get pid(): number | undefined {
    return this.info.pid;
  }

  async refresh(): Promise<ExecutionInfo> {
    return (this.info = await this.#connection.call<ExecutionInfo>("GET", this.#path));
  }

  /** Yields the output, and reconnects if need be. Afterwards, `info` has the outcome. */
  async *stream(options: StreamOptions = {}): AsyncGenerator<Chunk> {
    const { signal, timeout_seconds, ...offsets } = options;
    for await (const event of this.#follow(offsets, { signal, timeout_seconds })) {
      if ("stream" in event) yield event;
    }
  }

  /** Like stream, but yields an eval's outputs as they are made. */
  async *streamOutputs(options: OutputsOptions = {}): AsyncGenerator<Record<string, unknown>> {
    for await (const event of this.#follow({ outputs_offset: options.offset ?? 0 }, options)) {
      if (!("stream" in event) && event.output) yield event.output;
    }
  }

  async *#follow(query: Query, options: WaitOptions): AsyncGenerator<Chunk | StreamEvent> {
    const { signal, timeout_seconds: timeout = Infinity } = options;
    const deadline = performance.now() + timeout * 1000;
    const request = { method: "GET", path: `${this.#path}/stream`, query, signal };
    const retries = new Retries(this.#connection.maxRetries);
    for (let ended = false; !ended;) {
      const begun = performance.now();
      if (deadline < Infinity) {
        const left = Math.max(deadline - begun, 0) / 1000;
        query.wait_seconds = Math.min(left + 0.001, LONGEST_WAIT_SECONDS).toFixed(3);
      }
      const body = this.#connection.attempt(request, STREAM_SILENCE_SECONDS);
      try {
        // The reply is read to its very end, so that its connection can be used again.
        for await (const line of linesOf(body)) {
          if (performance.now() - begun > STEADY_MS) retries.count = 0;
          if (line.toString("latin1", 0, DATA_FIELD.length) !== DATA_FIELD) continue;
          const event = decode<StreamEvent>(line.subarray(DATA_FIELD.length));
          const { type, offset = 0, dropped = 0 } = event;
          if (type === "end" && event.execution) {
            [this.info, ended] = [event.execution, true];
          } else if (type === "stdout" || type === "stderr") {
            const data = Buffer.from(event.data_base64 ?? "", "base64");
            query[`${type}_offset`] = offset + data.length;
            retries.count = 0;
            yield { stream: type, data, offset, dropped };
          } else if (type === "output") {
            query.outputs_offset = offset + 1;
            retries.count = 0;
            yield event;
          }
        }
        if (!ended && performance.now() >= deadline) {
          throw new StillRunningError(`${this.id} is still running`);
        }
        if (!ended) throw new TransportError("the stream stopped before the execution's end");
      } catch (error) {
        if (!ended) await retries.pauseAfter(error, signal);
      }
    }
  }

  /** Like stream, but yields text, and never half of a character. */
  streamText({ signal }: Abortable = {}): AsyncGenerator<Text> {
    return read(this.stream({ signal }), TextReader);
  }

  /** Like stream, but yields each line without its end. */
  streamLines({ signal }: Abortable = {}): AsyncGenerator<Text> {
    return read(this.stream({ signal }), LineReader);
  }

  /** Waits until the execution ends, and returns the output that was kept. */
  async wait(options: WaitOptions = {}): Promise<Result> {
    const { maxBytes } = this.#connection;
    const tails = this.#readSoFar ?? { stdout: new Tail(maxBytes), stderr: new Tail(maxBytes) };
    this.#readSoFar = undefined;
    const chunks = this.stream({
      signal: options.signal,
      timeout_seconds: options.timeout_seconds,
      stdout_offset: tails.stdout.end,
      stderr_offset: tails.stderr.end,
    });
    let outcome;
    try {
      for await (const chunk of chunks) tails[chunk.stream].add(chunk);
      outcome = this.info.outcome;
    } catch (error) {
      if (error instanceof StillRunningError) this.#readSoFar = tails;
      if (!(error instanceof ApiError && error.outcome)) throw error;
      outcome = error.outcome;
    }
    return new Result(outcome, {
      stdout: tails.stdout.bytes(),
      stderr: tails.stderr.bytes(),
      truncated: tails.stdout.truncated || tails.stderr.truncated,
      hint: this.info.hint,
      eval: this.info.eval,
      measured: this.info,
    });
  }

  /** Appends input, and blocks until the command takes it. Only one client may write. */
  writeStdin(
    data: string | Uint8Array,
    { close = false, signal }: Abortable & { close?: boolean } = {},
  ): Promise<InputState> {
    const written = this.#lastWrite.then(() => this.#append(bytesOf(data), close, signal));
    this.#lastWrite = written.catch(() => undefined);
    return written;
  }

  async #append(whole: Uint8Array, close: boolean, signal?: AbortSignal): Promise<InputState> {
    const path = `${this.#path}/stdin`;
    const write = (query: Query, body?: Uint8Array) =>
      this.#connection.call<InputState>("POST", path, { query, headers: BYTES, body, signal });
    // Each piece carries its offset, so that a retry cannot write it twice.
    let state = await write({});
    const start = state.received;
    for (let sent = 0, isLast = false; state.open && !isLast; sent += INPUT_PIECE_BYTES) {
      isLast = sent + INPUT_PIECE_BYTES >= whole.length;
      const piece = whole.subarray(sent, sent + INPUT_PIECE_BYTES);
      state = await write({ offset: start + sent, close: close && isLast }, piece);
    }
    return state;
  }

  closeStdin(): Promise<InputState> {
    return this.writeStdin("", { close: true });
  }

  async resize(rows: number, columns: number): Promise<void> {
    await this.#connection.post(`${this.#path}/resize`, { rows, columns });
  }

  /** Sends a signal, such as "TERM" or 15, unless the execution has ended. It does not wait. */
  async kill(signal: string | number = "TERM", { whom }: KillOptions = {}): Promise<void> {
    // The member is called signal too, so post() would take it for an AbortSignal.
    this.info = await this.#connection.call("POST", `${this.#path}/signal`, {
      headers: { "Content-Type": "application/json", "Idempotency-Key": randomUUID() },
      body: Buffer.from(JSON.stringify({ signal: String(signal), whom })),
    });
  }

  /** Kills the execution and every process that it started, unless it has ended. */
  async cancel(): Promise<void> {
    this.info = await this.#connection.call("POST", `${this.#path}/cancel`);
  }
}
