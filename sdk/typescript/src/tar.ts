// As much of GNU's tar format as upload writes and the API sends. Names are bytes.

import { TransportError } from "./errors.js";

export const BLOCK = 512;
const NAME_BYTES = 100;
const LONGEST_NAME_BYTES = 1 << 16;
export const FILE = "0";
export const SYMLINK = "2";
export const FOLDER = "5";
const LONG_TARGET = "K";
const LONG_NAME = "L";

export interface Header {
  type: string;
  name: Buffer;
  target: Buffer;
  mode: number;
  size: number;
  modified: number;
}

export function paddingFor(size: number): Buffer {
  return Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);
}

/** A number that is too large for its octal digits is written in binary, behind a set top bit. */
function writeNumber(block: Buffer, at: number, width: number, value: number): void {
  const digits = value.toString(8).padStart(width - 1, "0");
  if (digits.length < width) {
    block.write(digits, at);
    return;
  }
  block.writeUInt8(0x80, at);
  block.writeBigUInt64BE(BigInt(value), at + width - 8);
}

function readNumber(block: Buffer, at: number, width: number): number {
  if (block.readUInt8(at) & 0x80) return Number(block.readBigInt64BE(at + width - 8));
  return parseInt(block.toString("latin1", at, at + width), 8) || 0;
}

function blockOf(header: Header): Buffer {
  const block = Buffer.alloc(BLOCK);
  header.name.copy(block, 0, 0, NAME_BYTES);
  writeNumber(block, 100, 8, header.mode);
  writeNumber(block, 108, 8, 0);
  writeNumber(block, 116, 8, 0);
  writeNumber(block, 124, 12, header.size);
  writeNumber(block, 136, 12, Math.max(header.modified, 0));
  block.write(header.type, 156);
  header.target.copy(block, 157, 0, NAME_BYTES);
  block.write("ustar  ", 257);
  // The checksum counts its own place as spaces.
  block.fill(" ", 148, 156);
  const checksum = block.reduce((sum, byte) => sum + byte, 0);
  block.write(`${checksum.toString(8).padStart(6, "0")}\0`, 148);
  return block;
}

/** A long name or target goes before its entry, as the content of an entry of its own. */
export function encodeHeader(header: Header): Buffer {
  const before = (type: string, text: Buffer) => {
    if (text.length < NAME_BYTES) return [];
    const size = text.length + 1;
    const name = Buffer.from("././@LongLink");
    const block = blockOf({ type, name, target: Buffer.alloc(0), mode: 0, size, modified: 0 });
    return [block, text, Buffer.alloc(1), paddingFor(size)];
  };
  const long = [...before(LONG_TARGET, header.target), ...before(LONG_NAME, header.name)];
  return Buffer.concat([...long, blockOf(header)]);
}

function upToNul(bytes: Buffer): Buffer {
  const end = bytes.indexOf(0);
  return end < 0 ? bytes : bytes.subarray(0, end);
}

/** Reads a tar from a stream. The caller takes each file's content before it asks for the next. */
export class TarReader {
  #left: Buffer = Buffer.alloc(0);

  constructor(private readonly source: AsyncIterator<Buffer>) {}

  async *#take(size: number): AsyncGenerator<Buffer> {
    while (size > 0) {
      if (this.#left.length === 0) {
        const next = await this.source.next();
        if (next.done) throw new TransportError("the archive was cut short");
        this.#left = next.value;
      }
      const piece = this.#left.subarray(0, size);
      this.#left = this.#left.subarray(piece.length);
      size -= piece.length;
      yield piece;
    }
  }

  async #takeWhole(size: number): Promise<Buffer> {
    if (size > LONGEST_NAME_BYTES) throw new TransportError("the archive is malformed", false);
    const pieces = [];
    for await (const piece of this.#take(size)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  async *content(size: number): AsyncGenerator<Buffer> {
    yield* this.#take(size);
    await this.#takeWhole(paddingFor(size).length);
  }

  /** Gives undefined at the end, once the stream has ended too, which shows that it was not cut. */
  async next(): Promise<Header | undefined> {
    const long: Partial<Record<string, Buffer>> = {};
    for (;;) {
      const block = await this.#takeWhole(BLOCK);
      if (block.every((byte) => byte === 0)) break;
      const type = block.toString("latin1", 156, 157);
      const size = readNumber(block, 124, 12);
      if (type === LONG_NAME || type === LONG_TARGET) {
        long[type] = upToNul(await this.#takeWhole(size + paddingFor(size).length));
        continue;
      }
      const name = long[LONG_NAME] ?? upToNul(block.subarray(0, NAME_BYTES));
      const target = long[LONG_TARGET] ?? upToNul(block.subarray(157, 157 + NAME_BYTES));
      const [mode, modified] = [readNumber(block, 100, 8), readNumber(block, 136, 12)];
      return { type, name, target, mode, size, modified };
    }
    while (!(await this.source.next()).done);
    return undefined;
  }
}
