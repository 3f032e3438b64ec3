// What the page shows of a job's work: what it was asked to do, and what has come of it. This changes only as the job ends.
import { text } from "node:stream/consumers";
import { LockstepError } from "../../../base/errors.js";
import { toJobRequest, type JobRequest } from "../../../client/status.js";
import { keys } from "../../../cluster/storage-layout.js";
import { failuresFile } from "../../../engine/map/failures.js";
import type { Downloads } from "../api/downloads.js";
import { requestOf, type JobQueries } from "../api/job-queries.js";
import { hasEnded, hasSucceeded } from "../jobs/active-job.js";
import { rerunOf, type Rerun } from "./rerun-command.js";

export interface JobDetails {
  request: JobRequest;
  rerun: Rerun;
  /** Present once the job has succeeded. A result that is too large to show lacks its `json`. */
  result?: { sizeBytes: number; json?: string };
  /** The first of the output's files. */
  files: { name: string; sizeBytes: number }[];
  fileCount: number;
  /** Why the output cannot be listed. */
  outputProblem?: string;
  /** The first lines of a map job's `failures.jsonl`. */
  failedRows: string[];
}

const shown = { resultBytes: 2 ** 22, files: 200, failedRows: 100, failedRowBytes: 2 ** 18 };

async function firstLines(chunks: AsyncIterable<Buffer>): Promise<string[]> {
  let start = Buffer.alloc(0);
  for await (const chunk of chunks) {
    start = Buffer.concat([start, chunk]);
    if (start.length >= shown.failedRowBytes) break;
  }
  // What follows the last line break is nothing, or a part of a line.
  return start.toString("utf8", 0, shown.failedRowBytes).split("\n").slice(0, -1).slice(0, shown.failedRows);
}

async function outputOf(downloads: Downloads, jobId: string, hasFailedRows: boolean): Promise<Partial<JobDetails>> {
  try {
    const all = await downloads.list(jobId);
    // A model's file or a report is wanted more often than one of many parts.
    const files = all.toSorted((a, b) => Number(a.name.startsWith("part-")) - Number(b.name.startsWith("part-")));
    const failedRows = hasFailedRows ? await firstLines(downloads.file(jobId, failuresFile)) : [];
    return { files: files.slice(0, shown.files), fileCount: all.length, failedRows };
  } catch (error) {
    if (error instanceof LockstepError && error.code !== "unavailable") return { outputProblem: error.message };
    throw error;
  }
}

export async function detailsOf(queries: JobQueries, downloads: Downloads, jobId: string): Promise<JobDetails> {
  const job = await queries.status(jobId);
  const submission = await queries.submissionOf(jobId);
  const details: JobDetails = {
    request: toJobRequest(requestOf(submission.spec)),
    rerun: rerunOf(submission),
    files: [],
    fileCount: 0,
    failedRows: [],
  };
  const sizeBytes = hasSucceeded(job) ? await queries.storage.size(keys.result(jobId)) : undefined;
  if (sizeBytes !== undefined) {
    const json = sizeBytes <= shown.resultBytes ? await text(downloads.result(jobId)) : undefined;
    details.result = { sizeBytes, json };
  }
  const hasOutput = hasSucceeded(job) || (hasEnded(job) && submission.spec.commands);
  return { ...details, ...(hasOutput && (await outputOf(downloads, jobId, Boolean(job.progress?.rows?.failed)))) };
}
