// A run is one file of a shuffle: some megabytes of records, ordered by partition and within that as in the input.
//
// Each partition has a cell for each slice of the input that the run covers. A cell is a series of frames: a byte for
// the kind, the size in four bytes, and then whole records of text or an encoded `ColumnBlock`.
import { crc32 } from "node:zlib";
import type { ColumnBlock, Slice } from "../../io/input/files/split.js";
import { blockBytes } from "../../io/input/text/text-file.js";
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
const headerBytes = 5;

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

  /** Returns how many bytes that took. */
  addColumns(block: ColumnBlock): number {
    const encoded = encodeValue(block, "rows");
    this.openFrame(frameKinds.columns);
    const at = this.claim(encoded.length);
    this.bytes.set(encoded, at);
    this.closeFrame();
    this.cellRows += block.rows;
    return encoded.length;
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

export function* blocksIn(cell: Buffer): Generator<Buffer | ColumnBlock> {
  for (let at = 0; at < cell.length;) {
    const end = at + headerBytes + cell.readUInt32LE(at + 1);
    const content = cell.subarray(at + headerBytes, end);
    yield cell[at] === frameKinds.text ? content : (decodeCopy(content) as ColumnBlock);
    at = end;
  }
}
