// Turns the chunks of an execution's output into text, or into lines.

import { StringDecoder } from "node:string_decoder";

import type { Chunk } from "./result.js";

// The guest decides how long a line is, so a longer one is given in pieces.
const LONGEST_LINE = 1 << 20;
const STREAMS = ["stdout", "stderr"] as const;

/** A piece of output, or a line without its end. Bytes that are not UTF-8 become U+FFFD. */
export interface Text {
  stream: Chunk["stream"];
  text: string;
}

/** Reads one stream. It holds back the start of a character until the rest has arrived. */
export class TextReader {
  readonly #decoder = new StringDecoder("utf8");

  *feed({ data, dropped }: Chunk): Generator<string> {
    // What came before a gap does not belong to what follows it.
    if (dropped > 0) yield* this.finish();
    yield* this.take(this.#decoder.write(data));
  }

  *finish(): Generator<string> {
    yield* this.take(this.#decoder.end());
  }

  protected *take(text: string): Generator<string> {
    if (text) yield text;
  }
}

/** Also holds back a line until its end, which is LF or CR LF. */
export class LineReader extends TextReader {
  #unfinished = "";

  override *finish(): Generator<string> {
    yield* super.finish();
    if (this.#unfinished) yield this.#unfinished;
    this.#unfinished = "";
  }

  protected override *take(text: string): Generator<string> {
    const [first = "", ...others] = text.split("\n");
    if (this.#unfinished.length > LONGEST_LINE && first && first !== "\r") {
      yield this.#unfinished;
      this.#unfinished = "";
    }
    this.#unfinished += first;
    for (const next of others) {
      yield this.#unfinished.replace(/\r$/, "");
      this.#unfinished = next;
    }
  }
}

export async function* read(
  chunks: AsyncIterable<Chunk>,
  Reader: typeof TextReader,
): AsyncGenerator<Text> {
  const readers = { stdout: new Reader(), stderr: new Reader() };
  for await (const chunk of chunks) {
    for (const text of readers[chunk.stream].feed(chunk)) yield { stream: chunk.stream, text };
  }
  for (const stream of STREAMS) {
    for (const text of readers[stream].finish()) yield { stream, text };
  }
}
