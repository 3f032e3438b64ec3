import { createGunzip } from "node:zlib";
import { messageOf } from "../../errors.js";
import { Fault } from "../fault.js";

/** Unlike a piped stream, it hands over all that came before a fault, so that the fault's line is the true one. */
export async function* gunzip(compressed: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const stream = createGunzip({ chunkSize: 256 * 1024 });
  const output: Buffer[] = [];
  stream.on("data", (chunk: Buffer) => output.push(chunk));
  let failure: unknown;
  let wake = (): void => undefined;
  stream.on("error", (error) => (failure = error)).on("close", () => wake());
  const settle = (start: () => void): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
      if (stream.destroyed) resolve();
      else start();
    });

  try {
    for await (const chunk of compressed) {
      await settle(() => stream.write(chunk, () => wake()));
      yield* output.splice(0);
      if (failure !== undefined) break;
    }
    await settle(() => stream.end());
    yield* output.splice(0);
    if (failure !== undefined) throw new Fault(`the gzip stream is cut off or damaged (${messageOf(failure)}).`);
  } finally {
    stream.destroy();
  }
}
