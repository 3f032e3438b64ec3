import type { JobSpec } from "../../../../proto/generated/index.js";
import type { StoredBytes } from "../../../../sdk/engine/host.js";
import { formatListing, writeListed, type ListedFile } from "../../../../sdk/output/listing.js";
import { stagedFolder, successFile, type OutputFormat } from "../../../../sdk/output/names.js";
import type { Storage } from "../../../../sdk/storage/storage.js";
import { isKept, outputOf } from "../../../common/job-output.js";
import { keys } from "../../../common/paths.js";
import { OutputList } from "./output-list.js";
import { systemWorld } from "../../../common/world.js";

const writeBytes = 256 * 1024;

interface Staging {
  readonly jobId: string;
  readonly epochId: string;
  readonly spec: Pick<JobSpec, "output" | "keepOutput" | "outputFormat">;
}

/** Joins small chunks, so that each write is worth its system call. */
async function* inLargeChunks(chunks: AsyncIterable<Buffer>, checkWanted: () => void): AsyncGenerator<Buffer> {
  let gathered: Buffer[] = [];
  let gatheredBytes = 0;
  for await (const chunk of chunks) {
    checkWanted();
    gathered.push(chunk);
    gatheredBytes += chunk.length;
    if (gatheredBytes < writeBytes) continue;
    yield Buffer.concat(gathered);
    gathered = [];
    gatheredBytes = 0;
  }
  yield Buffer.concat(gathered);
}

/**
 * Writes a job's output files under its epoch's name, inside the output folder, and then the list of them.
 * `checkWanted` throws once the epoch is over.
 */
export async function stageOutput(
  storage: Storage,
  head: StoredBytes | undefined,
  { jobId, epochId, spec }: Staging,
  checkWanted: () => void,
): Promise<void> {
  const format = spec.outputFormat as OutputFormat;
  const list = await OutputList.read(storage, head, format);
  const csv = format === "csv" ? await import("./csv.js") : undefined;
  const columns = new Set<string>();
  if (csv) for await (const file of list.files()) if (file.holdsRecords) await csv.gatherColumns(file.chunks, columns);

  const output = outputOf(systemWorld, storage, { jobId, spec });
  const staged = stagedFolder(jobId, epochId);
  const files: ListedFile[] = [];
  for await (const { name, holdsRecords, chunks } of list.files()) {
    const content = csv && holdsRecords ? csv.toCsv(chunks, [...columns]) : chunks;
    files.push(await writeListed(output, staged, name, inLargeChunks(content, checkWanted)));
  }
  await output.write(`${staged}/${successFile}`, formatListing({ files }));
  if (isKept(spec)) await storage.write(keys.outputMark(jobId, epochId), "");
}
