// What one thread knows of the rows of a map job's input: their keys, their places, and their types.
import { createHash } from "node:crypto";
import { inspect } from "node:util";
import { kindsOf } from "../../io/input/data-set.js";
import { openFile } from "../../io/input/formats/open-file.js";
import { CellConverter } from "../../io/input/records/cell-converter.js";
import { Unsettled } from "../../io/input/records/column-kinds.js";
import { pointDecimal } from "../../io/input/records/decimal-mark.js";
import type { Input } from "../../io/input/records/file-reader.js";
import { notationOf, rulesOf, type Notation } from "../../io/input/records/notation.js";
import type { Host } from "../runtime/host.js";
import { describeThrown, FailureError } from "../runtime/job-failure.js";
import { toRecordJson } from "../values/json.js";
import { earlierKeyOf, earlierNotationOf, withoutFailure } from "./failures.js";
import type { Keys } from "./row-context.js";
import type { SourceRow } from "./row-cursor.js";
import type { Checked, RowSchema } from "./row-schema.js";

const hashOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

const inFull = { depth: null, sorted: true, maxArrayLength: null, maxStringLength: null };

/** Each file's path from the deepest folder that holds them all, which is the same wherever the input lies. */
function shortPaths(paths: readonly string[]): string[] {
  let folder = paths[0]!.slice(0, paths[0]!.lastIndexOf("/") + 1);
  for (const path of paths) {
    while (!path.startsWith(folder)) folder = folder.replace(/[^/]*\/$/, "");
  }
  return paths.map((path) => path.slice(folder.length));
}

export class RowSource implements Keys {
  readonly input: Input;
  /** What sets this job's keys apart from those of a job that does other work on like rows. */
  private readonly salt: string;
  private readonly paths: string[];
  private converter: { file: number; converter: CellConverter } | undefined;

  constructor(
    { seed, params, input }: Host,
    private readonly schema: RowSchema | undefined,
  ) {
    // The loading has read all of the input, and its record of that is what shows whether a file has changed.
    const files = input.files.map((file) => ({ ...file, readings: undefined }));
    this.input = { files, options: { ...input.options, keepsDecimalCommas: schema !== undefined } };
    this.salt = hashOf(inspect([seed, params, files.map(({ sizeBytes }) => sizeBytes)], inFull));
    this.paths = shortPaths(files.map(({ path }) => path));
  }

  ofRow({ number, cells }: SourceRow): string {
    return earlierKeyOf(cells) ?? hashOf(`${this.salt} ${number} ${toRecordJson(cells)}`);
  }

  ofBatch(rows: readonly SourceRow[]): string {
    return rows.length === 1 ? this.ofRow(rows[0]!) : hashOf(rows.map((row) => this.ofRow(row)).join());
  }

  placeOf({ number, chunk }: SourceRow): { file: string; row: number } {
    return { file: this.paths[chunk.slice.file]!, row: chunk.rowsBefore + number - chunk.start + 1 };
  }

  /** Applies the job's schema, which it must have. */
  check(row: SourceRow): Promise<Checked> {
    return this.withConverter(row, (converter) => this.schema!.check(withoutFailure(row.cells), converter));
  }

  /** What a second job must know to read the row's cells as this one does. Undefined if that is nothing. */
  notationOf(row: SourceRow): Promise<Notation | undefined> {
    return this.withConverter(row, ({ rules }) => {
      const notation = notationOf(rules, rules.kinds.evidenceFor(withoutFailure(row.cells)));
      // Without a schema, the reader has turned decimal commas into points, and has left points between thousands.
      const isMixed = !this.schema && rules.decimal?.preferred === "comma" && !earlierNotationOf(row.cells);
      if (isMixed) return { ...notation, decimal: "unknown" };
      return Object.values(notation).some(Boolean) ? notation : undefined;
    });
  }

  /** It rejects only if the row's file cannot be read, which is no row's fault. */
  private async withConverter<T>(row: SourceRow, use: (converter: CellConverter) => T | Promise<T>): Promise<T> {
    try {
      const converter = this.converterFor(row) ?? (await this.openConverter(row.chunk.slice.file));
      for (;;) {
        try {
          return await use(converter);
        } catch (error) {
          if (!(error instanceof Unsettled)) throw error;
          await error.settle();
        }
      }
    } catch (thrown) {
      throw new FailureError("FAILURE_CODE_JOB_ERROR", describeThrown(thrown), { cause: thrown });
    }
  }

  private converterFor({ cells, chunk }: SourceRow): CellConverter | undefined {
    const notation = earlierNotationOf(cells);
    if (notation) return new CellConverter(rulesOf(notation, this.input.options), Object.keys(cells));
    return this.converter?.file === chunk.slice.file ? this.converter.converter : undefined;
  }

  private async openConverter(file: number): Promise<CellConverter> {
    const { input } = this;
    const { options } = input;
    const reader = (await openFile(input.files[file]!, options))!;
    const decimal = reader.decimal === pointDecimal ? undefined : reader.decimal;
    const kinds = kindsOf(reader, input, this.schema?.dateColumns);
    this.converter = { file, converter: new CellConverter({ decimal, kinds, options }, reader.columns) };
    return this.converter.converter;
  }
}
