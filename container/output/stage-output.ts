// The end of a job's output: the pieces that its commits have stored become files, staged for the resource-manager.
import { LockstepError } from "../../base/errors.js";
import { records } from "../../cluster/records.js";
import { isKept, keys, outputOf } from "../../cluster/storage-layout.js";
import type { World } from "../../cluster/world.js";
import {
  formatListing,
  recordsFile,
  stagedFolder,
  successFile,
  writeListed,
  type ListedFile,
  type OutputFormat,
} from "../../io/output/listing.js";
import { readStored, type Storage, type StoredBytes } from "../../io/storage/storage.js";
import type { ColumnType } from "../../io/types/column-type.js";
import type { JobSpec, OutputPiece } from "../../proto/generated/index.js";
import { batchesIn, type TableWriter } from "./table-writer.js";

/** How much of the output's small pieces is held in memory at once. */
const batchBytes = 32 * 2 ** 20;

interface OutputFile {
  readonly name: string;
  /** False for a file that the job saved whole. */
  readonly holdsRecords: boolean;
  /** It must be read before the next file is asked for. */
  readonly chunks: AsyncIterable<Buffer>;
}

interface Entry {
  readonly name: string;
  readonly isSaved: boolean;
  /** The segments that hold its pieces, the newest first. */
  readonly segments: number[];
  inlineBytes: number;
}

/** All that a job has written, as the linked list of segments in storage gives it. */
class OutputList {
  /** The newest first. */
  private readonly segments: StoredBytes[] = [];
  private readonly entries = new Map<string, Entry>();

  private constructor(
    private readonly storage: Storage,
    private readonly format: OutputFormat,
  ) {}

  static async read(storage: Storage, head: StoredBytes | undefined, format: OutputFormat): Promise<OutputList> {
    const list = new OutputList(storage, format);
    for (let next = head; next;) {
      const { previous, pieces } = records.segment.decode(await readStored(storage, next));
      for (const piece of pieces) list.index(piece, list.segments.length);
      list.segments.push(next);
      next = previous ?? undefined;
    }
    list.checkNesting();
    return list;
  }

  /** The files by name. Many small ones share one pass over the segments, and a large one is streamed. */
  async *files(): AsyncGenerator<OutputFile> {
    const batches: Entry[][] = [];
    let roomBytes = 0;
    for (const entry of [...this.entries.values()].sort((a, b) => (a.name < b.name ? -1 : 1))) {
      roomBytes -= entry.inlineBytes;
      if (roomBytes < 0 || batches.length === 0) {
        batches.push([]);
        roomBytes = batchBytes - entry.inlineBytes;
      }
      batches.at(-1)!.push(entry);
    }
    for (const batch of batches) {
      const held = new Map(batch.map(({ name }): [string, OutputPiece[]] => [name, []]));
      if (batch.length > 1) {
        // A copy, since a view would keep its whole segment in memory.
        for await (const piece of this.piecesOf(batch))
          held.get(this.nameOf(piece))!.push({ ...piece, inline: Buffer.from(piece.inline) });
      }
      for (const { name, isSaved } of batch) {
        yield {
          name,
          holdsRecords: !isSaved,
          chunks: this.chunksOf(batch.length > 1 ? held.get(name)! : this.piecesOf(batch), isSaved),
        };
      }
    }
  }

  private nameOf({ name, partition }: OutputPiece): string {
    return name ?? recordsFile(partition, this.format);
  }

  private index(piece: OutputPiece, segment: number): void {
    const name = this.nameOf(piece);
    const isSaved = piece.name !== undefined;
    const entry = this.entries.get(name) ?? { name, isSaved, segments: [], inlineBytes: 0 };
    this.entries.set(name, entry);
    if (entry.isSaved !== isSaved)
      throw new LockstepError("invalid", `ctx.save cannot use the name "${name}": ctx.write's records go there.`);
    // Only the last save of a name counts.
    if (isSaved && entry.segments.length > 0 && entry.segments[0] !== segment) return;
    if (entry.segments.at(-1) !== segment) entry.segments.push(segment);
    entry.inlineBytes += piece.inline.length + 64;
  }

  private checkNesting(): void {
    for (const name of this.entries.keys()) {
      for (let slash = name.indexOf("/"); slash >= 0; slash = name.indexOf("/", slash + 1)) {
        if (!this.entries.has(name.slice(0, slash))) continue;
        throw new LockstepError(
          "invalid",
          `The output cannot hold both a file "${name.slice(0, slash)}" and "${name}".`,
        );
      }
    }
  }

  private async *piecesOf(batch: readonly Entry[]): AsyncGenerator<OutputPiece> {
    const wanted = new Map(batch.map(({ name, segments }) => [name, new Set(segments)]));
    for (const segment of [...new Set(batch.flatMap(({ segments }) => segments))].sort((a, b) => b - a)) {
      const { pieces } = records.segment.decode(await readStored(this.storage, this.segments[segment]!));
      yield* pieces.filter((piece) => wanted.get(this.nameOf(piece))?.has(segment));
    }
  }

  private async *chunksOf(
    pieces: Iterable<OutputPiece> | AsyncIterable<OutputPiece>,
    isSaved: boolean,
  ): AsyncGenerator<Buffer> {
    const read = ({ stored, inline }: OutputPiece): Buffer | Promise<Buffer> =>
      stored ? readStored(this.storage, stored) : inline;
    let last: OutputPiece | undefined;
    for await (const piece of pieces) {
      if (isSaved) last = piece;
      else yield read(piece);
    }
    if (last) yield read(last);
  }
}

const writeBytes = 256 * 1024;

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
  const files: ListedFile[] = [];
  for await (const { name, holdsRecords, chunks } of list.files()) {
    const content = table && holdsRecords ? table.write(batchesIn(chunks, format)) : chunks;
    files.push(await writeListed(output, staged, name, inLargeChunks(content, checkWanted)));
  }
  await output.write(`${staged}/${successFile}`, formatListing({ files }));
  if (isKept(spec)) await storage.write(keys.outputMark(jobId, epochId), "");
}
