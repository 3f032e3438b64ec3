import { createHash } from "node:crypto";
import { hasCode, LockstepError } from "../base/errors.js";
import { quote } from "../base/wording.js";
import type { Storage } from "../io/storage/storage.js";
import type { NamedNumber, NamedText } from "../proto/generated/index.js";
import type * as Proto from "../proto/generated/index.js";
import { messageType } from "../proto/schema.js";
import { keys, namePattern } from "./storage-layout.js";

const formatVersion = 1;
const checksumBytes = 8;

const checksum = (bytes: Uint8Array): Buffer => createHash("sha256").update(bytes).digest().subarray(0, checksumBytes);

export interface RecordCodec<Init, Message> {
  encode(record: Init): Buffer;
  /** Rejects bytes that are damaged, or that a newer Lockstep wrote. */
  decode(bytes: Buffer): Message;
}

/** A stored record is its protobuf encoding, followed by the first 8 bytes of that encoding's SHA-256. */
function codec<Init, Message extends { formatVersion: number }>(name: string): RecordCodec<Init, Message> {
  const type = messageType<Init, Message>(name);
  return {
    encode(record) {
      const body = type.serialize({ ...record, formatVersion });
      return Buffer.concat([body, checksum(body)]);
    },
    decode(bytes) {
      const body = bytes.subarray(0, -checksumBytes);
      if (!checksum(body).equals(bytes.subarray(-checksumBytes))) {
        throw new LockstepError("damaged", `A stored ${name} record is damaged.`);
      }
      const record = type.deserialize(body);
      if (record.formatVersion <= formatVersion) return record;
      throw new LockstepError(
        "conflict",
        `A stored ${name} record has format ${record.formatVersion}, and this Lockstep reads up to ${formatVersion}. Upgrade it.`,
      );
    },
  };
}

/** A submission that was accepted, and so has its spec. */
export type Submission = Proto.Submission & { spec: Proto.JobSpec };

/** All the files that a job reads, in the order by which `Reading.file` counts them. */
export function pinnedFilesOf(submission: Pick<Submission, "inputs" | "files" | "tables">): Proto.PinnedFile[] {
  return [...submission.inputs, ...submission.files, ...submission.tables.flatMap(({ files }) => files)];
}

export type KeptProfile = Proto.Profile & { phases: Proto.Phases; trace: Proto.TraceState };

export type EndedJob = Proto.EndedJob & { summary: Proto.Job };

export const records = {
  submission: codec<Proto.SubmissionInit, Submission>("Submission"),
  final: codec<Proto.FinalRecordInit, Proto.FinalRecord & { job: Proto.Job }>("FinalRecord"),
  commit: codec<Proto.CommitInit, Proto.Commit & { progress: Proto.Progress }>("Commit"),
  readings: codec<Proto.ReadingsInit, Proto.Readings>("Readings"),
  segment: codec<Proto.OutputSegmentInit, Proto.OutputSegment>("OutputSegment"),
  log: codec<Proto.LogSegmentInit, Proto.LogSegment>("LogSegment"),
  epoch: codec<Proto.EpochInit, Proto.Epoch>("Epoch"),
  ledgerEntry: codec<Proto.LedgerEntryInit, Proto.LedgerEntry>("LedgerEntry"),
  profile: codec<Proto.ProfileInit, KeptProfile>("Profile"),
  knownWorkers: codec<Proto.KnownWorkersInit, Proto.KnownWorkers>("KnownWorkers"),
  term: codec<Proto.TermRecordInit, Proto.TermRecord>("TermRecord"),
  history: codec<Proto.HistorySegmentInit, { formatVersion: number; jobs: EndedJob[] }>("HistorySegment"),
  usage: codec<Proto.UsageInit, Proto.Usage>("Usage"),
  holder: codec<Proto.HolderInit, Proto.Holder>("Holder"),
};

export type FinalRecord = ReturnType<typeof records.final.decode>;
export type Commit = ReturnType<typeof records.commit.decode>;

/** For a record that can be done without. It is undefined if the bytes are missing, empty or damaged. */
export function unlessDamaged<Message>(
  type: Pick<RecordCodec<never, Message>, "decode">,
  bytes: Buffer | undefined,
): Message | undefined {
  try {
    return bytes?.length ? type.decode(bytes) : undefined;
  } catch (error) {
    if (hasCode(error, "damaged")) return undefined;
    throw error;
  }
}

/** Also the answer about another team's job, which must not be told from one that does not exist. */
export const noSuchJob = (jobId: string): LockstepError =>
  new LockstepError("not-found", `There is no job ${namePattern.test(jobId) ? jobId : quote(jobId)}.`);

/** A job that has waited for others is given as it was resolved when the wait ended. */
export async function readSubmission(storage: Storage, jobId: string): Promise<Submission> {
  const bytes = await storage.read(keys.submission(jobId));
  if (bytes === undefined) throw noSuchJob(jobId);
  const submission = records.submission.decode(bytes);
  const resolved = submission.isWaiting ? await storage.read(keys.resolved(jobId)) : undefined;
  return resolved ? records.submission.decode(resolved) : submission;
}

/** A job's verdict or its final record. */
export async function readEnd(storage: Storage, key: string): Promise<FinalRecord | undefined> {
  const bytes = await storage.read(key);
  return bytes && records.final.decode(bytes);
}

export const readFinal = (storage: Storage, jobId: string): Promise<FinalRecord | undefined> =>
  readEnd(storage, keys.final(jobId));

/** The protos keep maps as lists of named values. */
export const toNamed = <Value>(entries: Iterable<[string, Value]>): { name: string; value: Value }[] =>
  Array.from(entries, ([name, value]) => ({ name, value }));

export const entriesOf = <Entry extends NamedText | NamedNumber>(list: readonly Entry[]): [string, Entry["value"]][] =>
  list.map(({ name, value }) => [name, value]);
