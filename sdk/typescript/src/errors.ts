// Why a request failed. The errors for how a program ended are beside Result.

import type { ErrorDetail, Outcome } from "./types.js";

/** The base of the errors of this package. */
export class SbxError extends Error {
  override name = this.constructor.name;
}

/** No complete answer came from the API, even after the retries. */
export class TransportError extends SbxError {
  constructor(
    message: string,
    readonly retryable = true,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** A file or an archive is larger than the client's maxBytes. */
export class TooLargeError extends SbxError {}

/** A wait ran out of time. The execution goes on, and can be waited for again. */
export class StillRunningError extends SbxError {}

/** The API refused the request. Match on `code`; sbx-api(8) lists them. */
export class ApiError extends SbxError {
  readonly code: string;
  readonly requestId: string;
  readonly retryable: boolean;
  /** If an operation on files failed in the guest, the name of its errno, such as EACCES. */
  readonly errno?: string;
  readonly param?: string;
  /** With the code build_failed, the Dockerfile's line and the end of that step's output. */
  readonly line?: number;
  readonly output?: string;
  readonly outcome?: Outcome;

  constructor(
    readonly httpStatus: number,
    detail: ErrorDetail,
    readonly retryAfterSeconds = 0,
  ) {
    super(`${detail.message} (${detail.code}, ${detail.request_id})`);
    this.code = detail.code;
    this.requestId = detail.request_id;
    this.retryable = detail.retryable;
    this.errno = detail.errno;
    this.param = detail.param;
    this.line = detail.line;
    this.output = detail.output;
    this.outcome = detail.outcome;
  }
}
