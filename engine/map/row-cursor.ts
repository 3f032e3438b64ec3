// Reads rows by their numbers. Reading on from where it stands costs nothing extra, also in a gzip file.
import { fileChangedError } from "../../io/input/files/pinned-file.js";
import { rowBatches } from "../../io/input/open-partition.js";
import type { Input } from "../../io/input/records/file-reader.js";
import type { Row } from "../../io/input/records/partition.js";
import type { Chunk } from "./messages.js";
import { indexAfter } from "./range-set.js";

/** A row as its file has it. The job's code gets a copy. */
export interface SourceRow {
  readonly number: number;
  readonly cells: Row;
  readonly chunk: Chunk;
}

const ignore = (): void => undefined;

export class RowCursor {
  /** Consecutive rows that have been read. */
  private rows: SourceRow[] = [];
  private open: { chunk: Chunk; batches: AsyncGenerator<readonly Row[]>; next: number } | undefined;

  constructor(private readonly input: Input) {}

  /** The rows from `start` up to `end`, if they have been read. */
  peek(start: number, end: number): SourceRow[] | undefined {
    const { rows } = this;
    const first = rows[0]?.number ?? Infinity;
    if (start < first || end > first + rows.length) return undefined;
    return end === start + 1 ? [rows[start - first]!] : rows.slice(start - first, end - first);
  }

  /** Reads until `peek` has these rows, which `chunks` hold. Calls must not overlap. */
  async read(start: number, end: number, chunks: readonly Chunk[]): Promise<void> {
    const skipped = start - (this.rows[0]?.number ?? Infinity);
    this.rows = skipped < 0 ? [] : this.rows.slice(skipped);
    while (start + this.rows.length < end) {
      const wanted = start + this.rows.length;
      const chunk = chunks[indexAfter(chunks, wanted)]!;
      if (this.open?.chunk.start !== chunk.start || this.open.next > wanted) await this.reopen(chunk);
      const open = this.open!;
      const read = await open.batches.next();
      if (read.done || open.next + read.value.length > chunk.end)
        throw fileChangedError(this.input.files[chunk.slice.file]!);
      for (let at = wanted - open.next; at < read.value.length; at++) {
        this.rows.push({ number: open.next + at, cells: read.value[at]!, chunk });
      }
      open.next += read.value.length;
    }
  }

  async close(): Promise<void> {
    const { open } = this;
    this.open = undefined;
    await open?.batches.return(undefined);
  }

  private async reopen(chunk: Chunk): Promise<void> {
    await this.close();
    const batches = rowBatches({ ...this.input, slices: [chunk.slice], warn: ignore, countRows: ignore });
    this.open = { chunk, batches, next: chunk.start };
  }
}
