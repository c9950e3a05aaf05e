// Requests over kept-alive connections, with retries.

import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

import type { Endpoint, Query, Request } from "./endpoint.js";
import { ApiError, SbxError, TooLargeError, TransportError } from "./errors.js";
import type { ErrorDetail } from "./types.js";

export const BYTES = { "Content-Type": "application/octet-stream" };
export const TAR = { "Content-Type": "application/x-tar" };
export const LONGEST_REPLY_BYTES = 128 << 20;
const FIRST_DELAY_SECONDS = 0.1;
const LONGEST_DELAY_SECONDS = 5;
const LONGEST_RETRY_AFTER_SECONDS = 30;
const GATEWAY_FAILURES = [502, 503, 504];
const PAGE_SIZE = 100;

export interface Abortable {
  /** Ends the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export function bytesOf(data: string | Uint8Array): Uint8Array {
  return typeof data === "string" ? Buffer.from(data) : data;
}

export function wordsOf(command: readonly string[]): readonly string[] {
  if (Array.isArray(command)) return command;
  throw new TypeError('a command is a list of words; for a shell, give ["sh", "-c", TEXT]');
}

export function decode<T>(body: Buffer): T {
  try {
    return JSON.parse(body.toString()) as T;
  } catch {
    throw new TransportError("the answer is not the API's: it is not JSON", false);
  }
}

function withBase64(this: Record<string, unknown>, name: string, value: unknown): unknown {
  // JSON.stringify has already called a Buffer's toJSON on `value`.
  const given = this[name];
  return given instanceof Uint8Array ? Buffer.from(given).toString("base64") : value;
}

async function join(pieces: AsyncIterable<Buffer>, limit: number): Promise<Buffer> {
  const kept = [];
  let size = 0;
  for await (const piece of pieces) {
    size += piece.length;
    if (size > limit) throw new TooLargeError(`the answer has more than ${limit} bytes`);
    kept.push(piece);
  }
  return Buffer.concat(kept);
}

export async function refusal(status: number, reply: IncomingMessage): Promise<SbxError> {
  const body = await join(reply, LONGEST_REPLY_BYTES);
  try {
    const { error } = decode<{ error: ErrorDetail }>(body);
    if (error.code) return new ApiError(status, error, Number(reply.headers["retry-after"]) || 0);
  } catch {
    // A gateway in front of the API has answered.
  }
  const message = `the answer is not the API's: HTTP status ${status}`;
  return new TransportError(message, GATEWAY_FAILURES.includes(status));
}

/** Counts the failures in a row of one request. */
export class Retries {
  count = 0;

  constructor(private readonly limit: number) {}

  /** Throws the error if the request must not be retried. */
  async pauseAfter(error: unknown, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    const mayPass = error instanceof ApiError || error instanceof TransportError;
    if (!mayPass || !error.retryable || this.count >= this.limit) throw error;
    const delay = Math.min(FIRST_DELAY_SECONDS * 2 ** this.count++, LONGEST_DELAY_SECONDS);
    const asked = error instanceof ApiError ? error.retryAfterSeconds : 0;
    const jitter = 1 - Math.random() / 4;
    const seconds = Math.max(delay * jitter, Math.min(asked, LONGEST_RETRY_AFTER_SECONDS));
    await sleep(seconds * 1000, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}

export class Connection {
  constructor(
    readonly endpoint: Endpoint,
    readonly timeoutSeconds: number,
    readonly maxRetries: number,
    readonly maxBytes: number,
  ) {}

  /** Gives a connection that waits this much longer for an answer. */
  patient(seconds: number): Connection {
    const { endpoint, timeoutSeconds, maxRetries, maxBytes } = this;
    return new Connection(endpoint, timeoutSeconds + seconds, maxRetries, maxBytes);
  }

  /** Sends a request once, and yields the body of a successful reply. */
  async *attempt(request: Request, silenceSeconds = this.timeoutSeconds): AsyncGenerator<Buffer> {
    const reply = await this.endpoint.open(request, silenceSeconds);
    const status = reply.statusCode ?? 0;
    try {
      if (status >= 300) throw await refusal(status, reply);
      for await (const piece of reply) yield piece as Buffer;
    } catch (error) {
      throw error instanceof SbxError ? error : this.endpoint.failure(error as Error);
    }
  }

  async #send(request: Request, limit: number, retries = new Retries(this.maxRetries)) {
    for (;;) {
      try {
        return await join(this.attempt(request), limit);
      } catch (error) {
        await retries.pauseAfter(error, request.signal);
      }
    }
  }

  async call<T>(method: string, path: string, more: Partial<Request> = {}): Promise<T> {
    return decode(await this.#send({ method, path, ...more }, LONGEST_REPLY_BYTES));
  }

  post<T>(path: string, options: object, headers = {}): Promise<T> {
    const { signal, ...members } = options as Abortable;
    return this.call("POST", path, {
      headers: { "Content-Type": "application/json", ...headers },
      body: Buffer.from(JSON.stringify(members, withBase64)),
      signal,
    });
  }

  create<T>(path: string, members: object): Promise<T> {
    return this.post(path, members, { "Idempotency-Key": randomUUID() });
  }

  download(path: string, query?: Query, signal?: AbortSignal): Promise<Buffer> {
    return this.#send({ method: "GET", path, query, signal }, this.maxBytes);
  }

  async delete(path: string): Promise<void> {
    const retries = new Retries(this.maxRetries);
    try {
      await this.#send({ method: "DELETE", path }, LONGEST_REPLY_BYTES, retries);
    } catch (error) {
      // An earlier attempt, whose reply was lost, has already removed it.
      if (!(error instanceof ApiError && error.httpStatus === 404 && retries.count)) throw error;
    }
  }

  async *items<T extends { id: string }>(path: string, filter?: Query): AsyncGenerator<T> {
    const query: Query = { ...filter, limit: PAGE_SIZE };
    do {
      const page = await this.call<{ data: T[]; has_more: boolean }>("GET", path, { query });
      yield* page.data;
      query.starting_after = page.has_more ? page.data.at(-1)?.id : undefined;
    } while (query.starting_after);
  }
}
