export { LockstepError, type ErrorCode } from "../errors.js";
export type { TlsOptions } from "../rpc/credentials.js";
export { Client, type ClientOptions, type WaitOptions } from "./client.js";
export type { JobOptions, ResumeOptions } from "./job-options.js";
export type { JobState, JobStatus } from "./job-status.js";
