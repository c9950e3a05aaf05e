// Where the API is, and the key to it. No error quotes either: a URL can hold a password.

import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { Readable } from "node:stream";
import type { TLSSocket } from "node:tls";

import { TransportError } from "./errors.js";

const DEFAULT_URL = "unix:/run/sbx/api.sock";
// The server closes an idle connection after 60 s.
const KEEP_ALIVE_MS = 30_000;

export type Query = Record<string, string | number | boolean | undefined>;

export interface Request {
  method: string;
  path: string;
  query?: Query;
  headers?: Record<string, string>;
  body?: Uint8Array;
  /** In place of `body`, it gives the body piece by piece, anew for each attempt. */
  produce?: () => AsyncIterable<Uint8Array>;
  signal?: AbortSignal;
}

function parseUrl(text: string): URL {
  if (/^https?:\/\/[^@?#]+$/.test(text) && URL.canParse(text)) return new URL(text);
  throw new TypeError("the API's URL must be unix:/PATH, http://HOST or https://HOST");
}

export function pathOf(collection: string, id: string): string {
  if (!/^\w+$/.test(id)) throw new TypeError("an id has only letters, digits and '_'");
  return `${collection}/${id}`;
}

export function pathOfAlias(alias: string): string {
  if (!/^\w[\w.:@-]*$/.test(alias)) {
    throw new TypeError("an alias has letters, digits and '_', and after the first also '.:@-'");
  }
  return `/v1/aliases/${alias}`;
}

export function pathOfImage(image: string): string {
  if (!/^\w[\w.:-]*$/.test(image)) {
    throw new TypeError("an image's name has letters, digits and '_', and after the first '.:-'");
  }
  return `/v1/images/${image}`;
}

export function pathOfVolume(volume: string): string {
  if (!/^\w[\w.-]*$/.test(volume)) {
    throw new TypeError("a volume's name has letters, digits and '_', and after the first '.-'");
  }
  return `/v1/volumes/${volume}`;
}

export class Endpoint {
  readonly #url: string;
  readonly #base: URL;
  readonly #socketPath?: string;
  readonly #headers: Record<string, string>;
  readonly #scheme: typeof http | typeof https;
  readonly #agent: http.Agent;

  constructor(url?: string, apiKey?: string, caFile?: string) {
    this.#url = url || process.env.SBX_API_URL || DEFAULT_URL;
    if (this.#url.startsWith("unix:/")) this.#socketPath = this.#url.slice("unix:".length);
    this.#base = parseUrl(this.#socketPath ? "http://localhost" : this.#url);

    const key = (apiKey || process.env.SBX_API_KEY || "").trim();
    if (!/^[!-~]*$/.test(key)) throw new TypeError("the API key has a character that no key has");
    this.#headers = key ? { Authorization: `Bearer ${key}` } : {};

    const options: https.AgentOptions = { keepAlive: true, timeout: KEEP_ALIVE_MS };
    const authorities = caFile || process.env.SBX_API_CA_FILE;
    this.#scheme = this.#base.protocol === "https:" ? https : http;
    if (this.#scheme === https && authorities) options.ca = readFileSync(authorities);
    this.#agent = new this.#scheme.Agent(options);
  }

  close(): void {
    this.#agent.destroy();
  }

  /** Resolves with the reply's head. The same timeout applies to reading its body. */
  open(request: Request, silenceSeconds: number): Promise<http.IncomingMessage> {
    const url = new URL(this.#base.href.replace(/\/+$/, "") + request.path);
    for (const [name, value] of Object.entries(request.query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return new Promise((resolve, reject) => {
      const outgoing = this.#scheme.request(url, {
        method: request.method,
        headers: { ...this.#headers, ...request.headers },
        socketPath: this.#socketPath,
        agent: this.#agent,
        signal: request.signal,
        timeout: silenceSeconds * 1000,
      });
      outgoing.on("response", resolve);
      outgoing.on("upgrade", (reply, socket, early) => {
        socket.unshift(early);
        resolve(reply);
      });
      outgoing.on("timeout", () => outgoing.destroy(new Error("timed out")));
      outgoing.on("error", (error) => {
        const isUntrusted = Boolean((outgoing.socket as TLSSocket | null)?.authorizationError);
        reject(this.failure(error, isUntrusted));
      });
      if (!request.produce) {
        outgoing.end(request.body);
        return;
      }
      const body = Readable.from(request.produce(), { objectMode: false });
      // A local failure is reported as it is, and the request is cut so that it changes nothing.
      body.on("error", (error) => {
        reject(error);
        outgoing.destroy();
      });
      outgoing.on("close", () => body.destroy());
      body.pipe(outgoing);
    });
  }

  failure(cause: NodeJS.ErrnoException, isUntrusted = false): TransportError {
    const message = `no answer from ${this.#url}: ${cause.message || cause.code}`;
    return new TransportError(message, !isUntrusted && cause.code !== "EACCES", { cause });
  }
}
