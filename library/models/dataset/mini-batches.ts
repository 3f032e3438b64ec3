// The mini-batches of a partition's rows. The rows of each page are shuffled once and stored by rows, and a mini-batch
// takes a stretch of every page. So it draws on the whole partition, also a sorted one, with one read for each page.
import { concat } from "../../../base/concat.js";
import type { Allocate, Region } from "../../../engine/kernels/arena.js";
import type { PageList } from "../../../engine/spill/page-list.js";
import { viewBytes } from "../../../engine/values/buffers.js";
import { sharedPool } from "../../../io/input/files/buffer-pool.js";
import { boundsOf } from "../optimizer/vectors.js";
import { Role, rowsWith } from "../validation/splits.js";
import type { Dataset } from "./features.js";

/**
 * Rows end to end, as 32-bit floats. Each is its target, its weight, how many sparse entries it has, its `numericCount` numbers, and then
 * the index and the value of each entry.
 */
export interface Examples {
  readonly values: Float32Array;
  readonly numericCount: number;
}

/** The values of a row that come before its numbers. */
export const exampleHead = 3;

/** One of an epoch's mini-batches. Every page gives it the same share of its rows. */
export interface MiniBatch {
  readonly index: number;
  readonly count: number;
  /** Two numbers in [0, 1) that fix the epoch's order. */
  readonly shuffle: readonly [number, number];
}

type Range = [first: number, end: number];

function shuffled(rows: Uint32Array, random: () => number): Uint32Array {
  for (let at = 0; at < rows.length; at++) {
    const place = Math.floor(random() * (at + 1));
    const row = rows[at]!;
    rows[at] = rows[place]!;
    rows[place] = row;
  }
  return rows;
}

const greatestDivisor = (a: number, b: number): number => (b === 0 ? a : greatestDivisor(b, a % b));

/** A batch's training rows in a random order, and then its held-out ones. */
export class ShuffledRows {
  readonly numericCount: number;
  private readonly region: Region;
  private readonly trainingRows: number;
  private readonly trainingValues: number;
  private readonly allValues: number;
  /** Rows with entries differ in length. Where each starts is then stored behind the values. */
  private readonly hasStarts: boolean;
  /** A number in [0, 1) that staggers the pages, so that no two go through their stretches alike. */
  private readonly phase: number;

  constructor(dataset: Dataset, roles: Uint8Array, random: () => number, allocate: Allocate) {
    const { numbers, sparse, targets, weights } = dataset;
    const training = shuffled(rowsWith(roles, Role.training), random);
    const order = concat([training, rowsWith(roles, Role.heldOut)]);
    const entriesOf = (row: number): number => (sparse ? sparse.offsets[row + 1]! - sparse.offsets[row]! : 0);
    const starts = new Uint32Array(order.length + 1);
    order.forEach((row, at) => (starts[at + 1] = starts[at]! + exampleHead + numbers.length + 2 * entriesOf(row)));
    this.numericCount = numbers.length;
    this.trainingRows = training.length;
    this.trainingValues = starts[training.length]!;
    this.allValues = starts.at(-1)!;
    this.hasStarts = sparse !== undefined;
    this.phase = random();
    this.region = allocate(4 * this.allValues + (sparse ? starts.byteLength : 0), false);

    const { arena, address } = this.region;
    if (sparse) arena.words(address + 4 * this.allValues, starts.length).set(starts);
    const values = arena.floats(address, this.allValues);
    // The rows are read in order and written out of order, which misses the cache once a row and not once a column.
    const startOf = new Int32Array(dataset.rows).fill(-1);
    order.forEach((row, at) => (startOf[row] = starts[at]!));
    for (let row = 0; row < dataset.rows; row++) {
      let at = startOf[row]!;
      if (at < 0) continue;
      values[at++] = targets[row]!;
      values[at++] = weights?.[row] ?? 1;
      values[at++] = entriesOf(row);
      for (let column = 0; column < numbers.length; column++) values[at++] = numbers[column]![row]!;
      for (let entry = sparse?.offsets[row] ?? 0; sparse && entry < sparse.offsets[row + 1]!; entry++) {
        values[at++] = sparse.indices[entry]!;
        values[at++] = sparse.values[entry]!;
      }
    }
  }

  /** Views of the page, which must be in memory. */
  byRole(): Record<"training" | "validation", Examples> {
    const { numericCount, trainingValues, region } = this;
    const values = region.arena.floats(region.address, this.allValues);
    return {
      training: { values: values.subarray(0, trainingValues), numericCount },
      validation: { values: values.subarray(trainingValues), numericCount },
    };
  }

  /**
   * The rows of a mini-batch, as none, one or two ranges. An epoch cuts the rows into stretches from its own start on,
   * and walks those with its own stride, so it visits each row once and stores no order.
   */
  rowsOf({ index, count, shuffle }: MiniBatch): Range[] {
    const { trainingRows: length, phase } = this;
    let stride = Math.floor(((shuffle[0] + phase) % 1) * count);
    while (greatestDivisor(stride, count) !== 1) stride++;
    const stretch = Number((BigInt(index) * BigInt(stride)) % BigInt(count));
    const boundary = (at: number): number => Math.floor((at * length + Math.floor(phase * count)) / count);
    const rows = boundary(stretch + 1) - boundary(stretch);
    if (rows === 0) return [];
    const first = (boundary(stretch) + Math.floor(shuffle[1] * length)) % length;
    if (first + rows <= length) return [[first, first + rows]];
    return [
      [first, length],
      [0, first + rows - length],
    ];
  }

  /** Where the values of some rows start and end. `copyPart` reads from the page, which may stay on disk. */
  async locate([first, end]: Range, copyPart: (start: number, target: Uint8Array) => Promise<void>): Promise<Range> {
    const width = exampleHead + this.numericCount;
    if (!this.hasStarts) return [first * width, end * width];
    const starts = new Uint32Array(end - first + 1);
    await copyPart(4 * (this.allValues + first), viewBytes(starts));
    return [starts[0]!, starts.at(-1)!];
  }
}

/** Stretches are read and used in groups of this many, since one alone may be too short for the kernels. */
const groupSize = 32;

/** Gives `use` the rows of a mini-batch, a group of stretches at a time, while the next is read. It must not keep them. */
export async function eachMiniBatchPart(
  pages: PageList<ShuffledRows>,
  miniBatch: MiniBatch,
  use: (examples: Examples) => void,
): Promise<void> {
  const stretches = Array.from({ length: pages.length }, (_, index) =>
    pages
      .itemAt(index)
      .rowsOf(miniBatch)
      .map((range) => ({ index, range })),
  ).flat();
  const pool = sharedPool();
  async function readGroup(first: number): Promise<Uint8Array> {
    const group = stretches.slice(first, first + groupSize);
    const places = await Promise.all(
      group.map(({ index, range }) =>
        pages.itemAt(index).locate(range, (start, to) => pages.copyPart(index, start, to)),
      ),
    );
    const bounds = boundsOf(places.map(([start, end]) => 4 * (end - start)));
    const bytes = pool.take(bounds.at(-1)!);
    await Promise.all(
      group.map(({ index }, at) =>
        pages.copyPart(index, 4 * places[at]![0], bytes.subarray(bounds[at], bounds[at + 1])),
      ),
    );
    return bytes;
  }
  const { numericCount } = pages.itemAt(0);
  let reading = readGroup(0);
  for (let next = groupSize; ; next += groupSize) {
    const bytes = await reading;
    if (next < stretches.length) reading = readGroup(next);
    use({ values: new Float32Array(bytes.buffer, 0, bytes.length / 4), numericCount });
    pool.release(bytes);
    if (next >= stretches.length) return;
  }
}
