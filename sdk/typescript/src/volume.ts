import { stat } from "node:fs/promises";

import { type Abortable, type Connection, TAR } from "./connection.js";
import { pathOf } from "./endpoint.js";
import { Files, type GuestPath } from "./files.js";
import * as local from "./local.js";
import type * as types from "./types.js";

export interface CreateVolumeOptions extends types.VolumeOptions, Abortable {
  /** What the volume starts with: the path of a folder or of a tar, or a tar's bytes. */
  source?: string | Uint8Array;
  /** The names in a folder that are not sent, at any depth, such as ".git". */
  exclude?: readonly string[];
}

/**
 * A disk that outlives sandboxes, and that they mount. A path starts at the volume's top.
 *
 * Each call on files starts a sandbox for a moment, so copy a folder in one call. It is refused as
 * volume_in_use while another sandbox's use is in its way.
 */
export class Volume {
  readonly id: string;
  readonly name: string;
  readonly #connection: Connection;
  readonly #path: string;
  readonly #files: Files;

  constructor(
    connection: Connection,
    public info: types.VolumeInfo,
  ) {
    this.id = info.id;
    this.name = info.name;
    this.#connection = connection;
    this.#path = pathOf("/v1/volumes", info.id);
    this.#files = new Files(connection, this.#path);
  }

  /** An item for `volumes` of a sandbox or a task, which mounts this volume at `path`. */
  at(path: string, { read_only = false }: { read_only?: boolean } = {}): types.VolumeMount {
    return { volume: this.id, path, read_only };
  }

  async refresh(): Promise<types.VolumeInfo> {
    return (this.info = await this.#connection.call<types.VolumeInfo>("GET", this.#path));
  }

  /** Removes the volume with its files, unless it is in use. */
  async delete(): Promise<void> {
    await this.#connection.delete(this.#path);
  }

  stat(path: GuestPath, options?: Abortable): Promise<types.FileEntry> {
    return this.#files.stat(path, options);
  }

  listFiles(
    path: GuestPath = "/",
    options?: Abortable & { depth?: number },
  ): AsyncGenerator<types.FileEntry> {
    return this.#files.listFiles(path, options);
  }

  /** Gives false if there was nothing to remove, which needs `missing_ok`. */
  remove(
    path: GuestPath,
    options?: Omit<types.RemoveOptions, "user"> & Abortable,
  ): Promise<boolean> {
    return this.#files.remove(path, options);
  }

  readFile(
    path: GuestPath,
    options?: Abortable & { offset?: number; length?: number },
  ): Promise<Buffer> {
    return this.#files.readFile(path, options);
  }

  writeFile(
    path: GuestPath,
    data: string | Uint8Array,
    options?: Abortable & { mode?: number },
  ): Promise<types.FileReport> {
    return this.#files.writeFile(path, data, options);
  }

  /** A folder's contents as a tar. A guest may have chosen its names: unpack it with care. */
  readArchive(path: GuestPath = "/", options?: Abortable): Promise<Buffer> {
    return this.#files.readArchive(path, options);
  }

  writeArchive(path: GuestPath, tar: Uint8Array, options?: Abortable): Promise<types.FileReport> {
    return this.#files.writeArchive(path, tar, options);
  }

  /** Streams a local file to `path`, or a local folder's contents into the folder `path`. */
  upload(
    source: string,
    path: GuestPath,
    options?: Abortable & { exclude?: readonly string[] },
  ): Promise<types.FileReport> {
    return this.#files.upload(source, path, options);
  }

  /** Streams a file to the local path `target`, or a folder's contents into that folder. */
  download(path: GuestPath, target: string, options?: Abortable): Promise<void> {
    return this.#files.download(path, target, options);
  }
}

export async function createVolume(
  connection: Connection,
  name: string,
  { source, exclude, ...members }: CreateVolumeOptions,
): Promise<Volume> {
  const { signal } = members;
  const isFolder = typeof source === "string" && (await stat(source)).isDirectory();
  const info = await connection.create<types.VolumeInfo>("/v1/volumes", { ...members, name });
  const volume = new Volume(connection, info);
  try {
    if (isFolder) {
      await volume.upload(source, "/", { exclude, signal });
    } else if (typeof source === "string") {
      const produce = () => local.readFile(source);
      const request = { query: { path: "/" }, headers: TAR, produce, signal };
      await connection.call("PUT", `${pathOf("/v1/volumes", volume.id)}/archive`, request);
    } else if (source) {
      await volume.writeArchive("/", source, { signal });
    }
  } catch (error) {
    await volume.delete().catch(() => undefined);
    throw error;
  }
  return volume;
}
