import { stringify, type Options } from "csv-stringify/sync";

type Fields = Record<string, unknown>;

const options: Options = {
  escape_formulas: true,
  // A lone empty cell would otherwise be an empty line, which readers skip.
  quoted_match: /^$/,
  cast: {
    // A minus sign before a number starts no formula.
    number: (value) => ({ value: String(value), escape_formulas: false }),
    string: (value) => (/^-\d+$/.test(value) ? { value, escape_formulas: false } : value),
    boolean: String,
  },
};

/** A chunk of JSON Lines holds whole records. One that is not an object becomes the column "value". */
function recordsIn(chunk: Buffer): Fields[] {
  return chunk
    .toString()
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line) as unknown)
    .map((record) =>
      typeof record === "object" && record !== null && !Array.isArray(record) ? (record as Fields) : { value: record },
    );
}

/** Adds the keys of the records to `columns`, so that none is dropped for being absent from the first. */
export async function gatherColumns(chunks: AsyncIterable<Buffer>, columns: Set<string>): Promise<void> {
  for await (const chunk of chunks)
    for (const record of recordsIn(chunk)) for (const key of Object.keys(record)) columns.add(key);
}

/** JSON Lines as CSV with a header. Text that a spreadsheet would run as a formula gets a leading apostrophe. */
export async function* toCsv(chunks: AsyncIterable<Buffer>, columns: readonly string[]): AsyncGenerator<Buffer> {
  yield Buffer.from(stringify([columns], options));
  for await (const chunk of chunks) {
    const rows = recordsIn(chunk).map((record) =>
      columns.map((key) => (Object.hasOwn(record, key) ? record[key] : null)),
    );
    yield Buffer.from(stringify(rows, options));
  }
}
