// The bins of each column, and where they lie in a histogram. Their edges come from a sample that is keyed by the row,
// so no division of the input changes them.
import { concat } from "../../../base/concat.js";
import { quote } from "../../../base/wording.js";
import { maxDenseBins, reservedSlots, type BinnedColumn } from "../../../engine/kernels/binned-rows.js";
import { columnCount, columnNames } from "../../../engine/scoring/inputs.js";
import { refuse } from "../dataset/columns.js";
import type { Features } from "../dataset/features.js";
import type { Problem } from "../dataset/problem.js";
import { chancesOf, type RowNumbers } from "../dataset/sampling.js";

/**
 * A numeric column has a bin more than it has edges, and a categorical one a bin for each level. A last bin for blanks
 * follows if there may be any. Each list but `used` is by column, and those of starts have one more entry.
 */
export interface Bins {
  readonly rules: BinRules;
  /** The columns that have any bins. */
  readonly used: Uint32Array;
  readonly kinds: Uint8Array;
  readonly edges: Float32Array;
  readonly edgeStarts: Uint32Array;
  readonly slotStarts: Uint32Array;
  /** A column's place among the dense ones, or -1. */
  readonly dense: Int32Array;
  /** The bin that a column which is not dense does not store: that of 0 in LIBSVM, and otherwise its last. */
  readonly impliedBins: Uint32Array;
}

export const Kind = { numeric: 0, numericWithBlanks: 1, categorical: 2 } as const;

export const slotCount = ({ slotStarts }: Bins): number => slotStarts.at(-1)!;

export const edgesOf = ({ edges, edgeStarts }: Bins, column: number): Float32Array =>
  edges.subarray(edgeStarts[column], edgeStarts[column + 1]);

export function binnedColumn({ slotStarts, dense, impliedBins }: Bins, column: number): BinnedColumn {
  const firstSlot = slotStarts[column]!;
  return {
    firstSlot,
    binCount: slotStarts[column + 1]! - firstSlot,
    dense: dense[column]!,
    impliedBin: impliedBins[column]!,
  };
}

/** How many of a column's edges a value reaches. */
export function binOf(
  { edges, edgeStarts }: Pick<Bins, "edges" | "edgeStarts">,
  column: number,
  value: number,
): number {
  const float = Math.fround(value);
  let low = edgeStarts[column]!;
  for (let high = edgeStarts[column + 1]!; low < high;) {
    const middle = (low + high) >>> 1;
    if (edges[middle]! <= float) low = middle + 1;
    else high = middle;
  }
  return low - edgeStarts[column]!;
}

/** Values of all numeric columns, each with the index of its column. */
export interface ValueSample {
  readonly columns: Uint32Array;
  readonly values: Float32Array;
}

const maxValuesOfColumn = 2 ** 15;
const minValuesOfColumn = 2 ** 10;
const maxSampledValues = 2 ** 22;

const numericCount = ({ inputs }: Problem): number => (inputs.sparse ?? inputs.numeric).length;

/** The share of each numeric column's values that the sample takes. */
export function sampleShares(problem: Problem): Float64Array {
  const counts = problem.counts.subarray(0, numericCount(problem));
  const totalAt = (limit: number): number => counts.reduce((total, count) => total + Math.min(count, limit), 0);
  let limit = maxValuesOfColumn;
  while (limit > minValuesOfColumn && totalAt(limit) > maxSampledValues) limit /= 2;
  return counts.map((count) => Math.min(1, limit / count));
}

export function sampleValues(
  { rows, numbers, sparse }: Features,
  shares: Float64Array,
  rowNumbers: RowNumbers,
): ValueSample {
  const chances = chancesOf(rows, rowNumbers);
  const greatest = shares.reduce((most, share) => Math.max(most, share), 0);
  const candidates = new Uint32Array(rows).map((_, row) => row).filter((row) => chances[row]! < greatest);
  const isLibsvm = shares.length > numbers.length;
  const columns = new Uint32Array(isLibsvm ? sparse!.indices.length : candidates.length * numbers.length);
  const values = new Float32Array(columns.length);
  let count = 0;
  function take(row: number, column: number, value: number): void {
    if (Number.isNaN(value) || chances[row]! >= shares[column]!) return;
    columns[count] = column;
    values[count++] = value;
  }
  numbers.forEach((own, column) => {
    for (let at = 0; at < candidates.length; at++) take(candidates[at]!, column, own[candidates[at]!]!);
  });
  for (const row of isLibsvm ? candidates : []) {
    for (let entry = sparse!.offsets[row]!; entry < sparse!.offsets[row + 1]!; entry++)
      take(row, sparse!.indices[entry]!, sparse!.values[entry]!);
  }
  return { columns: columns.slice(0, count), values: values.slice(0, count) };
}

export const mergeSamples = (samples: readonly ValueSample[]): ValueSample => ({
  columns: concat(samples.map(({ columns }) => columns)),
  values: concat(samples.map(({ values }) => values)),
});

/** Returns a function that gives a column's part of the sample. */
function byColumn({ columns, values }: ValueSample, count: number): (column: number) => Float32Array {
  const starts = new Uint32Array(count + 2);
  for (let at = 0; at < columns.length; at++) starts[columns[at]! + 2]!++;
  for (let at = 2; at < starts.length; at++) starts[at]! += starts[at - 1]!;
  const grouped = new Float32Array(values.length);
  for (let at = 0; at < values.length; at++) grouped[starts[columns[at]! + 1]!++] = values[at]!;
  return (column) => grouped.subarray(starts[column], starts[column + 1]);
}

/**
 * Where bins of about equal counts start, among distinct values with these `counts`. A value that would fill a bin, as
 * 0 often does, has one to itself and leaves all the others to the rest.
 */
function binStarts(counts: Float64Array, maxBins: number): number[] {
  if (counts.length <= maxBins) return [...counts.keys()].slice(1);
  let size = Infinity;
  for (;;) {
    let lightRows = 0;
    let lightBins = maxBins;
    for (let at = 0; at < counts.length; at++) {
      if (counts[at]! < size) lightRows += counts[at]!;
      else lightBins--;
    }
    if (!(lightRows / lightBins < size)) break;
    size = lightRows / lightBins;
  }
  for (; ; size *= 1.02) {
    const starts: number[] = [];
    for (let at = 0, filled = 0; at < counts.length; at++) {
      if (at > 0 && (counts[at]! >= size || filled + counts[at]! / 2 > size)) {
        starts.push(at);
        filled = 0;
      }
      filled += counts[at]!;
    }
    if (starts.length < maxBins) return starts;
  }
}

/** Each edge lies halfway between two values of the sample. `zeros` more of them are 0. */
function findEdges(sample: Float32Array, range: readonly number[], zeros: number, maxBins: number): number[] {
  // The ends of the range are added, so that a value too rare for the sample can still be split off.
  const values = concat([sample, Float32Array.from(zeros > 0 ? [...range, 0] : range)]).sort();
  const counts = new Float64Array(values.length);
  let distinct = 0;
  for (let at = 0; at < values.length; at++) {
    if (at === 0 || values[at] !== values[distinct - 1]) {
      counts[distinct] = values[at] === 0 ? zeros : 0;
      values[distinct++] = values[at]!;
    }
    counts[distinct - 1]!++;
  }
  return binStarts(counts.subarray(0, distinct), maxBins).map((at) => {
    const middle = Math.fround((values[at - 1]! + values[at]!) / 2);
    return (middle > values[at - 1]! ? middle : values[at]!) + 0;
  });
}

/** A LIBSVM feature gets a bin for this many values at the most, so that rare ones do not fill the histograms. */
const valuesPerSparseBin = 4;

export function checkFitsFloats({ inputs }: Problem): void {
  const { least, greatest } = inputs.ranges!;
  const column = least.findIndex((low, at) => Math.fround(Math.max(-low, greatest[at]!)) === Infinity);
  if (column < 0) return;
  refuse(`Column ${quote(columnNames(inputs)[column]!)} holds a value beyond 3.4e38, and trees compare 32-bit floats.`);
}

/** The columns whose values differ so little for their size that fewer than 256 floats lie in their range. */
export function blurredColumns({ inputs }: Problem): string[] {
  const { least, greatest } = inputs.ranges!;
  return inputs.numeric.filter((_, column) => {
    const [low, high] = [least[column]!, greatest[column]!];
    const step = 2 ** (Math.floor(Math.log2(Math.max(-low, high))) - 23);
    return low < high && high - low < maxDenseBins * step;
  });
}

/** Equal rules give equal bins. A LIBSVM feature of fewer than `minRows` rows could fill no leaf, and gets no bins. */
export interface BinRules {
  readonly maxBins: number;
  readonly minRows: number;
}

export function binsOf(sample: ValueSample, problem: Problem, rules: BinRules): Bins {
  const { inputs, rows, counts } = problem;
  const { maxBins, minRows } = rules;
  const columns = columnCount(inputs);
  const numeric = numericCount(problem);
  const shares = sampleShares(problem);
  const sampleOf = byColumn(sample, numeric);
  const kinds = new Uint8Array(columns).fill(Kind.categorical, numeric);
  const edgeStarts = new Uint32Array(columns + 1);
  const slotStarts = new Uint32Array(columns + 1).fill(reservedSlots);
  const dense = new Int32Array(columns).fill(-1);
  const impliedBins = new Uint32Array(columns);
  const edges: number[] = [];

  /** Finds a numeric column's edges, and returns how many bins it has. */
  function binNumbers(column: number): number {
    if (inputs.sparse && counts[column]! < minRows) return 0;
    const absent = rows - counts[column]!;
    const hasBlanks = absent > 0 && !inputs.sparse;
    const sparseBins = Math.max(2, Math.min(maxBins, Math.ceil(counts[column]! / valuesPerSparseBin)));
    // One bin fewer lets a column with blanks stay dense.
    const limit = inputs.sparse ? sparseBins : maxBins - Number(hasBlanks && maxBins === maxDenseBins);
    const zeros = inputs.sparse ? absent * shares[column]! : 0;
    const range = [inputs.ranges!.least[column]!, inputs.ranges!.greatest[column]!];
    for (const edge of findEdges(sampleOf(column), range, zeros, limit)) edges.push(edge);
    kinds[column] = hasBlanks ? Kind.numericWithBlanks : Kind.numeric;
    return edges.length - edgeStarts[column]! + 1 + Number(hasBlanks);
  }

  for (let column = 0, denseCount = 0; column < columns; column++) {
    const binCount = column < numeric ? binNumbers(column) : inputs.categorical[column - numeric]!.levels.length + 1;
    edgeStarts[column + 1] = edges.length;
    slotStarts[column + 1] = slotStarts[column]! + binCount;
    impliedBins[column] = binCount - 1;
    // A LIBSVM feature that most rows have takes less room as bytes.
    const isCommon = !inputs.sparse || 2 * counts[column]! > rows;
    if (binCount > 0 && binCount <= maxDenseBins && isCommon) dense[column] = denseCount++;
  }
  const used = new Uint32Array(columns)
    .map((_, column) => column)
    .filter((column) => slotStarts[column + 1]! > slotStarts[column]!);
  const bins = { rules, used, kinds, edges: Float32Array.from(edges), edgeStarts, slotStarts, dense, impliedBins };
  for (let column = 0; inputs.sparse && column < columns; column++) impliedBins[column] = binOf(bins, column, 0);
  return bins;
}
