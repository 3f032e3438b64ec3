import { createHash } from "node:crypto";
import type { JobSpec } from "../../../../proto/generated/index.js";
import type { StoredBytes } from "../../../../sdk/engine/host.js";
import { stagingFolder, successFile, successFormat, type OutputFormat } from "../../../../sdk/output/names.js";
import { openOutput } from "../../../../sdk/storage/open-storage.js";
import type { Storage } from "../../../../sdk/storage/storage.js";
import { gatherColumns, toCsv } from "./csv.js";
import { OutputList } from "./output-list.js";

const writeBytes = 256 * 1024;

/**
 * Writes a job's output files under its epoch's name, inside the output folder, and then the list of them.
 * `checkWanted` throws once the epoch is over.
 */
export async function stageOutput(
  storage: Storage,
  head: StoredBytes | undefined,
  { jobId, epochId, spec }: { jobId: string; epochId: string; spec: Pick<JobSpec, "output" | "outputFormat"> },
  checkWanted: () => void,
): Promise<void> {
  const format = spec.outputFormat as OutputFormat;
  const list = await OutputList.read(storage, head, format);
  const columns = new Set<string>();
  if (format === "csv")
    for await (const file of list.files()) if (file.holdsRecords) await gatherColumns(file.chunks, columns);

  const output = openOutput(spec.output);
  const staged = `${stagingFolder(jobId)}/${epochId}`;
  const files: { name: string; sizeBytes: number; sha256: string }[] = [];
  for await (const { name, holdsRecords, chunks } of list.files()) {
    const hash = createHash("sha256");
    let sizeBytes = 0;
    const measured = async function* (): AsyncGenerator<Buffer> {
      let gathered: Buffer[] = [];
      let writtenBytes = 0;
      for await (const chunk of holdsRecords && format === "csv" ? toCsv(chunks, [...columns]) : chunks) {
        checkWanted();
        hash.update(chunk);
        gathered.push(chunk);
        if ((sizeBytes += chunk.length) - writtenBytes < writeBytes) continue;
        yield Buffer.concat(gathered);
        [gathered, writtenBytes] = [[], sizeBytes];
      }
      yield Buffer.concat(gathered);
    };
    await output.write(`${staged}/${name}`, measured());
    files.push({ name, sizeBytes, sha256: hash.digest("hex") });
  }
  await output.write(
    `${staged}/${successFile}`,
    `${JSON.stringify({ formatVersion: successFormat, files }, null, 2)}\n`,
  );
}
