import { join } from "node:path";
import { records } from "../../cluster/records.ts";
import { OutputBuffer } from "../../engine/runtime/output-buffer.ts";
import { inputTypes } from "../../io/input/data-set.ts";
import { stagedFolder } from "../../io/output/listing.ts";
import { openOutput } from "../../io/storage/open-storage.ts";
import { storeBytes } from "../../io/storage/storage.ts";
import { scratch } from "../../test/support/scratch.ts";
import { stageOutput } from "./stage-output.ts";

/**
 * The output folder of a job in which each partition has written a list of records. `input` is the job's, `saved` has
 * files by name, and `recordsPerCall` is how many records make a piece.
 */
export async function outputOf(byPartition, outputFormat, { input, saved = {}, recordsPerCall = Infinity } = {}) {
  const [storage, output] = [openOutput(scratch()), scratch()];
  let keys = 0;
  const store = (bytes) => storeBytes(storage, String(keys++), bytes);
  const pieces = Object.entries(saved).map(([name, text]) => ({ name, inline: Buffer.from(text) }));
  for (const [partition, written] of byPartition.entries()) {
    for (let first = 0; first < written.length; first += recordsPerCall) {
      const buffer = new OutputBuffer({ outputFormat, store }, partition);
      for (const record of written.slice(first, first + recordsPerCall)) buffer.write(record);
      for (const { content } of await buffer.close()) {
        pieces.push({ partition, [content instanceof Uint8Array ? "inline" : "stored"]: content });
      }
    }
  }
  const staging = {
    world: { openOutput },
    jobId: "job",
    epochId: "1",
    spec: { output, outputFormat },
    inputTypes: async () => (input ? inputTypes(input) : new Map()),
  };
  await stageOutput(storage, await store(records.segment.encode({ pieces })), staging, () => undefined);
  return join(output, stagedFolder("job", "1"));
}
