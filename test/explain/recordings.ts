// The stored records of real runs of the planted cases, and how `explain` is scored on them.
import { readFileSync, writeFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { records } from "../../cluster/records.js";
import { explain } from "../../services/resource-manager/explain/explain.js";

export const writeRecordings = (path, recordings) =>
  writeFileSync(path, brotliCompressSync(JSON.stringify(recordings)));

export const readRecordings = (path) => JSON.parse(brotliDecompressSync(readFileSync(path)));

/** Its records pass through their stored form, which fills in any field that is newer than the recording. */
export function explainRecording({ job, submission, profile }) {
  const stored = (type, record) => type.decode(type.encode(record));
  return explain(
    stored(records.final, { job }).job,
    stored(records.submission, submission),
    stored(records.profile, profile),
    job.endedAtMs,
  );
}

const matches = (finding, cause) =>
  Object.entries(cause).every(([key, value]) => isDeepStrictEqual(finding[key], value));

/** A cause is named if its kind, partitions and workers are all right. Any finding of another kind is invented. */
export function judge(recording) {
  const { findings } = explainRecording(recording);
  const { name, truth } = recording;
  return {
    name,
    missed: truth.filter((cause) => !findings.some((finding) => matches(finding, cause))),
    invented: findings.filter((finding) => !truth.some(({ kind }) => kind === finding.kind)),
  };
}
