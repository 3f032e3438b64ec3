// The compressions that a text file may have: gzip and zstd. Each yields all that came before an error, so that the
// error names the right line.
import { createGunzip } from "node:zlib";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { RecordError } from "../records/record-error.js";

type Decompress = (compressed: AsyncIterable<Buffer>) => AsyncGenerator<Buffer>;

const damagedError = (name: string, cause: unknown): RecordError =>
  new RecordError(`the ${name} stream is cut off or damaged (${messageOf(cause)}).`);

async function* gunzip(compressed: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const stream = createGunzip({ chunkSize: 256 * 1024 });
  const output: Buffer[] = [];
  stream.on("data", (chunk: Buffer) => output.push(chunk));
  let wake = (): void => undefined;
  // An error is read from the stream below.
  stream.on("error", () => undefined);
  stream.on("close", () => wake());
  const untilProcessed = (start: () => void): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
      if (stream.destroyed) resolve();
      else start();
    });

  try {
    for await (const chunk of compressed) {
      await untilProcessed(() => stream.write(chunk, () => wake()));
      yield* output.splice(0);
      if (stream.errored) break;
    }
    await untilProcessed(() => stream.end());
    yield* output.splice(0);
    if (stream.errored) throw damagedError("gzip", stream.errored);
  } finally {
    stream.destroy();
  }
}

async function* unzstd(compressed: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const { readFrames } = await import("./zstd.js");
  try {
    yield* readFrames(compressed[Symbol.asyncIterator]());
  } catch (error) {
    throw error instanceof LockstepError ? error : damagedError("zstd", error);
  }
}

/** The way to decompress a file that starts with these four bytes, if it needs one. */
export function decompressorFor(magic: Buffer): Decompress | undefined {
  const hex = magic.toString("hex");
  if (hex.startsWith("1f8b")) return gunzip;
  // Parallel zstd starts with a frame that decoders skip.
  return hex === "28b52ffd" || hex === "502a4d18" ? unzstd : undefined;
}
