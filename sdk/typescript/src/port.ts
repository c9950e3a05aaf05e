// Connections to the ports of a sandbox. Each is a WebSocket to the API, in which binary messages
// hold the bytes and an empty one ends its direction.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { Duplex } from "node:stream";

import { type Abortable, type Connection, refusal, Retries } from "./connection.js";
import { TransportError } from "./errors.js";

const FINAL = 0x80;
const BINARY = 2;
const CLOSE = 8;
const CLOSE_NORMAL = Buffer.from([1000 >> 8, 1000 & 0xff]);
const LONGEST_PAYLOAD = 0xffff;
const NOTHING = Buffer.alloc(0);

export interface ForwardOptions {
  /** The local port; any free one by default. */
  localPort?: number;
  /** The local address; 127.0.0.1 by default. */
  host?: string;
}

type Done = (error?: Error | null) => void;

const reset = () => new TransportError("the connection to the port was reset", false);

function frame(opcode: number, payload: Uint8Array): Buffer {
  const size = payload.length;
  const length = size < 126 ? [0x80 | size] : [0xfe, size >> 8, size & 0xff];
  const mask = randomBytes(4);
  const whole = Buffer.concat([Buffer.from([FINAL | opcode, ...length]), mask, payload]);
  const start = whole.length - size;
  for (let at = 0; at < size; at++) whole[start + at] = (payload[at] ?? 0) ^ (mask[at & 3] ?? 0);
  return whole;
}

/** A TCP connection to a port in a sandbox. `end()` ends only the direction to the sandbox. */
export class PortConnection extends Duplex implements AsyncDisposable {
  readonly #link: Socket;
  #arrived: Buffer = NOTHING;
  /** How much of the data frame that is being read has not arrived yet. */
  #left = 0;
  #readEnded = false;

  constructor(link: Socket) {
    super({ allowHalfOpen: true });
    this.#link = link.setTimeout(0).setNoDelay();
    link.on("data", (data: Buffer) => this.#parse(data));
    // The event "close" follows an error.
    link.on("error", () => undefined);
    link.on("close", () => this.#readEnded || this.destroy(reset()));
  }

  override [Symbol.asyncDispose](): Promise<void> {
    this.destroy();
    return Promise.resolve();
  }

  #take(count: number): Buffer {
    const taken = this.#arrived.subarray(0, count);
    this.#arrived = this.#arrived.subarray(count);
    return taken;
  }

  /** Returns false if the next frame's header, or all of a control frame, has not arrived. */
  #beginFrame(): boolean {
    if (this.#arrived.length < 2) return false;
    const [first = 0, size = 0] = this.#arrived;
    const start = { 126: 4, 127: 10 }[size] ?? 2;
    const isControl = (first & 8) !== 0;
    if (this.#arrived.length < start + (isControl ? size : 0)) return false;

    const header = this.#take(start + (isControl ? size : 0));
    // The API closes in order only after it has sent the end of the stream.
    if ((first & 15) === CLOSE && !this.#readEnded) this.destroy(reset());
    if (isControl) return true;
    const count = Math.min(start - 2, 6);
    this.#left = count ? header.readUIntBE(start - count, count) : size;
    if (first === (FINAL | BINARY) && this.#left === 0) {
      this.#readEnded = true;
      this.push(null);
    }
    return true;
  }

  #parse(data: Buffer): void {
    this.#arrived = this.#arrived.length ? Buffer.concat([this.#arrived, data]) : data;
    while (this.#arrived.length && !this.destroyed) {
      if (this.#left === 0 && !this.#beginFrame()) return;
      const piece = this.#take(this.#left);
      this.#left -= piece.length;
      if (piece.length && !this.push(piece)) this.#link.pause();
    }
  }

  override _read(): void {
    this.#link.resume();
  }

  #send(frames: Buffer[], done: Done): void {
    this.#link.write(Buffer.concat(frames), (error) => done(error && reset()));
  }

  override _write(data: Buffer, _: string, done: Done): void {
    const frames = [];
    for (let start = 0; start < data.length; start += LONGEST_PAYLOAD) {
      frames.push(frame(BINARY, data.subarray(start, start + LONGEST_PAYLOAD)));
    }
    this.#send(frames, done);
  }

  override _final(done: Done): void {
    this.#link.write(frame(BINARY, NOTHING), () => done());
  }

  /** With an error, the server in the sandbox sees a reset. */
  override _destroy(error: Error | null, done: Done): void {
    if (error) this.#link.destroy();
    else this.#link.resume().end(frame(CLOSE, CLOSE_NORMAL));
    done(error);
  }
}

export function streamPath(sandboxPath: string, port: number): string {
  if (Number.isInteger(port) && port >= 1 && port <= 65535) {
    return `${sandboxPath}/ports/${port}/stream`;
  }
  throw new TypeError("a port is a number from 1 to 65535");
}

export async function openPort(connection: Connection, path: string, { signal }: Abortable = {}) {
  const retries = new Retries(connection.maxRetries);
  for (;;) {
    const headers = {
      Upgrade: "websocket",
      Connection: "Upgrade",
      "Sec-WebSocket-Version": "13",
      "Sec-WebSocket-Key": randomBytes(16).toString("base64"),
    };
    try {
      const request = { method: "GET", path, headers, signal };
      const reply = await connection.endpoint.open(request, connection.timeoutSeconds);
      if (reply.statusCode === 101) return new PortConnection(reply.socket);
      throw await refusal(reply.statusCode ?? 0, reply);
    } catch (error) {
      await retries.pauseAfter(error, signal);
    }
  }
}

/** A local port that leads into a sandbox. `await using` closes it. */
export class Forward implements AsyncDisposable {
  readonly host: string;
  readonly port: number;
  /** A connection that cannot be made is reset, and this says why. */
  lastError?: Error;
  readonly #server: Server;
  readonly #open = new Set<Socket>();

  private constructor(server: Server, connect: () => Promise<PortConnection>) {
    ({ address: this.host, port: this.port } = server.address() as AddressInfo);
    this.#server = server;
    server.on("error", (error) => (this.lastError = error));
    server.on("connection", (local) => void this.#serve(local, connect));
  }

  static async open(connect: () => Promise<PortConnection>, options: ForwardOptions) {
    const server = createServer({ allowHalfOpen: true, pauseOnConnect: true, noDelay: true });
    await once(server.listen(options.localPort ?? 0, options.host ?? "127.0.0.1"), "listening");
    return new Forward(server, connect);
  }

  async #serve(local: Socket, connect: () => Promise<PortConnection>): Promise<void> {
    const resetLocal = () => void (local.destroyed || local.resetAndDestroy());
    this.#open.add(local);
    local.on("error", () => undefined).on("close", () => this.#open.delete(local));
    try {
      const remote = (await connect()).on("error", resetLocal);
      const resetRemote = () => {
        if (!remote.writableEnded || !remote.readableEnded) remote.destroy(reset());
      };
      if (local.destroyed) resetRemote();
      local.on("close", resetRemote).pipe(remote).pipe(local);
    } catch (error) {
      this.lastError = error as Error;
      resetLocal();
    }
  }

  /** Stops listening, and resets the connections that are open. */
  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    for (const local of this.#open) if (!local.destroyed) local.resetAndDestroy();
    await closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
