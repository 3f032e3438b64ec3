// A file's size and time can be kept while its content is replaced, so a job records a checksum of all that it reads
// from local files. S3 needs none of this: each of its reads names the pinned ETag.
import { crc32 } from "node:zlib";
import { isS3Url } from "../../storage/location.js";
import { fileChangedError, stampAt, withSource, type PinnedFile, type Reading } from "./pinned-file.js";

const chunkBytes = 2 ** 20;

/** A reading of one of a job's files, which are numbered with the inputs first and then the side files. */
export type JobReading = Reading & { readonly file: number };

/** Returns copies of the files that record what is read through them. */
export const recordingReads = (files: readonly PinnedFile[]): PinnedFile[] =>
  files.map((file) => ({ ...file, readings: [] }));

/** Reads a range and returns its checksum. `onChunk` may throw to stop the reading. */
function checksumOf(file: PinnedFile, start: number, end: number, onChunk?: () => void): Promise<number> {
  return withSource(file, async (source) => {
    const buffer = Buffer.allocUnsafeSlow(Math.min(chunkBytes, end - start));
    let checksum = 0;
    for (let at = start; at < end; at += chunkBytes) {
      onChunk?.();
      const chunk = buffer.subarray(0, end - at);
      await source.read(chunk, at);
      checksum = crc32(chunk, checksum);
    }
    return checksum;
  });
}

/** Records the checksum of a whole file, which the job's own code reads by its path. */
export async function recordWholeFile(file: PinnedFile): Promise<void> {
  if (!isS3Url(file.path)) await checksumOf(file, 0, file.sizeBytes);
}

/** Returns what the files have recorded, without the ranges that lie inside another of the same stamp. */
export function readingsOf(files: readonly PinnedFile[]): JobReading[] {
  return files.flatMap(({ readings = [] }, file) => {
    const reached = new Map<string, number>();
    const kept: JobReading[] = [];
    for (const reading of [...readings].sort((a, b) => a.start - b.start || b.end - a.end)) {
      if (reading.stamp !== "" && reading.end <= (reached.get(reading.stamp) ?? 0)) continue;
      reached.set(reading.stamp, reading.end);
      kept.push({ ...reading, file });
    }
    return kept;
  });
}

const rangeOf = ({ start, end }: Reading): string => `${start}-${end}`;

/** Throws "conflict" unless the file still holds what was read. It reads only the ranges whose stamp is out of date. */
export async function verifyReadings<Kind extends Reading>(
  file: PinnedFile,
  readings: readonly Kind[],
  onChunk?: () => void,
): Promise<Kind[]> {
  if (readings.length === 0) return [];
  const stamp = await stampAt(file);
  const checked = new Map(readings.filter((each) => each.stamp === stamp).map((each) => [rangeOf(each), each]));
  for (const reading of readings) {
    const { start, end } = reading;
    const known = checked.get(rangeOf(reading))?.crc32;
    const checksum = known ?? (await checksumOf({ ...file, readings: undefined }, start, end, onChunk));
    if (checksum !== reading.crc32) throw fileChangedError(file);
    checked.set(rangeOf(reading), { ...reading, stamp });
  }
  return [...checked.values()];
}

/**
 * Throws "conflict", naming the file, unless all readings of each file are of one content. Equal stamps prove that
 * without a read. Stamps may also differ after a chmod, a new link or a copy, so then the ranges are read again and
 * compared. Returns the readings without duplicates.
 */
export async function reconcileReadings(
  files: readonly PinnedFile[],
  readings: readonly JobReading[],
  onChunk?: (file: PinnedFile) => void,
): Promise<JobReading[]> {
  const byFile = files.map((): JobReading[] => []);
  for (const reading of readings) byFile[reading.file]!.push(reading);
  const merged: JobReading[][] = [];
  for (const [index, own] of byFile.entries()) {
    const file = files[index]!;
    const byRange = new Map(own.map((reading) => [rangeOf(reading), reading]));
    if (own.some((reading) => reading.crc32 !== byRange.get(rangeOf(reading))!.crc32)) throw fileChangedError(file);
    const isOneStamp = own.every(({ stamp }) => stamp !== "" && stamp === own[0]!.stamp);
    merged.push(isOneStamp ? [...byRange.values()] : await verifyReadings(file, own, () => onChunk?.(file)));
  }
  return merged.flat();
}
