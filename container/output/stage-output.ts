// The end of a job's output: the pieces that its commits have stored become files, staged for the resource-manager.
import { isKept, keys, outputOf } from "../../cluster/storage-layout.js";
import type { World } from "../../cluster/world.js";
import {
  formatListing,
  stagedFolder,
  successFile,
  writeListed,
  type ListedFile,
  type OutputFormat,
} from "../../io/output/listing.js";
import type { Storage, StoredBytes } from "../../io/storage/storage.js";
import type { ColumnType } from "../../io/types/column-type.js";
import type { JobSpec } from "../../proto/generated/index.js";
import { OutputList } from "./output-list.js";
import { batchesIn, type TableWriter } from "./table-writer.js";

const writeBytes = 256 * 1024;
/** A file spends most of its time waiting for storage, unless it is a table, which takes much memory instead. */
const writesAtOnce = 3;

interface Staging {
  readonly world: Pick<World, "openOutput">;
  readonly jobId: string;
  readonly epochId: string;
  readonly spec: Pick<JobSpec, "output" | "keepOutput" | "outputFormat">;
  readonly inputTypes: () => Promise<ReadonlyMap<string, ColumnType>>;
}

/** Undefined for JSON Lines, which is what the pieces hold. */
async function tableWriterFor({ spec, inputTypes }: Staging): Promise<TableWriter | undefined> {
  if (spec.outputFormat === "csv") return (await import("./csv.js")).csvWriter();
  if (spec.outputFormat === "parquet") return (await import("./parquet.js")).parquetWriter(await inputTypes());
  return undefined;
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
    yield gathered.length === 1 ? chunk : Buffer.concat(gathered);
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
  staging: Staging,
  checkWanted: () => void,
): Promise<void> {
  const { world, jobId, epochId, spec } = staging;
  const format = spec.outputFormat as OutputFormat;
  const list = await OutputList.read(storage, head, format);
  const table = await tableWriterFor(staging);
  for await (const { holdsRecords, chunks } of table ? list.files() : []) {
    for await (const batch of holdsRecords ? batchesIn(chunks, format) : []) {
      checkWanted();
      for (const [fields] of batch) table!.survey(fields);
    }
  }

  const output = outputOf(world, storage, { jobId, spec });
  const staged = stagedFolder(jobId, epochId);
  const writes: Promise<ListedFile>[] = [];
  for await (const { name, holdsRecords, chunks } of list.files()) {
    const content = table && holdsRecords ? table.write(batchesIn(chunks, format)) : chunks;
    writes.push(writeListed(output, staged, name, inLargeChunks(content, checkWanted)));
    // A write that fails is reported when its turn comes.
    writes.at(-1)!.catch(() => undefined);
    await writes
      .at(table ? -1 : -writesAtOnce)
      ?.catch(() => Promise.allSettled(writes).then(() => Promise.all(writes)));
  }
  await Promise.allSettled(writes);
  const files = await Promise.all(writes);
  await output.write(`${staged}/${successFile}`, formatListing({ files }));
  if (isKept(spec)) await storage.write(keys.outputMark(jobId, epochId), "");
}
