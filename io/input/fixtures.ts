import { join } from "node:path";
import { scratch } from "../../test/support/scratch.ts";
import { pinInputs } from "./files/pin.ts";
import { splitInput } from "./files/split.ts";
import { openPartition } from "./open-partition.ts";
import { checkInputOptions } from "./records/options.ts";

export const collect = async (iterable) => {
  const all = [];
  for await (const item of iterable) all.push(item);
  return all;
};

/** Writes files (name to content, or the content of data.csv) and reads them through all their partitions in order. */
export function input(content, given = {}) {
  const isOneFile = typeof content === "string" || content instanceof Uint8Array;
  return inputAt(scratch(isOneFile ? { "data.csv": content } : content), given);
}

/** The same for a file or a folder that exists. */
export async function inputAt(folder, given = {}) {
  const files = await pinInputs([folder]);
  const options = checkInputOptions(given);
  const counters = {};
  const countRows = (name, n) => (counters[name] = (counters[name] ?? 0) + n);
  const warnings = [];
  const warn = (warning) => warnings.push(warning);
  const open = (shares) =>
    shares.map((slices, index) =>
      openPartition({ index, count: shares.length, files, slices, options, countRows, warn }),
    );
  /** `split` is a number of partitions, or the offsets at which to cut a single file. */
  const partitions = (split = 3) => {
    if (typeof split === "number") return open(splitInput(files, split));
    const cuts = [0, ...split, files[0].sizeBytes];
    return open(cuts.slice(1).map((end, at) => (end > cuts[at] ? [{ file: 0, start: cuts[at], end }] : [])));
  };
  const gather = async (split, read) => {
    const parts = [];
    for (const partition of partitions(split)) parts.push(await read(partition));
    return parts.flat();
  };
  return {
    files,
    options,
    counters,
    warnings,
    partitions,
    path: (name = "data.csv") => join(folder, name),
    columns: async () => (await partitions(1)[0].describe()).columns,
    lines: (split) => gather(split, (partition) => collect(partition.lines())),
    rows: (split) => gather(split, (partition) => collect(partition.rows())),
    /** Each row as its numbers followed by its texts. */
    table: (numbers, texts = [], split) =>
      gather(split, async (partition) => {
        const table = await partition.table({ numbers, texts });
        return Array.from({ length: table.rows }, (_, row) => [
          ...table.numbers.map((column) => column[row]),
          ...table.texts.map(({ values, codes }) => values[codes[row]]),
        ]);
      }),
  };
}
