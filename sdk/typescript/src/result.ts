// How a program ended, and what it wrote.

import { SbxError } from "./errors.js";
import type { EvalReport, ExecutionInfo, Outcome, Status, TaskInfo, Traceback } from "./types.js";

const NOT_AT_FAULT = "the program is not at fault";

/** A piece of output. `dropped` bytes before it were no longer kept. */
export interface Chunk {
  stream: "stdout" | "stderr";
  data: Buffer;
  offset: number;
  dropped: number;
}

interface Products {
  stdout?: Buffer;
  stderr?: Buffer;
  truncated?: boolean;
  hint?: string;
  eval?: EvalReport;
  measured?: Partial<ExecutionInfo>;
}

/**
 * The ending of a command, an eval or a task. sbx(7) has the statuses and their reasons.
 * Output and values may hold a secret, so they are getters, which a log leaves out.
 */
export class Result {
  readonly status: Status;
  readonly reason: string | null;
  readonly message: string | null;
  readonly exitCode: number | null;
  /** The number of the signal that killed it. */
  readonly signal: number | null;
  /** Whether the start of a stream is missing. */
  readonly truncated: boolean;
  readonly hint?: string;
  /** A task's includes the start of its sandbox. */
  readonly durationSeconds: number | null;
  readonly cpuSeconds: number | null;
  readonly memoryPeakBytes: number | null;
  /** For a call to a shell: whether its folder, variables and functions were lost. */
  readonly stateLost: boolean;
  readonly #products: Products;

  constructor(outcome: Outcome, products: Products = {}) {
    this.status = outcome.status;
    this.reason = outcome.reason;
    this.message = outcome.message;
    this.exitCode = outcome.exit_code;
    this.signal = outcome.signal;
    this.truncated = products.truncated ?? false;
    this.hint = products.hint;
    this.durationSeconds = products.measured?.duration_seconds ?? null;
    this.cpuSeconds = products.measured?.cpu_seconds ?? null;
    this.memoryPeakBytes = products.measured?.memory_peak_bytes ?? null;
    this.stateLost = products.measured?.state_lost ?? false;
    this.#products = products;
  }

  get stdoutBytes(): Buffer {
    return this.#products.stdout ?? Buffer.alloc(0);
  }

  get stderrBytes(): Buffer {
    return this.#products.stderr ?? Buffer.alloc(0);
  }

  /** Bytes that are not UTF-8 are replaced by U+FFFD. */
  get stdout(): string {
    return this.stdoutBytes.toString();
  }

  get stderr(): string {
    return this.stderrBytes.toString();
  }

  /** The repr() of an eval's last expression. Only an eval has this and the getters below. */
  get value(): string | null {
    return this.#products.eval?.value ?? null;
  }

  get traceback(): Traceback | null {
    return this.#products.eval?.traceback ?? null;
  }

  /** As PNG. */
  get figures(): Buffer[] {
    const figures = this.#products.eval?.figures ?? [];
    return figures.flatMap(({ png_base64: png }) => (png ? [Buffer.from(png, "base64")] : []));
  }

  /** What the code displayed, in order, each from MIME type to content. See sbx.eval(7). */
  get outputs(): Record<string, unknown>[] {
    return this.#products.eval?.outputs ?? [];
  }

  /** The index of the last expression's output. */
  get mainOutput(): number | null {
    return this.#products.eval?.main_output ?? null;
  }

  get executionCount(): number | null {
    return this.#products.eval?.execution_count ?? null;
  }

  get variablesKept(): boolean {
    return this.#products.eval?.variables_kept ?? false;
  }

  /** Returns this if the program exited, with whatever code. Throws an OutcomeError if not. */
  check(): this {
    if (this.status !== "exited") throw new (ERRORS.get(this.status) ?? OutcomeError)(this);
    return this;
  }

  /** Like check, and also throws an ExitCodeError unless the exit code is 0. */
  checkSuccess(): this {
    if (this.check().exitCode !== 0) throw new ExitCodeError(this);
    return this;
  }
}

/** The program did not end as the check asked. An unknown status has no subclass. */
export class OutcomeError extends SbxError {
  protected static summary = "the program did not exit";

  constructor(readonly result: Result) {
    const ending = [result.status, result.reason].filter(Boolean).join(", ");
    super([`${new.target.summary} (${ending})`, result.message].filter(Boolean).join(": "));
  }
}

export class ExitCodeError extends OutcomeError {
  protected static override summary = "the program did not succeed";
}

export class TimedOutError extends OutcomeError {
  protected static override summary = "the program ran past its timeout";
}

export class OutOfMemoryError extends OutcomeError {
  protected static override summary = "the program ran out of memory";
}

export class FailedError extends OutcomeError {
  protected static override summary = "the program never started";
}

export class AbortedError extends OutcomeError {
  protected static override summary = `the run was cancelled; ${NOT_AT_FAULT}`;
}

export class VanishedError extends OutcomeError {
  protected static override summary = `the sandbox was taken away; ${NOT_AT_FAULT}`;
}

const ERRORS = new Map<Status, typeof OutcomeError>([
  ["timed_out", TimedOutError],
  ["out_of_memory", OutOfMemoryError],
  ["failed", FailedError],
  ["aborted", AbortedError],
  ["vanished", VanishedError],
]);

export function taskResult(outcome: Outcome, task: TaskInfo): Result {
  const { output, hint, started, finished } = task;
  const exact = (text = "", base64?: string) =>
    base64 ? Buffer.from(base64, "base64") : Buffer.from(text);
  return new Result(outcome, {
    stdout: exact(output?.stdout, output?.stdout_base64),
    stderr: exact(output?.stderr, output?.stderr_base64),
    truncated: output?.truncated,
    hint,
    measured: { duration_seconds: started && finished && finished - started },
  });
}

/** The last `limit` bytes of a stream. The guest decides how much it writes. */
export class Tail {
  truncated = false;
  end = 0;
  #buffer = Buffer.alloc(0);
  #size = 0;

  constructor(private readonly limit: number) {}

  add({ data, offset, dropped }: Chunk): void {
    this.end = offset + data.length;
    if (dropped > 0) this.#size = 0;
    this.truncated ||= dropped > 0 || this.#size + data.length > this.limit;
    if (this.#size + data.length > this.#buffer.length) {
      const kept = this.bytes();
      this.#buffer = Buffer.alloc(2 * kept.length + data.length);
      this.#size = kept.copy(this.#buffer);
    }
    this.#size += data.copy(this.#buffer, this.#size);
  }

  bytes(): Buffer {
    return this.#buffer.subarray(Math.max(this.#size - this.limit, 0), this.#size);
  }
}
