// Applies a map job's `row` schema. CSV has only text, and Parquet has bigints where a schema takes numbers, so each
// cell is first converted to the type that the schema wants for its column. What a row becomes depends on no other row.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { quote } from "../../base/wording.js";
import { cellTypes, type CellConverter, type CellType } from "../../io/input/records/cell-converter.js";
import { foldName } from "../../io/input/records/column-names.js";
import type { Row } from "../../io/input/records/partition.js";
import { RecordError } from "../../io/input/records/record-error.js";
import { keysOf } from "../runtime/params.js";
import { toJson } from "../values/json.js";
import { deepCopy } from "../values/plain-data.js";

const typesByWord: Record<string, CellType> = {
  ...{ number: "number", int: "number", boolean: "boolean", date: "date", bigint: "bigint", string: "string" },
  ...{ array: "json", tuple: "json", object: "json", record: "json" },
};

/**
 * The columns that a schema reads, each with its type if the schema tells it. A Standard Schema cannot be looked into,
 * so it is given a row whose every cell is of no type at all, and the common libraries then say what they expected.
 */
async function columnsOf(schema: StandardSchemaV1): Promise<Map<string, CellType | undefined>> {
  const columns = new Map<string, CellType | undefined>();
  const isColumn = (key: string | symbol): key is string =>
    typeof key === "string" && key !== "then" && !(key in Object.prototype);
  const probe = new Proxy(
    {},
    {
      has: (_, key) => isColumn(key),
      get(target, key): unknown {
        if (!isColumn(key)) return Reflect.get(target, key);
        columns.set(key, undefined);
        return Symbol(key);
      },
    },
  );
  try {
    for (const issue of (await schema["~standard"].validate(probe)).issues ?? []) {
      const [column] = keysOf(issue);
      const word = "expected" in issue ? String(issue.expected).toLowerCase().replace(/^an? /, "") : "";
      if (column !== undefined && Object.hasOwn(typesByWord, word)) columns.set(column, typesByWord[word]);
    }
  } catch {
    // A schema may throw on such a cell. The types are then found by trying each.
  }
  return columns;
}

/** `cells` is the row as the schema was given it. */
export type Checked = { readonly cells: Row } & ({ readonly value: unknown } | { readonly refusal: string });

/** What a cell may stand for, the likeliest first. */
function* readingsOf(
  column: string,
  value: unknown,
  wanted: CellType | undefined,
  converter: CellConverter,
): Generator {
  const isMissing = converter.isMissing(value, wanted);
  if (wanted === undefined) yield value;
  if (isMissing) yield* [null, undefined, value];
  else if (wanted !== undefined) yield converter.convert(column, value, wanted) ?? value;
  else {
    for (const type of cellTypes) {
      const converted = converter.convert(column, value, type);
      if (converted !== undefined) yield converted;
    }
  }
}

function describeIssue(issue: StandardSchemaV1.Issue, cells: Row): string {
  const keys = keysOf(issue);
  const [column] = keys;
  if (column === undefined) return issue.message;
  if (!Object.hasOwn(cells, column)) return `column ${quote(column)} is missing`;
  const value = cells[column];
  const shown = typeof value === "string" ? quote(value) : toJson(value, "cell").slice(0, 80);
  return `column ${quote(keys.join("."))} has ${shown}: ${issue.message}`;
}

export class RowSchema {
  private constructor(
    private readonly schema: StandardSchemaV1,
    private readonly columns: ReadonlyMap<string, CellType | undefined>,
  ) {}

  static async of(schema: StandardSchemaV1): Promise<RowSchema> {
    return new RowSchema(schema, await columnsOf(schema));
  }

  /** It may throw `Unsettled`, and whatever the schema throws. */
  async check(given: Row, converter: CellConverter): Promise<Checked> {
    const source = this.respelled(given);
    try {
      return await this.checkReadings(source, converter);
    } catch (error) {
      if (!(error instanceof RecordError)) throw error;
      return { cells: source, refusal: `column ${quote(error.column ?? "")}: ${error.message}` };
    }
  }

  /** Gives each column that differs from one of the schema's only in case or padding the schema's name. */
  private respelled(given: Row): Row {
    let row = given;
    for (const column of this.columns.keys()) {
      if (Object.hasOwn(row, column)) continue;
      const own = Object.keys(row).find((name) => !this.columns.has(name) && foldName(name) === foldName(column));
      if (own === undefined) continue;
      row = Object.fromEntries(Object.entries(row).map(([name, value]) => [name === own ? column : name, value]));
    }
    return row;
  }

  /** Each column that the schema refuses moves on to its next reading, and after its last goes back to its first. */
  private async checkReadings(source: Row, converter: CellConverter): Promise<Checked> {
    const cells = { ...source };
    const readingsIn = (column: string): Generator =>
      readingsOf(column, source[column], this.columns.get(column), converter);
    for (const column of this.columns.keys()) {
      if (Object.hasOwn(source, column)) cells[column] = readingsIn(column).next().value;
    }
    const untried = new Map<string, unknown[]>();
    for (;;) {
      const result = await this.schema["~standard"].validate(deepCopy(cells));
      if (!result.issues) return { cells, value: result.value };
      let hasChanged = false;
      for (const column of new Set(result.issues.map((issue) => keysOf(issue)[0]))) {
        if (column === undefined || !Object.hasOwn(source, column)) continue;
        if (!untried.has(column)) {
          const [first, ...others] = readingsIn(column);
          untried.set(column, others.length > 0 ? [...others, first] : []);
        }
        if (untried.get(column)!.length === 0) continue;
        cells[column] = untried.get(column)!.shift();
        hasChanged = true;
      }
      if (!hasChanged) return { cells, refusal: result.issues.map((issue) => describeIssue(issue, source)).join("; ") };
    }
  }
}
