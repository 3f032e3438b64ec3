// All that a job has written, read back from the list of segments that its commits have stored, and sorted into files.
import { LockstepError } from "../../base/errors.js";
import { records } from "../../cluster/records.js";
import { recordsFile, type OutputFormat } from "../../io/output/listing.js";
import { readStored, type Storage, type StoredBytes } from "../../io/storage/storage.js";
import type { OutputPiece } from "../../proto/generated/index.js";

/** How much of the output's small pieces is held in memory at once. */
const batchBytes = 32 * 2 ** 20;

interface OutputFile {
  readonly name: string;
  /** False for a file that the job saved whole. */
  readonly holdsRecords: boolean;
  readonly chunks: AsyncIterable<Buffer>;
}

interface Entry {
  readonly name: string;
  readonly isSaved: boolean;
  /** The segments that hold its pieces, the newest first. */
  readonly segments: number[];
  /** For a file of a map job: the rows of its first and its last piece in each of those segments. */
  readonly rows: { segment: number; first: number; last: number }[];
  inlineBytes: number;
}

/** A piece in memory is counted as this much more than its bytes. */
const pieceOverheadBytes = 256;
/** How many stored pieces are on their way at once. */
const readsAhead = 4;

const sizeOf = ({ inline }: OutputPiece): number => inline.length + pieceOverheadBytes;

const byRow = (a: OutputPiece, b: OutputPiece): number => (a.row ?? 0) - (b.row ?? 0);

/** A view would keep its whole segment in memory. */
const ownCopy = (piece: OutputPiece): OutputPiece => ({ ...piece, inline: Buffer.from(piece.inline) });

export class OutputList {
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
        for await (const piece of this.piecesOf(batch)) held.get(this.nameOf(piece))!.push(ownCopy(piece));
      }
      for (const entry of batch) {
        const { name, isSaved, rows } = entry;
        const streamed = rows.length > 0 ? this.piecesByRow(entry) : this.piecesOf(batch);
        const pieces = batch.length > 1 ? held.get(name)!.sort(byRow) : streamed;
        const isWhole = isSaved && rows.length === 0;
        yield { name, holdsRecords: !isSaved, chunks: isWhole ? this.lastOf(pieces) : this.allOf(pieces) };
      }
    }
  }

  private nameOf({ name, partition }: OutputPiece): string {
    return name ?? recordsFile(partition, this.format);
  }

  private index(piece: OutputPiece, segment: number): void {
    const name = this.nameOf(piece);
    const isSaved = piece.name !== undefined;
    const entry = this.entries.get(name) ?? { name, isSaved, segments: [], rows: [], inlineBytes: 0 };
    this.entries.set(name, entry);
    if (entry.isSaved !== isSaved)
      throw new LockstepError("invalid", `ctx.save cannot use the name "${name}": ctx.write's records go there.`);
    const { row } = piece;
    if (typeof row === "number") {
      if (entry.rows.at(-1)?.segment !== segment) entry.rows.push({ segment, first: row, last: row });
      const rows = entry.rows.at(-1)!;
      rows.first = Math.min(rows.first, row);
      rows.last = Math.max(rows.last, row);
    } else if (isSaved && entry.segments.length > 0 && entry.segments[0] !== segment) {
      // Only the last save of a name counts.
      return;
    }
    if (entry.segments.at(-1) !== segment) entry.segments.push(segment);
    entry.inlineBytes += sizeOf(piece);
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
      yield* (await this.piecesIn(segment)).filter((piece) => wanted.get(this.nameOf(piece))?.has(segment));
    }
  }

  /**
   * A map job's pieces were stored as their calls ended. Each pass finds as many of the lowest rows as fit in memory,
   * and reads only the segments that may hold some.
   */
  private async *piecesByRow({ name, rows }: Entry): AsyncGenerator<OutputPiece> {
    const segments = rows.toSorted((a, b) => a.first - b.first);
    for (let start = 0; start < Infinity;) {
      const held: OutputPiece[] = [];
      let heldBytes = 0;
      let end = Infinity;
      for (const { segment, first, last } of segments) {
        if (last < start || first >= end) continue;
        for (const piece of await this.piecesIn(segment)) {
          if (this.nameOf(piece) !== name || piece.row! < start || piece.row! >= end) continue;
          held.push(ownCopy(piece));
          heldBytes += sizeOf(piece);
        }
        if (heldBytes <= batchBytes) continue;
        held.sort(byRow);
        while (heldBytes > batchBytes / 2) {
          const dropped = held.pop()!;
          heldBytes -= sizeOf(dropped);
          end = dropped.row!;
        }
      }
      yield* held.sort(byRow);
      start = end;
    }
  }

  private async piecesIn(segment: number): Promise<OutputPiece[]> {
    return records.segment.decode(await readStored(this.storage, this.segments[segment]!)).pieces;
  }

  private bytesOf({ stored, inline }: OutputPiece): Promise<Buffer> {
    return stored ? readStored(this.storage, stored) : Promise.resolve(inline);
  }

  private async *lastOf(pieces: Iterable<OutputPiece> | AsyncIterable<OutputPiece>): AsyncGenerator<Buffer> {
    let last: OutputPiece | undefined;
    for await (const piece of pieces) last = piece;
    yield this.bytesOf(last!);
  }

  private async *allOf(pieces: Iterable<OutputPiece> | AsyncIterable<OutputPiece>): AsyncGenerator<Buffer> {
    const reads: Promise<Buffer>[] = [];
    for await (const piece of pieces) {
      reads.push(this.bytesOf(piece));
      // A read that fails is reported when its turn comes.
      reads.at(-1)!.catch(() => undefined);
      if (reads.length === readsAhead) yield reads.shift()!;
    }
    for (const read of reads) yield read;
  }
}
