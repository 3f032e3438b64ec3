// Reads the records of a job's output, file by file, from a cursor on. A cursor is a file's number and a place in it.
import { LockstepError } from "../../../../base/errors.js";
import { openSource, readRange, type PinnedFile } from "../../../../io/input/files/pinned-file.js";
import type { GetRecordsRequest, GetRecordsResponseInit } from "../../../../proto/generated/index.js";
import type { OutputFiles } from "../../jobs/job-output.js";
import { batchBytes, type Batch } from "./batch.js";
import type { Decoder } from "./decoder.js";

const lineBreak = Buffer.from("\n");

/** JSON Lines is only cut at its line breaks, and not parsed. */
async function* lineBatches(file: PinnedFile, offset: number): AsyncGenerator<Batch> {
  const source = await openSource(file);
  try {
    let begun: Buffer[] = [];
    for (let start = offset; start < file.sizeBytes; start += batchBytes) {
      const chunk = await readRange(source, start, start + batchBytes);
      const wholeBytes = chunk.lastIndexOf(lineBreak) + 1;
      if (wholeBytes > 0) {
        yield { encoding: "jsonLines", bytes: Buffer.concat([...begun, chunk.subarray(0, wholeBytes)]), next: start + wholeBytes };
        begun = [];
      }
      if (wholeBytes < chunk.length) begun.push(chunk.subarray(wholeBytes));
    }
    // A job may have saved a file of its own under a name for records.
    if (begun.length > 0) yield { encoding: "jsonLines", bytes: Buffer.concat([...begun, lineBreak]), next: file.sizeBytes };
  } finally {
    await source.close();
  }
}

function parseCursor(cursor: string, files: number): { file: number; place: number } {
  if (cursor === "") return { file: 0, place: 0 };
  const [, file, place] = /^(\d{1,6}):(\d{1,15})$/.exec(cursor) ?? [];
  if (Number(file) < files) return { file: Number(file), place: Number(place) };
  throw new LockstepError("invalid", "The cursor did not come from GetRecords for this job.");
}

export async function* readRecords(
  output: OutputFiles,
  { cursor, acceptsValues }: GetRecordsRequest,
  decoder: Decoder,
  signal: AbortSignal,
): AsyncGenerator<GetRecordsResponseInit> {
  const { recordsFiles } = output;
  const from = parseCursor(cursor, recordsFiles.length);
  const files = await output.pin(recordsFiles.slice(from.file));
  for (const [at, file] of files.entries()) {
    const place = at === 0 ? from.place : 0;
    const batches = file.path.endsWith(".jsonl")
      ? lineBatches(file, place)
      : decoder.decode({ file, firstRow: place, encoding: acceptsValues ? "values" : "jsonLines" }, signal);
    for await (const { encoding, bytes, next } of batches) yield { [encoding]: bytes, cursor: `${from.file + at}:${next}` };
  }
}
