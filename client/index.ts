export { LockstepError, type ErrorCode } from "../base/errors.js";
export type { InputOptions } from "../io/input/records/options.js";
export type { OutputFormat } from "../io/output/listing.js";
export type { TlsOptions } from "../cluster/credentials.js";
export { Client, type ClientOptions, type CallOptions } from "./client.js";
export type { JobFilter, LogOptions } from "./connection.js";
export type { InterceptorOption, JobOptions, ResumeOptions } from "./job-options.js";
export type {
  CommandStatus,
  GroupStatus,
  JobErrorCode,
  JobOutput,
  JobRequest,
  JobState,
  JobStatus,
  LogLine,
  RowStatus,
  SpillStatus,
  TeamStatus,
  WorkerStatus,
} from "./status.js";
export type { Explanation, Finding, FindingKind, Phase, Straggler } from "./status.js";
