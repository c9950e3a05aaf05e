import { stat } from "node:fs/promises";

import { type Abortable, BYTES, bytesOf, type Connection, Retries, TAR } from "./connection.js";
import * as local from "./local.js";
import type * as types from "./types.js";
import { Watcher } from "./watcher.js";

// These keep a request of writeFiles within the API's limits.
const BATCH_BYTES = 2 << 20;
const BATCH_FILES = 1000;

/** A relative path starts at /workspace. One that is not UTF-8 is given as bytes. */
export type GuestPath = string | Uint8Array;

export interface FileOptions extends Abortable {
  /** The guest's user whose rights are used; the sandbox's by default. */
  user?: string;
}

export interface WriteOptions extends FileOptions {
  /** Without it, a file that exists keeps its mode, and a new one gets 0o644. */
  mode?: number;
  /** With the user root, the user who gets the file and the new folders. */
  owner?: string;
}

type Content = readonly [path: string, content: Uint8Array];

function base64Of(path: GuestPath): string {
  return Buffer.from(bytesOf(path)).toString("base64");
}

function named(path: GuestPath): { path: string; encoding?: string } {
  return typeof path === "string" ? { path } : { path: base64Of(path), encoding: "base64" };
}

function octal(mode?: number): string | undefined {
  return mode?.toString(8).padStart(3, "0");
}

function* batchesOf(files: Record<string, string | Uint8Array>): Generator<Content[]> {
  let batch: Content[] = [];
  let total = 0;
  for (const [path, data] of Object.entries(files)) {
    const content = bytesOf(data);
    const size = content.length + path.length;
    if (batch.length === BATCH_FILES || (batch.length > 0 && total + size > BATCH_BYTES)) {
      yield batch;
      [batch, total] = [[], 0];
    }
    batch.push([path, content]);
    total += size;
  }
  if (batch.length > 0) yield batch;
}

/** A sandbox's methods for files. */
export class Files {
  readonly #connection: Connection;
  readonly #path: string;

  constructor(connection: Connection, sandboxPath: string) {
    this.#connection = connection;
    this.#path = sandboxPath;
  }

  #change<T>(operation: string, members: object): Promise<T> {
    return this.#connection.create(`${this.#path}/${operation}`, members);
  }

  /** Describes a file or a folder. For a symbolic link, it describes the link. */
  stat(path: GuestPath, { user, signal }: FileOptions = {}): Promise<types.FileEntry> {
    const query = { ...named(path), user };
    return this.#connection.call("GET", `${this.#path}/files/stat`, { query, signal });
  }

  /** Yields a folder's entries by name, each folder followed by its own up to `depth`. */
  async *listFiles(
    path: GuestPath = ".",
    { depth, user, signal }: FileOptions & { depth?: number } = {},
  ): AsyncGenerator<types.FileEntry> {
    type Page = { data: types.FileEntry[]; cursor?: string };
    let cursor: string | undefined;
    do {
      const request = { query: { ...named(path), depth, user, cursor }, signal };
      const page: Page = await this.#connection.call("GET", `${this.#path}/files/list`, request);
      yield* page.data;
      cursor = page.cursor;
    } while (cursor);
  }

  /** Makes a folder and those above it. */
  makeDir(path: GuestPath, options?: types.MakeDirOptions & Abortable): Promise<types.FileEntry> {
    return this.#change("files/mkdir", { ...options, ...named(path) });
  }

  /** Gives a file or a folder the path `to`, and makes the folders above that. */
  move(
    path: GuestPath,
    to: GuestPath,
    options?: types.MoveOptions & Abortable,
  ): Promise<types.FileEntry> {
    const areText = typeof path === "string" && typeof to === "string";
    const paths = areText ? { path, to } : { ...named(bytesOf(path)), to: base64Of(to) };
    return this.#change("files/move", { ...options, ...paths });
  }

  /** Gives false if there was nothing to remove, which needs `missing_ok`. */
  async remove(path: GuestPath, options?: types.RemoveOptions & Abortable): Promise<boolean> {
    const members = { ...options, ...named(path) };
    return (await this.#change<{ removed: boolean }>("files/remove", members)).removed;
  }

  /** Finds names by `glob`, lines by `pattern`, or both. See `complete` in the result. */
  search(path: GuestPath, options?: types.SearchOptions & Abortable): Promise<types.SearchResult> {
    const connection = this.#connection.patient(options?.timeout_seconds ?? 0);
    return connection.post(`${this.#path}/files/search`, { ...options, ...named(path) });
  }

  /** Replaces a text that the file has exactly once, or with `all` each, and gives the count. */
  async edit(
    path: GuestPath,
    oldText: string,
    newText: string,
    options?: types.EditOptions & Abortable,
  ): Promise<number> {
    const members = { ...options, ...named(path), old_text: oldText, new_text: newText };
    return (await this.#change<{ replaced: number }>("files/edit", members)).replaced;
  }

  /** Starts to collect the changes in a folder. None after this call is missed. */
  async watch(path: GuestPath = ".", options?: types.WatchOptions & Abortable): Promise<Watcher> {
    const { id } = await this.#change<{ id: string }>("watchers", { ...options, ...named(path) });
    return this.getWatcher(id);
  }

  /** Goes on with a watcher. The events that were read last may come once more. */
  getWatcher(id: string): Watcher {
    return new Watcher(this.#connection, this.#path, id);
  }

  /** A negative offset counts back from the file's end. */
  readFile(
    path: GuestPath,
    { offset, length, user, signal }: FileOptions & { offset?: number; length?: number } = {},
  ): Promise<Buffer> {
    const query = { ...named(path), offset, length, user };
    return this.#connection.download(`${this.#path}/files`, query, signal);
  }

  /** Makes the folders above it too. */
  writeFile(
    path: GuestPath,
    data: string | Uint8Array,
    { mode, owner, user, signal }: WriteOptions = {},
  ): Promise<types.FileReport> {
    const query = { ...named(path), user, owner, mode: octal(mode) };
    const request = { query, headers: BYTES, body: bytesOf(data), signal };
    return this.#connection.call("PUT", `${this.#path}/files`, request);
  }

  /**
   * Writes each path as writeFile does, with one request for about 2M of them.
   * A failure leaves the files before it written.
   */
  async writeFiles(
    files: Record<string, string | Uint8Array>,
    options: WriteOptions & { attributes?: Record<string, string> } = {},
  ): Promise<types.FileEntry[]> {
    const { mode, attributes, ...shared } = options;
    const entries = [];
    for (const batch of batchesOf(files)) {
      const [first] = batch;
      if (first && first[1].length > BATCH_BYTES && !attributes) {
        await this.writeFile(...first, options);
        entries.push(await this.stat(first[0], options));
        continue;
      }
      const listed = batch.map(([path, content_base64]) => {
        return { path, content_base64, mode, attributes };
      });
      const written = await this.#connection.post<{ data: types.FileEntry[] }>(
        `${this.#path}/files/write`,
        { ...shared, files: listed },
      );
      entries.push(...written.data);
    }
    return entries;
  }

  /** A folder's contents as a tar. The guest chose its names: unpack it with care. */
  readArchive(path: GuestPath, { user, signal }: FileOptions = {}): Promise<Buffer> {
    return this.#connection.download(`${this.#path}/archive`, { ...named(path), user }, signal);
  }

  /** Unpacks a tar, plain or gzipped, into a folder. */
  writeArchive(
    path: GuestPath,
    tar: Uint8Array,
    { user, signal }: FileOptions = {},
  ): Promise<types.FileReport> {
    const request = { query: { ...named(path), user }, headers: TAR, body: tar, signal };
    return this.#connection.call("PUT", `${this.#path}/archive`, request);
  }

  /**
   * Streams a local file to `path`, or a local folder's contents into the folder `path`.
   * `exclude` has names to leave out at any depth, such as ".git".
   */
  async upload(
    source: string,
    path: GuestPath,
    { exclude = [], user, signal }: FileOptions & { exclude?: readonly string[] } = {},
  ): Promise<types.FileReport> {
    const status = await stat(source);
    if (status.isDirectory()) {
      const produce = () => local.pack(source, exclude);
      const request = { query: { ...named(path), user }, headers: TAR, produce, signal };
      return this.#connection.call("PUT", `${this.#path}/archive`, request);
    }
    const query = { ...named(path), user, mode: octal(status.mode & 0o777) };
    const request = { query, headers: BYTES, produce: () => local.readFile(source), signal };
    return this.#connection.call("PUT", `${this.#path}/files`, request);
  }

  /**
   * Streams a file to the local path `target`, or a folder's contents into that folder.
   * No file is left half written, and no link that leads outside the folder is made.
   */
  async download(path: GuestPath, target: string, options: FileOptions = {}): Promise<void> {
    const entry = await this.stat(path, options);
    const isFolder = (entry.target_type ?? entry.type) === "directory";
    const status = { mode: entry.type === "file" ? entry.mode : 0o644, modified: entry.modified };
    const request = {
      method: "GET",
      path: `${this.#path}/${isFolder ? "archive" : "files"}`,
      query: { ...named(path), user: options.user },
      signal: options.signal,
    };
    await local.makeFoldersAbove(target);
    for (const retries = new Retries(this.#connection.maxRetries); ;) {
      const body = this.#connection.attempt(request);
      try {
        if (isFolder) await local.unpack(body, target);
        else await local.storeFile(Buffer.from(target), body, status);
        return;
      } catch (error) {
        await body.return(undefined);
        await retries.pauseAfter(error, options.signal);
      }
    }
  }
}
