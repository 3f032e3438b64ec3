// The loading of a map job, which counts the rows of its input. That gives each row a number by which any thread can
// find it, and it finds a file that cannot be read before any call has had an effect.
import { findNonEmptyFile } from "../../io/input/data-set.js";
import type { Slice } from "../../io/input/files/split.js";
import { rowBatches } from "../../io/input/open-partition.js";
import type { PartitionInput } from "../../io/input/records/file-reader.js";
import { isS3Url } from "../../io/storage/location.js";
import { prepareOnce, type PreparedFiles } from "../runtime/prepared.js";
import { addWarning, type Report } from "../runtime/report.js";
import type { Chunk } from "./messages.js";

/** A thread reads a chunk from its start to reach a row in it, and each chunk costs a request. */
const chunkBytes = { min: 256 * 1024, minInS3: 2 ** 20, max: 4 * 2 ** 20 };
const chunksPerPartition = 16;
/** A smaller partition is counted again faster than its counts are stored. */
const minStoredBytes = 4 * 2 ** 20;

const bytesOf = (slices: readonly Slice[]): number => slices.reduce((sum, { start, end }) => sum + end - start, 0);

function* cut({ slices, files }: PartitionInput): Generator<Slice> {
  const evenBytes = Math.min(Math.ceil(bytesOf(slices) / chunksPerPartition), chunkBytes.max);
  for (const { file, start, end } of slices) {
    const bytes = Math.max(evenBytes, isS3Url(files[file]!.path) ? chunkBytes.minInS3 : chunkBytes.min);
    for (let at = start; at < end; at += bytes) yield { file, start: at, end: Math.min(at + bytes, end) };
  }
}

type Counts = Pick<Report, "chunks" | "recordsRead">;

async function count(input: PartitionInput): Promise<Counts & { warnings: string[] }> {
  const warnings: string[] = [];
  const warn = (warning: string): void => addWarning(warnings, warning);
  const chunks: Report["chunks"] = [];
  for (const slice of (await findNonEmptyFile(input)) ? cut(input) : []) {
    let rows = 0;
    for await (const batch of rowBatches({ ...input, slices: [slice], warn })) rows += batch.length;
    if (rows > 0) chunks.push({ ...slice, rows });
  }
  return { chunks, warnings, recordsRead: chunks.reduce((sum, { rows }) => sum + rows, 0) };
}

export async function countRows(input: PartitionInput, partition: number, files: PreparedFiles): Promise<Counts> {
  const isStored = bytesOf(input.slices) >= minStoredBytes;
  const counting = isStored ? prepareOnce(files, `rows-${partition}`, input, () => count(input)) : count(input);
  const { warnings, ...counts } = await counting;
  warnings.forEach(input.warn);
  return counts;
}

/** Numbers the rows that all partitions have counted. The reports come in partition order. */
export function numberChunks(reports: readonly Report[]): Chunk[] {
  const numbered: Chunk[] = [];
  for (const { partition, chunks = [] } of reports) {
    for (const { rows, ...slice } of chunks) {
      const last = numbered.at(-1);
      const start = last?.end ?? 0;
      const rowsBefore = last?.slice.file === slice.file ? last.rowsBefore + last.end - last.start : 0;
      numbered.push({ start, end: start + rows, slice, partition: partition!, rowsBefore });
    }
  }
  return numbered;
}
