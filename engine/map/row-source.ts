// What one thread knows of the rows of a map job's input: their keys, their places, and their types.
import { createHash } from "node:crypto";
import { inspect } from "node:util";
import { kindsOf } from "../../io/input/data-set.js";
import { openFile } from "../../io/input/formats/open-file.js";
import { CellConverter } from "../../io/input/records/cell-converter.js";
import { Unsettled } from "../../io/input/records/column-kinds.js";
import type { Input } from "../../io/input/records/file-reader.js";
import type { Row } from "../../io/input/records/partition.js";
import type { Host } from "../runtime/host.js";
import { describeThrown, FailureError } from "../runtime/job-failure.js";
import { toRecordJson } from "../values/json.js";
import { earlierKeyOf, withoutFailure } from "./failures.js";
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

  /** Applies the job's schema, which it must have. It rejects only if the row's file cannot be read, which is no row's fault. */
  check(row: SourceRow): Promise<Checked> {
    return this.checkSettled(row).catch((thrown: unknown) => {
      throw new FailureError("FAILURE_CODE_JOB_ERROR", describeThrown(thrown), { cause: thrown });
    });
  }

  /** The row for `failures.jsonl`. Cells that the schema has converted no longer depend on how their file writes them. */
  async cellsToKeep(row: SourceRow): Promise<Row> {
    if (!this.schema) return withoutFailure(row.cells);
    const { cells, source } = await this.check(row);
    return Object.fromEntries(Object.entries(cells).map(([name, value]) => [name, value ?? source[name]]));
  }

  private async checkSettled({ cells, chunk }: SourceRow): Promise<Checked> {
    const { file } = chunk.slice;
    const converter = this.converter?.file === file ? this.converter.converter : await this.openConverter(file);
    for (;;) {
      try {
        return await this.schema!.check(withoutFailure(cells), converter);
      } catch (error) {
        if (!(error instanceof Unsettled)) throw error;
        await error.settle();
      }
    }
  }

  private async openConverter(file: number): Promise<CellConverter> {
    const { input } = this;
    const reader = (await openFile(input.files[file]!, input.options))!;
    this.converter = { file, converter: new CellConverter(reader, kindsOf(reader, input), input.options) };
    return this.converter.converter;
  }
}
