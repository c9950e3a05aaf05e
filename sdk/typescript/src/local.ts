// The local side of upload and download: packing a folder, and unpacking what a guest has sent.

import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import * as fs from "node:fs/promises";
import { basename, dirname } from "node:path";

import { TransportError } from "./errors.js";
import { BLOCK, encodeHeader, FILE, FOLDER, paddingFor, SYMLINK, TarReader } from "./tar.js";

const READ_BYTES = 256 << 10;
const LATEST_SECONDS = 2 ** 33;

function below(folder: Buffer, name: Buffer | string): Buffer {
  return Buffer.concat([folder, Buffer.from("/"), Buffer.from(name)]);
}

export function readFile(path: Buffer | string, end?: number): AsyncIterable<Buffer> {
  return createReadStream(path, { end, highWaterMark: READ_BYTES });
}

async function* contentOf(path: Buffer, size: number): AsyncGenerator<Buffer> {
  let missing = size;
  for await (const piece of readFile(path, size - 1)) {
    missing -= piece.length;
    yield piece;
  }
  if (missing > 0) throw new Error(`${path.toString()} shrank while it was read`);
  yield paddingFor(size);
}

async function* packEntries(
  folder: Buffer,
  prefix: Buffer | undefined,
  exclude: readonly string[],
): AsyncGenerator<Buffer> {
  for (const entry of await fs.readdir(folder, { encoding: "buffer" })) {
    if (exclude.includes(entry.toString())) continue;
    const path = below(folder, entry);
    const name = prefix ? below(prefix, entry) : entry;
    const status = await fs.lstat(path);
    const modified = Math.floor(status.mtimeMs / 1000);
    const header = { name, target: Buffer.alloc(0), mode: status.mode & 0o777, size: 0, modified };

    if (status.isDirectory()) {
      yield encodeHeader({ ...header, type: FOLDER });
      yield* packEntries(path, name, exclude);
    } else if (status.isSymbolicLink()) {
      yield encodeHeader({ ...header, type: SYMLINK, target: await fs.readlink(path, "buffer") });
    } else if (status.isFile()) {
      yield encodeHeader({ ...header, type: FILE, size: status.size });
      if (status.size > 0) yield* contentOf(path, status.size);
    }
  }
}

/** Yields a tar of the folder's contents. Links are not followed, and devices are left out. */
export async function* pack(folder: string, exclude: readonly string[]): AsyncGenerator<Buffer> {
  yield* packEntries(Buffer.from(folder), undefined, exclude);
  yield Buffer.alloc(2 * BLOCK);
}

/** Has something made under a new name, which then replaces `path`. No link is followed. */
async function replace(path: Buffer, make: (draft: Buffer) => Promise<void>): Promise<void> {
  // Latin-1 keeps every byte of a name as it is.
  const folder = Buffer.from(dirname(path.toString("latin1")), "latin1");
  const draft = below(folder, `.sbx-${randomBytes(8).toString("hex")}`);
  try {
    await make(draft);
    await fs.rename(draft, path);
  } finally {
    await fs.rm(draft, { force: true });
  }
}

/** The file gets its name only once it is complete. */
export function storeFile(
  path: Buffer,
  content: AsyncIterable<Buffer>,
  { mode, modified }: { mode: number; modified: number },
): Promise<void> {
  return replace(path, async (draft) => {
    await fs.writeFile(draft, content, { flag: "wx", mode: mode & 0o777 });
    const seconds = Math.min(Math.max(modified, 0), LATEST_SECONDS);
    await fs.utimes(draft, seconds, seconds);
  });
}

export async function makeFoldersAbove(path: string): Promise<void> {
  await fs.mkdir(dirname(path), { recursive: true });
}

/** Windows has more separators than the guest has. */
function isPlainName(name: string): boolean {
  return !["", ".", ".."].includes(name) && basename(name) === name;
}

/** After a name, which may be a link itself, ".." could lead anywhere. */
function staysInside(target: string, depth: number): boolean {
  const steps = target.split("/").filter((step) => step !== "" && step !== ".");
  const climbs = [...steps, "."].findIndex((step) => step !== "..");
  return climbs <= depth && steps.slice(climbs).every(isPlainName) && !target.startsWith("/");
}

async function makeRealFolder(path: Buffer, mode: number): Promise<void> {
  const status = await fs.lstat(path).catch(() => undefined);
  if (!status?.isDirectory()) await fs.mkdir(path, (mode & 0o777) | 0o700);
}

/** The guest chose the names, so nothing is written through a link, or outside the folder. */
export async function unpack(body: AsyncIterator<Buffer>, folder: string): Promise<void> {
  const archive = new TarReader(body);
  const realFolders = new Set([""]);
  let entry = await archive.next();
  await fs.mkdir(folder, { recursive: true });
  for (; entry; entry = await archive.next()) {
    const name = entry.name.toString("latin1").replace(/\/$/, "");
    const names = name.split("/");
    if (!names.every(isPlainName) || !realFolders.has(names.slice(0, -1).join("/"))) {
      throw new TransportError(`the archive has an unsafe name: ${JSON.stringify(name)}`, false);
    }

    const path = below(Buffer.from(folder), Buffer.from(name, "latin1"));
    const { type, target } = entry;
    if (type === FOLDER) {
      await makeRealFolder(path, entry.mode);
      realFolders.add(name);
    } else if (type === SYMLINK && staysInside(target.toString("latin1"), names.length - 1)) {
      await replace(path, (draft) => fs.symlink(target, draft));
    } else if (type === FILE) {
      await storeFile(path, archive.content(entry.size), entry);
    }
  }
}
