/// <reference lib="esnext.disposable" preserve="true" />

export type { BuildImageOptions } from "./build.js";
export { Client, type ClientOptions, type SandboxFilter } from "./client.js";
export type { Abortable } from "./connection.js";
export { ApiError, SbxError, StillRunningError, TooLargeError, TransportError } from "./errors.js";
export type {
  Execution,
  KillOptions,
  OutputsOptions,
  StreamOptions,
  WaitOptions,
} from "./execution.js";
export type { FileOptions, GuestPath, WriteOptions } from "./files.js";
export type { Forward, ForwardOptions, PortConnection } from "./port.js";
export {
  AbortedError,
  ExitCodeError,
  FailedError,
  OutcomeError,
  OutOfMemoryError,
  TimedOutError,
  VanishedError,
  type Chunk,
  type Result,
} from "./result.js";
export type { Sandbox } from "./sandbox.js";
export type { Shell, ShellOptions } from "./shell.js";
export type { Task } from "./task.js";
export type { Text } from "./text.js";
export type * from "./types.js";
export type { CreateVolumeOptions, Volume } from "./volume.js";
export type { Watcher } from "./watcher.js";
