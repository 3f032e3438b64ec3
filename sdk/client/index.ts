export { LockstepError, type ErrorCode } from "../errors.js";
export type { TlsOptions } from "../rpc/credentials.js";
export { Client, type ClientOptions, type WaitOptions } from "./client.js";
export type { JobFilter, LogOptions } from "./connection.js";
export type { Explanation, Phase, Straggler } from "./explanation.js";
export type { JobOptions, ResumeOptions } from "./job-options.js";
export type { CommandStatus, JobState, JobStatus } from "./job-status.js";
export type { LogLine } from "./log-line.js";
export type { WorkerStatus } from "./worker-status.js";
