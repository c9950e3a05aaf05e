import type { Abortable, Connection } from "./connection.js";
import { pathOf } from "./endpoint.js";
import { ApiError } from "./errors.js";
import type * as types from "./types.js";

const LONGEST_WAIT_SECONDS = 30;

/**
 * The changes in a folder. `for await` gives each event as it happens, and `await using` stops it.
 * It lives in the guest, so no event is lost to a broken connection or a restart of the API.
 */
export class Watcher implements AsyncDisposable, AsyncIterable<types.FileEvent> {
  readonly #connection: Connection;
  readonly #path: string;
  #last = 0;
  #unread: types.FileEvent[] = [];
  #isStopped = false;

  constructor(
    connection: Connection,
    sandboxPath: string,
    readonly id: string,
  ) {
    this.#connection = connection;
    this.#path = pathOf(`${sandboxPath}/watchers`, id);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop().catch((error: unknown) => {
      // A watcher in a sandbox that has ended or is paused needs no stopping.
      if (!(error instanceof ApiError)) throw error;
    });
  }

  /** This also ends an iteration that is waiting. */
  stop(): Promise<void> {
    this.#isStopped = true;
    return this.#connection.delete(this.#path);
  }

  /** Gives the next events, and waits for at most this long if there are none yet. */
  async poll(waitSeconds = 0, { signal }: Abortable = {}): Promise<types.FileEvent[]> {
    if (this.#unread.length > 0) return this.#unread.splice(0);
    const query = { after: this.#last, wait_seconds: waitSeconds };
    const batch = await this.#connection
      .patient(waitSeconds)
      .call<types.FileEventList>("GET", `${this.#path}/events`, { query, signal });
    this.#last = batch.last;
    return batch.data;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<types.FileEvent> {
    // Only a poll with no wait wakes a sandbox, which may have fallen asleep with events unread.
    let waitSeconds = 0;
    while (!this.#isStopped) {
      this.#unread = await this.poll(waitSeconds).catch((error: unknown) => {
        if (this.#isStopped) return [];
        throw error;
      });
      waitSeconds = this.#unread.length > 0 ? 0 : LONGEST_WAIT_SECONDS;
      for (let event = this.#unread.shift(); event; event = this.#unread.shift()) yield event;
    }
  }
}
