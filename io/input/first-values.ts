// The first values of an input's columns. They are the same for every partition, so all can judge a column alike.
import { scalarText } from "../types/scalars.js";
import { fillTable } from "./data-set.js";
import { wholeFile, type Input } from "./records/file-reader.js";
import type { CheckedOptions } from "./records/options.js";
import { RowSink } from "./records/row-sink.js";

export interface FirstValues {
  /** How often each value occurs, as text and without the missing ones. */
  readonly counts: Map<string, number>;
  /** How many rows were looked at. */
  rows: number;
  /** True if a list or an object is among them. */
  isNested: boolean;
}

const sampledRows = 1_000;
/** A column that is blank in the sampled rows is searched this far. Every thread does so, hence the limit. */
const searchedRows = 200_000;

/** Ends the reading. */
class SampleIsFull extends Error {}

class Sampler extends RowSink {
  readonly columns: FirstValues[] = this.names.map(() => ({ counts: new Map(), rows: 0, isNested: false }));

  constructor(
    names: readonly string[],
    options: CheckedOptions,
    private readonly maxRows: number,
  ) {
    super(names, 0, options);
  }

  protected resize(): void {
    this.capacity = Infinity;
  }

  protected keepRow(): void {
    this.columns.forEach((column, slot) => {
      const { counts } = column;
      const text = this.rowTexts[slot]!.trim();
      if (text !== "" && counts.size < sampledRows) counts.set(text, (counts.get(text) ?? 0) + 1);
      column.rows++;
    });
    this.rows++;
    if (this.rows === this.maxRows) throw new SampleIsFull();
  }

  protected override textOf(slot: number, value: unknown): string {
    const text = scalarText(value);
    this.columns[slot]!.isNested ||= text === undefined;
    return text ?? "";
  }

  protected override setMissing(slot: number): void {
    this.rowTexts[slot] = "";
  }
}

async function sample(input: Input, names: readonly string[], maxRows: number): Promise<[string, FirstValues][]> {
  if (names.length === 0) return [];
  const sampler = new Sampler(names, input.options, maxRows);
  const slices = input.files.map((file, index) => ({ ...wholeFile(file), file: index }));
  try {
    await fillTable({ ...input, slices, countRows: () => undefined, warn: () => undefined }, sampler);
  } catch (error) {
    if (!(error instanceof SampleIsFull)) throw error;
  }
  return names.map((name, slot) => [name, sampler.columns[slot]!]);
}

/** `names` must be spelled as the input spells them. */
export async function firstValues(input: Input, names: readonly string[]): Promise<Map<string, FirstValues>> {
  const found = await sample(input, names, sampledRows);
  const blank = found.flatMap(([name, { counts, isNested }]) => (counts.size === 0 && !isNested ? [name] : []));
  return new Map([...found, ...(await sample(input, blank, searchedRows))]);
}
