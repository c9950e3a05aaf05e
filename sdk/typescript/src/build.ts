// Building an image: sending the order and the context, and following the log.

import { stat } from "node:fs/promises";

import { type Abortable, BYTES, type Connection, decode, Retries } from "./connection.js";
import { ApiError, TransportError } from "./errors.js";
import { DATA_FIELD, linesOf } from "./execution.js";
import * as local from "./local.js";
import type * as types from "./types.js";

export interface BuildImageOptions extends types.BuildOptions, Abortable {
  /** The path of a folder or of a tar, or a tar's bytes. A tar may be gzipped. */
  context?: string | Uint8Array;
  /** Names that are not sent, at any depth, such as ".git". */
  exclude?: readonly string[];
  /** Is given each line of the log as it is made. */
  onLog?: (line: string) => void;
}

export async function buildImage(
  connection: Connection,
  name: string,
  { context, exclude = [], onLog, signal, ...members }: BuildImageOptions,
): Promise<types.Image> {
  const isFolder = typeof context === "string" && (await stat(context)).isDirectory();
  async function* produce(): AsyncGenerator<Uint8Array> {
    yield Buffer.from(`${JSON.stringify({ ...members, name })}\n`);
    if (typeof context === "string") {
      yield* isFolder ? local.pack(context, exclude) : local.readFile(context);
    } else if (context) {
      yield context;
    }
  }

  const request = { method: "POST", path: "/v1/builds", headers: BYTES, produce, signal };
  const retries = new Retries(connection.maxRetries);
  let hasBegun = false;
  for (;;) {
    try {
      for await (const line of linesOf(connection.attempt(request))) {
        if (line.toString("latin1", 0, DATA_FIELD.length) !== DATA_FIELD) continue;
        const event = decode<types.BuildEvent>(line.subarray(DATA_FIELD.length));
        if (event.image) return event.image;
        if (event.error) throw new ApiError(event.http_status ?? 500, event.error);
        hasBegun = true;
        if (event.type === "log") onLog?.(event.text ?? "");
      }
      throw new TransportError("the build's log was cut short");
    } catch (error) {
      signal?.throwIfAborted();
      // A step may have had effects elsewhere, so only the caller may run it again.
      if (hasBegun) throw error;
      await retries.pauseAfter(error, signal);
    }
  }
}
