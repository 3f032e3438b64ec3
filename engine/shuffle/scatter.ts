// The first half of a shuffle: one share of the input is read, and its records are stored in runs by their keys.
// Records are copied as their file has them, so a partition later parses its own with the file's usual reader.
import { LockstepError } from "../../base/errors.js";
import { fillTable } from "../../io/input/data-set.js";
import type { ColumnBlock, Slice } from "../../io/input/files/split.js";
import { openSlice } from "../../io/input/formats/open-file.js";
import type { Input } from "../../io/input/records/file-reader.js";
import { KeySink, type Key } from "../../io/input/records/key-sink.js";
import type { RecordCopier } from "../../io/input/records/row-sink.js";
import type { PreparedFiles } from "../runtime/prepared.js";
import { addWarning } from "../runtime/report.js";
import { KeySample, partitionOf, type KeyCounts } from "./keys.js";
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

function gather(values: ArrayLike<unknown>, rows: readonly number[]): ArrayLike<unknown> {
  if (!ArrayBuffer.isView(values)) return rows.map((row) => values[row] ?? null);
  // Any kind of typed array is handled in the same way.
  const numbers = values as unknown as Float64Array;
  const gathered = new (numbers.constructor as Float64ArrayConstructor)(rows.length);
  for (let at = 0; at < rows.length; at++) gathered[at] = numbers[rows[at]!]!;
  return gathered;
}

class Scatterer implements RecordCopier {
  readonly runs: RunIndex[] = [];
  readonly sample = new KeySample();
  /** The slice being read. */
  slice!: Slice;
  private readonly buckets: Bucket[];
  /** The partition of each row whose record has not come yet. */
  private targets: number[] = [];
  private slices: Slice[] = [];
  private heldBytes = 0;

  constructor(
    private readonly settings: ShuffleSettings,
    private readonly name: string,
  ) {
    this.buckets = Array.from({ length: settings.partitions }, () => new Bucket());
  }

  readonly takeKey = (key: Key, text: string | undefined): void => {
    this.targets.push(partitionOf(key, this.buckets.length));
    this.sample.add(key, text);
  };

  bytes(block: Buffer, start: number, end: number): void {
    this.buckets[this.targets.pop()!]!.addBytes(block, start, end);
    this.heldBytes += end - start;
  }

  async columns({ rows, columns, areDoubles }: ColumnBlock): Promise<void> {
    const { targets, buckets } = this;
    this.targets = [];
    const rowsAtOnce = Math.ceil(valuesAtOnce / columns.length);
    for (let first = 0; first < rows; first += rowsAtOnce) {
      const chosen = buckets.map((): number[] => []);
      const end = Math.min(rows, first + rowsAtOnce);
      for (let row = first; row < end; row++) chosen[targets[row]!]!.push(row);
      for (const [partition, own] of chosen.entries()) {
        if (own.length === 0) continue;
        const block = { rows: own.length, columns: columns.map((values) => gather(values, own)), areDoubles };
        this.heldBytes += buckets[partition]!.addColumns(block);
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
  const sink = new KeySink(column, input.options, scatterer.takeKey);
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
