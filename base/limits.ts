const KiB = 1024;
const MiB = 1024 * KiB;

/** Each limit is set above real use, and is refused by name. docs/settings.md lists them. */
export const limits = {
  bundleBytes: 128 * MiB,
  uploadBytes: 64 * 1024 * MiB,
  /** The files of one `--table`. */
  tableBytes: 256 * MiB,
  paramsBytes: 1 * MiB,
  paramsDepth: 64,
  partitions: 16_384,
  containers: 4_096,
  threads: 256,
  /** The least `--memory`, and the least share of a worker. Below this, Node itself does not fit. */
  minContainerBytes: 128 * MiB,
  /** The least memory that a worker needs beside its containers'. */
  workerReserveBytes: 256 * MiB,
  /** Entries in each of a job's lists: inputs, side files, tables, variables, secrets and external packages. */
  listEntries: 4_096,
  nameLength: 256,
  pathLength: 4_096,
  labels: 32,
  /** Of a label's name, and of its value. */
  labelLength: 63,
  /** Distinct counter names in a job, and distinct metric names. */
  measures: 1_000,
  warnings: 20,
  warningLength: 1_000,
  interceptors: 32,
  /** The encoded `ctx.state` of one interceptor. */
  interceptorStateBytes: 16 * KiB,
  /** Tries of one call that throws `RetryableError`. */
  callAttempts: 5,
  /** Of a map job: calls in flight on a thread, rows in a batch, and retries of a row. */
  concurrency: 4_096,
  batchRows: 100_000,
  rowRetries: 1_000,
  /** Container crashes in a row with no new superstep reached. */
  consecutiveFailures: 4,
  /** A longer error, or reason for a wait, is cut short. */
  errorLength: 16_000,
  /** A YAML file: a job, or the teams. */
  jobFileBytes: 256 * KiB,
  jobFileDepth: 32,
  /** Keys and values in a job file, with each alias counted as all that it stands for. */
  jobFileNodes: 100_000,
  /** Command groups in a job. Their instances together are limited as `containers`. */
  groups: 256,
  /** The commands, variables and file names of all of a job's groups. */
  commandsBytes: 1 * MiB,
  /** What one archive or folder of a command group unpacks to. */
  unpackedBytes: 4096 * MiB,
  archiveEntries: 100_000,
  /** One step of a path among a command's files: the most that common file systems take. */
  fileNameBytes: 255,
  /** Distinct barriers in a job of command groups. */
  barriers: 10_000,
  stopGraceMs: 600_000,
  /** The jobs that one job names, with `job:` or `--after`. */
  dependencies: 256,
  activeJobs: 10_000,
  teams: 256,
  /** The calls that one team, or the operator, has open. The next two are parts of it. */
  openCalls: 16_384,
  /** Uploads and streams of logs, which each keep storage busy. */
  openStreams: 1_024,
  /** Streams of results, files and records, which each hold a few megabytes while their reader is behind. */
  openDownloads: 128,
  /** Over all of a team's watches. */
  watchedJobs: 100_000,
  /** One gRPC message of the public API. */
  publicMessageBytes: 4 * MiB,
  /** One gRPC message between services. */
  internalMessageBytes: 256 * MiB,
  logLineBytes: 16 * KiB,
  /** What is stored of one container's log. */
  logBytes: 64 * MiB,
  jobsPerPage: 500,
  /** Streams of records that are being decoded for one team at one time. Each holds a row group in memory. */
  recordReaders: 32,
  /** Spans of a job's own code that one superstep shows. */
  ownSpans: 64,
} as const;
