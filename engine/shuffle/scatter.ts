// The first half of a shuffle: one share of the input is read, and its records are stored in runs by their keys.
// Records are copied as their file has them, so a partition later parses its own with the file's usual reader.
import { LockstepError } from "../../base/errors.js";
import { resized } from "../../base/resized.js";
import { fillTable } from "../../io/input/data-set.js";
import type { ColumnBlock, Slice } from "../../io/input/files/split.js";
import { openSlice } from "../../io/input/formats/open-file.js";
import type { Input } from "../../io/input/records/file-reader.js";
import { KeySink, type Key, type KeyTaker } from "../../io/input/records/key-sink.js";
import type { RecordCopier } from "../../io/input/records/row-sink.js";
import type { PreparedFiles } from "../runtime/prepared.js";
import { addWarning } from "../runtime/report.js";
import { KeySample, partitionOf, partitionOfNumber, type KeyCounts } from "./keys.js";
import { Bucket, takeRun, type RunIndex } from "./runs.js";

export interface Scattered {
  readonly runs: RunIndex[];
  readonly keys: KeyCounts;
  readonly warnings: string[];
}

export interface ShuffleSettings {
  readonly input: Input;
  readonly column: string;
  readonly partitions: number;
  readonly files: PreparedFiles;
}

/** A thread holds about three times this while it stores a run. */
const runBytes = 16 * 2 ** 20;
/** How many values of a block of columns are dealt out at a time. */
const valuesAtOnce = 2 ** 20;

function gather(values: ArrayLike<unknown>, rows: Uint32Array): ArrayLike<unknown> {
  if (!ArrayBuffer.isView(values)) return Array.from(rows, (row) => values[row] ?? null);
  // Any kind of typed array is handled in the same way.
  const numbers = values as unknown as Float64Array;
  const gathered = new (numbers.constructor as Float64ArrayConstructor)(rows.length);
  for (let at = 0; at < rows.length; at++) gathered[at] = numbers[rows[at]!]!;
  return gathered;
}

/** The rows from `first` up to `end` by their targets, and where those of each target end in that order. */
function sortByTarget(targets: Uint32Array, first: number, end: number, count: number): [Uint32Array, Uint32Array] {
  const ends = new Uint32Array(count + 1);
  for (let row = first; row < end; row++) ends[targets[row]! + 1]!++;
  for (let target = 1; target <= count; target++) ends[target]! += ends[target - 1]!;
  const sorted = new Uint32Array(end - first);
  for (let row = first; row < end; row++) sorted[ends[targets[row]!]!++] = row;
  return [sorted, ends];
}

class Scatterer implements KeyTaker, RecordCopier {
  readonly runs: RunIndex[] = [];
  readonly sample = new KeySample();
  /** The slice being read. */
  slice!: Slice;
  private readonly buckets: Bucket[];
  /** The partition of each row whose record has not come yet. */
  private targets = new Uint32Array(1);
  private targetCount = 0;
  private slices: Slice[] = [];
  private heldBytes = 0;

  constructor(
    private readonly settings: ShuffleSettings,
    private readonly name: string,
  ) {
    this.buckets = Array.from({ length: settings.partitions }, () => new Bucket());
  }

  takeKey(key: Key, text: string | undefined): void {
    if (this.targetCount === this.targets.length)
      this.targets = resized(this.targets, this.targetCount, 4 * this.targetCount);
    this.targets[this.targetCount++] = partitionOf(key, this.buckets.length);
    if (this.sample.passRow()) this.sample.add(key, text);
  }

  takeNumbers(keys: Float64Array): void {
    const { sample, buckets } = this;
    const targets = new Uint32Array(Math.max(1, keys.length));
    for (let row = 0; row < keys.length; row++) {
      targets[row] = partitionOfNumber(keys[row]!, buckets.length);
      if (sample.passRow()) sample.add(keys[row]!, undefined);
    }
    this.targets = targets;
  }

  bytes(block: Buffer, start: number, end: number): void {
    this.targetCount = 0;
    this.buckets[this.targets[0]!]!.addBytes(block, start, end);
    this.heldBytes += end - start;
  }

  async columns({ rows, columns, areNumbers }: ColumnBlock): Promise<void> {
    const { targets, buckets } = this;
    this.targetCount = 0;
    const rowsAtOnce = Math.ceil(valuesAtOnce / columns.length);
    for (let first = 0; first < rows; first += rowsAtOnce) {
      const [sorted, ends] = sortByTarget(targets, first, Math.min(rows, first + rowsAtOnce), buckets.length);
      const gathered = columns.map((values) => gather(values, sorted));
      for (const [partition, bucket] of buckets.entries()) {
        const [start, end] = [ends[partition - 1] ?? 0, ends[partition]!];
        if (end > start) this.heldBytes += bucket.addColumns(gathered, areNumbers, start, end);
      }
      await this.drain();
    }
  }

  async drain(): Promise<void> {
    if (this.heldBytes < runBytes) return;
    this.endCells();
    await this.storeRun();
  }

  endCells(): void {
    for (const bucket of this.buckets) bucket.endCell();
    this.slices.push(this.slice);
  }

  async storeRun(): Promise<void> {
    const { index, bytes } = takeRun(`${this.name}-run-${this.runs.length}`, this.slices, this.buckets);
    this.slices = [];
    this.heldBytes = 0;
    if (bytes.length === 0) return;
    await this.settings.files.write(index.name, bytes);
    this.runs.push(index);
  }
}

/** `column` is spelled as the input has it. The names of the runs begin with `name`. */
export async function scatter(settings: ShuffleSettings, slices: readonly Slice[], name: string): Promise<Scattered> {
  const { input, column } = settings;
  const scatterer = new Scatterer(settings, name);
  const sink = new KeySink(column, input.options, scatterer);
  sink.copier = scatterer;
  const warnings: string[] = [];
  const reporter = { warn: (warning: string) => addWarning(warnings, warning), countRows: () => undefined };
  for (const slice of slices) {
    const reader = await openSlice(input, slice);
    if (reader?.format === "libsvm") {
      throw new LockstepError("invalid", `${reader.file.path} is LIBSVM, which has no columns to partition by.`);
    }
    scatterer.slice = { file: slice.file, start: slice.start, end: slice.end };
    await fillTable({ ...input, ...reporter, slices: [slice] }, sink);
    scatterer.endCells();
  }
  await scatterer.storeRun();
  return { runs: scatterer.runs, keys: scatterer.sample.counts(), warnings };
}
