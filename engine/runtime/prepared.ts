// What a job works out from its input before it loads, and keeps in storage so that a recovery need not read the input
// again. It follows from the input alone, so whoever writes it, in any epoch, writes what is true.
import { crc32 } from "node:zlib";
import { LockstepError } from "../../base/errors.js";
import { readingsOf, type JobReading } from "../../io/input/files/readings.js";
import type { Input } from "../../io/input/records/file-reader.js";
import type { Storage } from "../../io/storage/storage.js";
import { decodeCopy } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";

/** Each method waits for storage that is away, and rejects once the work is no longer wanted. */
export interface PreparedFiles {
  read(name: string): Promise<Buffer | undefined>;
  readRange(name: string, start: number, end: number): Promise<Buffer>;
  write(name: string, bytes: Uint8Array): Promise<void>;
}

export function preparedFilesIn(
  storage: Storage,
  folder: string,
  withRetries = <Value>(attempt: () => Promise<Value>): Promise<Value> => attempt(),
): PreparedFiles {
  async function readRange(key: string, start: number, end: number): Promise<Buffer> {
    const chunks: Buffer[] = [];
    for await (const chunk of storage.stream(key, start, end)) chunks.push(chunk);
    return chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
  }
  return {
    read: (name) => withRetries(() => storage.read(`${folder}/${name}`)),
    readRange: (name, start, end) => withRetries(() => readRange(`${folder}/${name}`, start, end)),
    write: (name, bytes) => withRetries(() => storage.write(`${folder}/${name}`, bytes)),
  };
}

/** It is stored encoded, after the CRC-32 of that. */
interface Stored<Value> {
  readonly value: Value;
  /** What was read for it, by which a file that is replaced later is noticed. */
  readonly readings: JobReading[];
}

const checksumBytes = 4;

export const damagedError = (name: string): LockstepError =>
  new LockstepError(
    "damaged",
    `The file ${name}, which the job made from its input, is damaged in storage. Resume the job.`,
  );

/** Undefined if it has not been stored. */
export async function readPrepared<Value>(files: PreparedFiles, name: string): Promise<Stored<Value> | undefined> {
  const bytes = await files.read(name);
  if (!bytes) return undefined;
  const encoded = bytes.subarray(checksumBytes);
  if (encoded.length > 0 && bytes.readUInt32LE() === crc32(encoded)) return decodeCopy(encoded) as Stored<Value>;
  throw damagedError(name);
}

/** Gives what is stored under `name`, or else does `work` and stores that. */
export async function prepareOnce<Value>(
  files: PreparedFiles,
  name: string,
  input: Input,
  work: () => Promise<Value>,
): Promise<Value> {
  const stored = await readPrepared<Value>(files, name);
  if (stored) {
    for (const { file, ...reading } of stored.readings) input.files[file]!.readings?.push(reading);
    return stored.value;
  }
  const earlier = input.files.map(({ readings }) => readings?.length);
  const value = await work();
  const readings = readingsOf(
    input.files.map((file, at) => ({ ...file, readings: file.readings?.slice(earlier[at]) })),
  );
  const encoded = encodeValue({ value, readings }, name);
  const checksum = Buffer.alloc(checksumBytes);
  checksum.writeUInt32LE(crc32(encoded));
  await files.write(name, Buffer.concat([checksum, encoded]));
  return value;
}
