import { buildImage, type BuildImageOptions } from "./build.js";
import { type Abortable, Connection, wordsOf } from "./connection.js";
import { Endpoint, pathOf, pathOfAlias, pathOfImage, pathOfVolume } from "./endpoint.js";
import { Sandbox } from "./sandbox.js";
import { Task } from "./task.js";
import type * as types from "./types.js";
import { createVolume, type CreateVolumeOptions, Volume } from "./volume.js";

export interface ClientOptions {
  /** SBX_API_KEY by default. */
  apiKey?: string;
  /** unix:/PATH, http://... or https://...; SBX_API_URL, or else unix:/run/sbx/api.sock. */
  url?: string;
  /** The certificate authorities to trust in place of Node's; SBX_API_CA_FILE by default. */
  caFile?: string;
  /** How long the API may be silent; 600 by default, as a first sandbox can take minutes. */
  timeoutSeconds?: number;
  /** How many times a request is retried, if that may help; 8 by default. */
  maxRetries?: number;
  /** The largest file or archive that is read, and how much of a stream a result keeps; 256M. */
  maxBytes?: number;
}

export interface SandboxFilter {
  /** The sandbox has all of these labels. */
  metadata?: Record<string, string>;
  state?: types.SandboxInfo["state"];
  image?: string;
  /** In seconds since the epoch. */
  created_after?: number;
}

/** A client of one sbx-api. Calls may overlap, and lists fetch their pages as needed. */
export class Client {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    const { timeoutSeconds = 600, maxRetries = 8, maxBytes = 256 << 20 } = options;
    if (!(timeoutSeconds > 0 && maxBytes > 0 && maxRetries >= 0)) {
      throw new RangeError("timeoutSeconds and maxBytes start above 0, and maxRetries at 0");
    }
    const endpoint = new Endpoint(options.url, options.apiKey, options.caFile);
    this.#connection = new Connection(endpoint, timeoutSeconds, maxRetries, maxBytes);
  }

  /** Closes the connections; idle ones never delay an exit. Sandboxes and tasks keep running. */
  close(): void {
    this.#connection.endpoint.close();
  }

  async createSandbox(options: types.SandboxOptions & Abortable = {}): Promise<Sandbox> {
    return new Sandbox(this.#connection, await this.#connection.create("/v1/sandboxes", options));
  }

  /**
   * The running or paused sandbox with this alias, or else a new one with these options.
   * Its info.existed is false for exactly one of the callers that race.
   */
  async getOrCreateSandbox(
    alias: string,
    options: types.SandboxOptions & Abortable = {},
  ): Promise<Sandbox> {
    const path = pathOfAlias(alias);
    return new Sandbox(this.#connection, await this.#connection.create(path, options));
  }

  /** The running or paused sandbox with this alias. */
  async findSandbox(alias: string): Promise<Sandbox> {
    return new Sandbox(this.#connection, await this.#connection.call("GET", pathOfAlias(alias)));
  }

  async getSandbox(id: string): Promise<Sandbox> {
    const path = pathOf("/v1/sandboxes", id);
    return new Sandbox(this.#connection, await this.#connection.call("GET", path));
  }

  /** Those that have not ended and that match every filter, newest first. */
  async *listSandboxes({ metadata, ...filter }: SandboxFilter = {}): AsyncGenerator<Sandbox> {
    const query = { ...filter, metadata: metadata && JSON.stringify(metadata) };
    const infos = this.#connection.items<types.SandboxInfo>("/v1/sandboxes", query);
    for await (const info of infos) yield new Sandbox(this.#connection, info);
  }

  async getSnapshot(id: string): Promise<types.Snapshot> {
    return this.#connection.call("GET", pathOf("/v1/snapshots", id));
  }

  listSnapshots(): AsyncGenerator<types.Snapshot> {
    return this.#connection.items("/v1/snapshots");
  }

  async deleteSnapshot(id: string): Promise<void> {
    await this.#connection.delete(pathOf("/v1/snapshots", id));
  }

  /** Makes a volume. If its source cannot be copied in, it is removed again. */
  createVolume(name: string, options: CreateVolumeOptions = {}): Promise<Volume> {
    return createVolume(this.#connection, name, options);
  }

  /** One of your volumes, by its name or id. */
  async getVolume(volume: string): Promise<Volume> {
    return new Volume(this.#connection, await this.#connection.call("GET", pathOfVolume(volume)));
  }

  async *listVolumes(): AsyncGenerator<Volume> {
    const infos = this.#connection.items<types.VolumeInfo>("/v1/volumes");
    for await (const info of infos) yield new Volume(this.#connection, info);
  }

  /** Queues a task. Bytes that are given for a member named *_base64 are encoded. */
  async createTask(
    command: readonly string[],
    options: types.TaskOptions & Abortable = {},
  ): Promise<Task> {
    const members = { ...options, command: wordsOf(command) };
    return new Task(this.#connection, await this.#connection.create("/v1/tasks", members));
  }

  async getTask(id: string): Promise<Task> {
    return new Task(this.#connection, await this.#connection.call("GET", pathOf("/v1/tasks", id)));
  }

  async *listTasks({ state }: { state?: types.TaskState } = {}): AsyncGenerator<Task> {
    const infos = this.#connection.items<types.TaskInfo>("/v1/tasks", { state });
    for await (const info of infos) yield new Task(this.#connection, info);
  }

  /** How much the key's tenant keeps on the host, and its limit. */
  storage(): Promise<types.Storage> {
    return this.#connection.call("GET", "/v1/storage");
  }

  listImages(): AsyncGenerator<types.Image> {
    return this.#connection.items("/v1/images");
  }

  /**
   * Builds an image from a Dockerfile. The key needs the right `build`.
   * A failed step gives an ApiError with the code build_failed, its `line` and its `output`.
   */
  buildImage(name: string, options: BuildImageOptions): Promise<types.Image> {
    return buildImage(this.#connection, name, options);
  }

  /** One of your own images, by its name or id. */
  async getImage(image: string): Promise<types.Image> {
    return this.#connection.call("GET", pathOfImage(image));
  }

  /** Gives an image one more name, which any other image then loses. */
  async tagImage(image: string, name: string): Promise<types.Image> {
    return this.#connection.post(`${pathOfImage(image)}/tag`, { name });
  }

  /** Saves the image's started guest anew, as is needed after an upgrade of the host. */
  async warmImage(image: string, options: types.WarmOptions = {}): Promise<types.Image> {
    return this.#connection.post(`${pathOfImage(image)}/warm`, options);
  }

  /** Removes a name, or by its id an image. An image goes with its last name. */
  async deleteImage(image: string): Promise<void> {
    await this.#connection.delete(pathOfImage(image));
  }

  health(): Promise<types.Health> {
    return this.#connection.call("GET", "/v1/health");
  }
}
