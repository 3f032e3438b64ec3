// The compressions that a text file may have: gzip and zstd. Each yields all that came before an error, so that the
// error names the right line.
import { createGunzip } from "node:zlib";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { RecordError } from "../records/record-error.js";

type Decompress = (compressed: AsyncIterable<Buffer>) => AsyncGenerator<Buffer>;

const damagedError = (name: string, cause: unknown): RecordError =>
  new RecordError(`the ${name} stream is cut off or damaged (${messageOf(cause)}).`);

const chunkBytes = 256 * 1024;
/** gzip compresses up to a thousandfold, so the stream is paused once this many chunks wait to be read. */
const maxWaitingChunks = 2;

async function* gunzip(compressed: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const stream = createGunzip({ chunkSize: chunkBytes });
  const output: Buffer[] = [];
  let wake = (): void => undefined;
  stream.on("data", (chunk: Buffer) => {
    output.push(chunk);
    if (output.length < maxWaitingChunks) return;
    stream.pause();
    wake();
  });
  // An error is read from the stream below.
  stream.on("error", () => undefined);
  stream.on("close", () => wake());

  /** Yields what the stream makes of a chunk or, without one, of its end. */
  async function* outputOf(chunk?: Buffer): AsyncGenerator<Buffer> {
    const write = { isDone: false };
    if (chunk === undefined) stream.end();
    else {
      stream.write(chunk, () => {
        write.isDone = true;
        wake();
      });
    }
    do {
      await new Promise<void>((resolve) => {
        wake = resolve;
        stream.resume();
        if (write.isDone || stream.destroyed || output.length > 0) resolve();
      });
      while (output.length > 0) yield output.shift()!;
    } while (!write.isDone && !stream.destroyed);
  }

  try {
    for await (const chunk of compressed) {
      yield* outputOf(chunk);
      if (stream.errored) break;
    }
    yield* outputOf();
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
