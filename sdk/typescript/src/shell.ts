import type { Abortable } from "./connection.js";
import { ApiError } from "./errors.js";
import type { Execution } from "./execution.js";
import type { Result } from "./result.js";
import type { ShellCallOptions, ShellRunOptions } from "./types.js";

export interface ShellOptions {
  /** The guest's user that the shell runs as; the sandbox's by default. */
  user?: string;
}

/** The requests that a sandbox makes for one of its shells. A path is below the sandbox's. */
export interface ShellRequests {
  start(path: string, members: object): Promise<Execution>;
  complete(
    path: string,
    members: object,
    signal?: AbortSignal,
    input?: string | Uint8Array,
  ): Promise<Result>;
  delete(path: string): Promise<void>;
}

/** A bash that keeps its state. It starts at its first call, and `await using` closes it. */
export class Shell implements AsyncDisposable {
  readonly #requests: ShellRequests;
  readonly #defaults: ShellOptions;

  constructor(
    readonly name: string,
    { user }: ShellOptions,
    requests: ShellRequests,
  ) {
    if (!/^(?!\.\.?$)[A-Za-z0-9_.-]{1,64}$/.test(name)) {
      throw new TypeError("a shell's name has 1 to 64 letters, digits, '_', '.' or '-'");
    }
    this.#requests = requests;
    this.#defaults = { user };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close().catch((error: unknown) => {
      // The results of the calls have said what became of the sandbox.
      if (!(error instanceof ApiError && error.outcome)) throw error;
    });
  }

  /** Runs the text to its end, after any earlier call. See the result's `stateLost`. */
  run(
    text: string,
    { input, signal, ...options }: ShellRunOptions & Abortable = {},
  ): Promise<Result> {
    const members = { ...this.#defaults, ...options, text, stdin: Boolean(input?.length) };
    return this.#requests.complete(`shells/${this.name}/calls`, members, signal, input);
  }

  /** Waits for any earlier call to end, but not for this one. */
  start(text: string, options: ShellCallOptions & Abortable = {}): Promise<Execution> {
    const members = { ...this.#defaults, ...options, text };
    return this.#requests.start(`shells/${this.name}/calls`, members);
  }

  /** Kills the shell and its background jobs. A later call starts a new one. */
  close(): Promise<void> {
    return this.#requests.delete(`shells/${this.name}`);
  }
}
