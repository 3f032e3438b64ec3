// Lets bytes that can be read only once, such as a caller's rows or standard input, be uploaded again after a failure.
import { randomUUID } from "node:crypto";
import { open, unlink, type FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { LockstepError, messageOf } from "../base/errors.js";

const readBytes = 256 * 1024;

function cannotSpool(cause: unknown): never {
  const message = `The input cannot be kept in ${tmpdir()} while it is uploaded: ${messageOf(cause)}. Set TMPDIR to a folder with room.`;
  throw new LockstepError("invalid", message, { cause });
}

/** Passes a source's chunks on as they are asked for, and keeps them in a temporary file for the next reader. */
export class Spool {
  /** What the source has thrown, which may be any value. */
  failure: { readonly thrown: unknown } | undefined;
  private sizeBytes = 0;
  private isWhole = false;
  /** A reader that has been given up may still be waiting for the source, so all readers share one request to it. */
  private growing: Promise<void> | undefined;

  private constructor(
    private readonly source: AsyncIterator<Uint8Array>,
    private readonly file: FileHandle,
  ) {}

  /** The file loses its name at once, so nobody else can open it, and it goes with this process however that ends. */
  static async open(source: AsyncIterable<Uint8Array>): Promise<Spool> {
    const path = join(tmpdir(), `lockstep-upload-${randomUUID()}`);
    const file = await open(path, "ax+", 0o600).catch(cannotSpool);
    await unlink(path).catch((error: unknown) => file.close().then(() => cannotSpool(error)));
    return new Spool(source[Symbol.asyncIterator](), file);
  }

  /** All bytes, from the first. */
  async *chunks(): AsyncGenerator<Uint8Array> {
    let offset = 0;
    while (offset < this.sizeBytes || !this.isWhole) {
      if (offset === this.sizeBytes) {
        this.growing ??= this.grow();
        await this.growing;
        continue;
      }
      const chunk = Buffer.allocUnsafe(Math.min(readBytes, this.sizeBytes - offset));
      const { bytesRead } = await this.file.read(chunk, 0, chunk.length, offset).catch(cannotSpool);
      offset += bytesRead;
      yield chunk.subarray(0, bytesRead);
    }
  }

  /** Also ends a source that has more to give, so that it can free what it holds, such as a database's cursor. */
  async close(): Promise<void> {
    const ending = Promise.resolve(this.source.return?.()).catch(() => undefined);
    // A source that is in the middle of a step ends after that step, which may never come.
    if (!this.growing) await ending;
    await this.file.close();
  }

  /** After a failure `growing` stays rejected, so no later reader can take the bytes so far for all. */
  private async grow(): Promise<void> {
    const next = await this.source.next().catch((thrown: unknown) => {
      this.failure = { thrown };
      // The source's own error might pass for one of the cluster's, and be retried.
      throw new Error("The source has failed.");
    });
    if (next.done) this.isWhole = true;
    else {
      await this.file.appendFile(next.value).catch(cannotSpool);
      this.sizeBytes += next.value.length;
    }
    this.growing = undefined;
  }
}
