// A run is one file of a shuffle: some megabytes of records, ordered by partition and within that as in the input.
//
// Each partition has a cell for each slice of the input that the run covers. A cell is a series of frames: a byte for
// the kind, the size in four bytes, and then whole records of text or a block of columns. That is the number of rows,
// and for each column its size and its encoded values, or else the negative of its place in `numberArrays` and its numbers.
import { crc32 } from "node:zlib";
import type { ColumnBlock, Slice } from "../../io/input/files/split.js";
import { blockBytes } from "../../io/input/text/text-file.js";
import { viewBytes } from "../values/buffers.js";
import { decodeCopy } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";

/** Each array has an item for each cell, in the order of the run's bytes. */
export interface RunIndex {
  readonly name: string;
  readonly slices: readonly Slice[];
  readonly sizes: Uint32Array;
  readonly rows: Uint32Array;
  readonly checksums: Uint32Array;
}

const frameKinds = { text: 0, columns: 1 } as const;
const wordBytes = 4;
const headerBytes = 1 + wordBytes;
const numberArrays = [Float64Array, Float32Array, Int32Array];

/** Below this, a loop copies bytes faster than a call into Node does. */
const shortBytes = 96;

/** One partition's cells in the run that is being gathered. */
export class Bucket {
  private bytes = Buffer.alloc(0);
  private used = 0;
  /** Where the header of the open frame of text is, or -1. */
  private frameAt = -1;
  private cellRows = 0;
  private cells: { end: number; rows: number }[] = [];

  addBytes(block: Buffer, start: number, end: number): void {
    let at = this.claimText(end - start);
    const { bytes } = this;
    if (end - start > shortBytes) block.copy(bytes, at, start, end);
    else for (let from = start; from < end; from++) bytes[at++] = block[from]!;
  }

  /** Adds the rows from `start` up to `end` of some columns. Returns how many bytes that took. */
  addColumns(
    columns: ColumnBlock["columns"],
    areNumbers: ColumnBlock["areNumbers"],
    start: number,
    end: number,
  ): number {
    const usedBefore = this.used;
    this.openFrame(frameKinds.columns);
    this.addWord(end - start);
    columns.forEach((values, column) => {
      const bytes = areNumbers[column]
        ? viewBytes((values as Float64Array).subarray(start, end))
        : encodeValue((values as unknown[]).slice(start, end), "rows");
      this.addWord(areNumbers[column] ? -numberArrays.findIndex((kind) => values instanceof kind) : bytes.length);
      const at = this.claim(bytes.length);
      this.bytes.set(bytes, at);
    });
    this.closeFrame();
    this.cellRows += end - start;
    return this.used - usedBefore;
  }

  endCell(): void {
    this.closeFrame();
    this.cells.push({ end: this.used, rows: this.cellRows });
    this.cellRows = 0;
  }

  /** Empties the bucket. */
  takeCells(): { bytes: Buffer; rows: number }[] {
    const { bytes, cells } = this;
    this.bytes = Buffer.alloc(0);
    this.used = 0;
    this.cells = [];
    return cells.map(({ end, rows }, at) => ({ bytes: bytes.subarray(cells[at - 1]?.end ?? 0, end), rows }));
  }

  private claimText(size: number): number {
    if (this.frameAt < 0 || this.used - this.frameAt > blockBytes) {
      this.closeFrame();
      this.openFrame(frameKinds.text);
    }
    this.cellRows++;
    return this.claim(size);
  }

  private addWord(word: number): void {
    const at = this.claim(wordBytes);
    this.bytes.writeInt32LE(word, at);
  }

  private openFrame(kind: number): void {
    this.frameAt = this.claim(headerBytes);
    this.bytes[this.frameAt] = kind;
  }

  private closeFrame(): void {
    if (this.frameAt >= 0) this.bytes.writeUInt32LE(this.used - this.frameAt - headerBytes, this.frameAt + 1);
    this.frameAt = -1;
  }

  private claim(size: number): number {
    const start = this.used;
    this.used += size;
    if (this.used > this.bytes.length) {
      const larger = Buffer.allocUnsafe(2 * this.used + 256);
      this.bytes.copy(larger, 0, 0, start);
      this.bytes = larger;
    }
    return start;
  }
}

/** Empties the buckets, each of which has a cell for each of `slices`. */
export function takeRun(name: string, slices: Slice[], buckets: readonly Bucket[]): { index: RunIndex; bytes: Buffer } {
  const cells = buckets.flatMap((bucket) => bucket.takeCells());
  const index = {
    name,
    slices,
    sizes: Uint32Array.from(cells, ({ bytes }) => bytes.length),
    rows: Uint32Array.from(cells, ({ rows }) => rows),
    checksums: Uint32Array.from(cells, ({ bytes }) => crc32(bytes)),
  };
  return { index, bytes: Buffer.concat(cells.map(({ bytes }) => bytes)) };
}

function columnsIn(frame: Buffer): ColumnBlock {
  const rows = frame.readUInt32LE();
  const block = { rows, columns: [] as ArrayLike<unknown>[], areNumbers: [] as boolean[] };
  for (let at = wordBytes; at < frame.length;) {
    const size = frame.readInt32LE(at);
    const Numbers = size > 0 ? undefined : (numberArrays[-size] as Float64ArrayConstructor);
    const bytes = frame.subarray(at + wordBytes, at + wordBytes + (Numbers ? Numbers.BYTES_PER_ELEMENT * rows : size));
    // Numbers are copied, since they may lie at any offset.
    block.columns.push(Numbers ? new Numbers(new Uint8Array(bytes).buffer) : (decodeCopy(bytes) as unknown[]));
    block.areNumbers.push(Numbers !== undefined);
    at += wordBytes + bytes.length;
  }
  return block;
}

export function* blocksIn(cell: Buffer): Generator<Buffer | ColumnBlock> {
  for (let at = 0; at < cell.length;) {
    const end = at + headerBytes + cell.readUInt32LE(at + 1);
    const content = cell.subarray(at + headerBytes, end);
    yield cell[at] === frameKinds.text ? content : columnsIn(content);
    at = end;
  }
}
