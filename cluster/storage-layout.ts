import type { Storage } from "../io/storage/storage.js";
import type { JobSpec } from "../proto/generated/index.js";
import type { World } from "./world.js";

/** Where things lie in storage. docs/architecture.md describes the layout. */
export const keys = {
  /** `name` is from `uploadName`. */
  upload: (name = ""): string => `uploads/${name}`,
  /** The segments of the index of ended jobs. */
  history: (name = ""): string => `history/${name}`,
  /** The teams' core-seconds. */
  usage: "usage",
  /** One record for each leader's term, by its number. */
  terms: "terms",
  /** One empty file for each job whose end is not stored whole, so that a restart need not read every job. */
  active: (jobId = ""): string => `active/${jobId}`,
  job: (jobId = ""): string => `jobs/${jobId}`,
  submission: (jobId: string): string => `jobs/${jobId}/submission`,
  /** For a job that has waited for others: its submission, with the files that it found when the wait was over. */
  resolved: (jobId: string): string => `jobs/${jobId}/resolved`,
  /** How the job's work has ended. It comes before `final`, which waits for the output to be in place. */
  verdict: (jobId: string): string => `jobs/${jobId}/verdict`,
  final: (jobId: string): string => `jobs/${jobId}/final`,
  result: (jobId: string): string => `jobs/${jobId}/result.json`,
  /** One empty file for each time that an application-master has adopted the job, by its number. */
  adoptions: (jobId: string): string => `jobs/${jobId}/adoptions`,
  profile: (jobId: string): string => `jobs/${jobId}/profile`,
  /** One empty file for each job that is ending, or has ended, and whose span has not been exported. */
  untraced: (jobId = ""): string => `untraced/${jobId}`,
  /** Checksums of what the job has read from local files. */
  readings: (jobId: string): string => `jobs/${jobId}/readings`,
  /** Uploaded inputs and side files, under their own names. */
  inputs: (jobId: string): string => `jobs/${jobId}/inputs`,
  /** Output that the cluster keeps for a download. */
  output: (jobId: string): string => `jobs/${jobId}/output`,
  logs: (jobId: string): string => `jobs/${jobId}/logs`,
  logSegment: (jobId: string, containerId: string, number: number): string =>
    `jobs/${jobId}/logs/${containerId}/${number}`,
  /** All that containers write. It goes when the job succeeds, and otherwise stays for `resume`. */
  work: (jobId = ""): string => `work/${jobId}`,
  /** What is worked out from the input before loading: its rows by key, or their counts. Any epoch writes the same bytes. */
  prepared: (jobId: string): string => `work/${jobId}/prepared`,
  epoch: (jobId: string, epochId: string): string => `work/${jobId}/${epochId}`,
  stagedResult: (jobId: string, epochId: string): string => `work/${jobId}/${epochId}/result.json`,
  /** An empty file that says that there are files to keep, so that their loss is not taken for a job that wrote none. */
  outputMark: (jobId: string, epochId: string): string => `work/${jobId}/${epochId}/has-output`,
  /** For a job of command groups: a folder for each container that has stored what its command made. */
  instances: (jobId: string): string => `work/${jobId}/instances`,
  instanceFiles: (jobId: string, containerId: string): string => `work/${jobId}/instances/${containerId}/files`,
  instanceListing: (jobId: string, containerId: string): string => `work/${jobId}/instances/${containerId}/listing`,
  /** Copies of commit records, written only once the sync-barrier has accepted them. */
  commits: (jobId: string): string => `work/${jobId}/commits`,
  /** For a job of command groups. Entries are numbered from 0. */
  ledgerEntry: (jobId: string, index: number): string => `work/${jobId}/ledger/${index}`,
};

/** Each team has its own copy of an upload, so that knowing another's id gives it nothing. */
export const uploadName = (team: string, id: string): string => (team === "" ? id : `${team}.${id}`);

export const znodes = {
  /** A random name, by which storage tells this store from any other. */
  storeId: "/id",
  /** The resource-manager that leads. */
  leader: "/leader",
  /** The workers that a new leader waits for. */
  workers: "/workers",
  jobs: "/jobs",
  job: (jobId: string): string => `/jobs/${jobId}`,
  owner: (jobId: string): string => `/jobs/${jobId}/owner`,
  /** Names the current epoch and its last commit. Its children lie below the depth that owners watch. */
  fence: (jobId: string): string => `/jobs/${jobId}/barrier`,
  epoch: (jobId: string): string => `/jobs/${jobId}/barrier/epoch`,
  commit: (jobId: string): string => `/jobs/${jobId}/barrier/commit`,
};

/** Ids and names that are safe as one step of a path. */
export const namePattern = /^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$/;

type OutputSpec = Pick<JobSpec, "output" | "keepOutput">;

/** True if the job has no output folder of the user's, so that the cluster keeps its files for a download. */
export const isKept = ({ output, keepOutput }: OutputSpec): boolean => keepOutput || output === "";

/** The files that are kept with a job. They are reached through the storage, wherever a process has that mounted. */
export function keptOutput(storage: Storage, jobId: string): Storage {
  const inside = (key: string): string => (key === "" ? keys.output(jobId) : `${keys.output(jobId)}/${key}`);
  return {
    read: (key) => storage.read(inside(key)),
    has: (key) => storage.has(inside(key)),
    size: (key) => storage.size(inside(key)),
    stream: (key, offset, end) => storage.stream(inside(key), offset, end),
    write: (key, content) => storage.write(inside(key), content),
    create: (key, content) => storage.create(inside(key), content),
    move: (from, to) => storage.move(inside(from), inside(to)),
    copy: (from, to) => storage.copy(inside(from), inside(to)),
    list: (prefix) => storage.list(inside(prefix)),
    remove: (prefix) => storage.remove(inside(prefix)),
  };
}

/** Where a job's files are once it has succeeded. */
export const outputOf = (
  world: Pick<World, "openOutput">,
  storage: Storage,
  { jobId, spec }: { jobId: string; spec: OutputSpec },
): Storage => (isKept(spec) ? keptOutput(storage, jobId) : world.openOutput(spec.output));
