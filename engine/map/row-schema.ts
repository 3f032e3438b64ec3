// Applies a map job's `row` schema. CSV has only text, and Parquet has bigints where a schema takes numbers, so each
// cell is first converted to the type that the schema wants for its column. What a row becomes depends on no other row.
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { quote } from "../../base/wording.js";
import { cellTypes, type CellConverter, type CellType } from "../../io/input/records/cell-converter.js";
import { foldName } from "../../io/input/records/column-names.js";
import type { Row } from "../../io/input/records/partition.js";
import { RecordError } from "../../io/input/records/record-error.js";
import { describeThrown } from "../runtime/job-failure.js";
import { keysOf } from "../runtime/params.js";
import { toJson } from "../values/json.js";
import { deepCopy } from "../values/plain-data.js";

const typesByWord = new Map<string, CellType>([
  ...(["number", "boolean", "date", "bigint", "string"] as const).map((type) => [type, type] as const),
  ...["int", "integer"].map((word) => [word, "number"] as const),
  ...["array", "tuple", "object", "record"].map((word) => [word, "json"] as const),
]);

interface Column {
  /** Undefined if the schema does not tell. */
  type: CellType | undefined;
  /** True if it takes text where it wants another type, as `z.coerce.number()` does. It would make 0 of a null. */
  coerces: boolean;
}

/** Gives a schema a row that has `cell` in whichever columns it reads. Undefined issues mean that it has thrown. */
async function probe(
  schema: StandardSchemaV1,
  cell: unknown,
): Promise<{ read: Set<string>; issues?: readonly StandardSchemaV1.Issue[] }> {
  const read = new Set<string>();
  const isColumn = (key: string | symbol): key is string =>
    typeof key === "string" && key !== "then" && !(key in Object.prototype);
  const row = new Proxy(
    {},
    {
      has: (_, key) => isColumn(key),
      get(target, key): unknown {
        if (!isColumn(key)) return Reflect.get(target, key);
        read.add(key);
        return cell;
      },
    },
  );
  try {
    return { read, issues: (await schema["~standard"].validate(row)).issues ?? [] };
  } catch {
    return { read };
  }
}

/** The types that a schema declares, if it has a JSON Schema. Columns that refuse nothing show theirs only here. */
function declaredTypes(schema: StandardSchemaV1): Record<string, { type?: unknown } | undefined> {
  try {
    const options = { target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } };
    const { jsonSchema } = (schema as unknown as StandardJSONSchemaV1)["~standard"];
    return { ...(jsonSchema.input(options).properties as object) };
  } catch {
    return {};
  }
}

/**
 * The columns that a schema reads. A Standard Schema cannot be looked into, so it is given a row whose cells are of no
 * type at all, and the common libraries then say what they expected.
 */
async function columnsOf(schema: StandardSchemaV1): Promise<Map<string, Column>> {
  const { read, issues = [] } = await probe(schema, Symbol("cell"));
  const expected = new Map(
    issues.map((issue) => [keysOf(issue)[0], "expected" in issue ? String(issue.expected) : ""]),
  );
  const ofText = (await probe(schema, "1")).issues?.filter((issue) => "expected" in issue);
  const refusingText = new Set(ofText?.map((issue) => keysOf(issue)[0]));
  const declared = declaredTypes(schema);
  return new Map(
    Array.from(read, (name) => {
      // A column that takes anything as text would make "null" of a null.
      const word = expected.get(name) ?? (declared[name]?.type === "string" ? "" : String(declared[name]?.type));
      const type = typesByWord.get(word.toLowerCase().replace(/^an? /, ""));
      const coerces = ofText !== undefined && type !== undefined && type !== "string" && !refusingText.has(name);
      return [name, { type, coerces }];
    }),
  );
}

export type Checked = { readonly value: unknown } | { readonly refusal: string };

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
  /** The folded names of the columns whose cells may be read as dates. */
  readonly dateColumns = new Set<string>();

  private constructor(
    private readonly schema: StandardSchemaV1,
    private readonly columns: ReadonlyMap<string, Column>,
  ) {
    for (const [name, { type = "date" }] of columns) if (type === "date") this.dateColumns.add(foldName(name));
  }

  static async of(schema: StandardSchemaV1): Promise<RowSchema> {
    return new RowSchema(schema, await columnsOf(schema));
  }

  /** It may throw `Unsettled`. */
  async check(given: Row, converter: CellConverter): Promise<Checked> {
    const source = this.respelled(given);
    try {
      return await this.checkReadings(source, converter);
    } catch (error) {
      if (!(error instanceof RecordError)) throw error;
      return { refusal: `column ${quote(error.column ?? "")}: ${error.message}` };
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

  private async validate(cells: Row, source: Row, converter: CellConverter): Promise<StandardSchemaV1.Result<unknown>> {
    let result;
    try {
      result = await this.schema["~standard"].validate(deepCopy(cells));
    } catch (thrown) {
      return { issues: [{ message: describeThrown(thrown) }] };
    }
    if (result.issues) return result;
    const given = Object(result.value) as Row;
    for (const [name, { type, coerces }] of this.columns) {
      const isMadeUp = coerces && cells[name] !== undefined && given[name] !== null && given[name] !== undefined;
      if (isMadeUp && converter.isMissing(source[name], type)) {
        return { issues: [{ message: "the value is missing", path: [name] }] };
      }
    }
    return result;
  }

  /** Each column that the schema refuses moves on to its next reading, and after its last goes back to its first. */
  private async checkReadings(source: Row, converter: CellConverter): Promise<Checked> {
    const cells = { ...source };
    const readingsIn = (column: string): Generator =>
      readingsOf(column, source[column], this.columns.get(column)?.type, converter);
    for (const column of this.columns.keys()) {
      if (Object.hasOwn(source, column)) cells[column] = readingsIn(column).next().value;
    }
    const untried = new Map<string, unknown[]>();
    for (;;) {
      const result = await this.validate(cells, source, converter);
      if (!result.issues) return { value: result.value };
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
      if (!hasChanged) return { refusal: result.issues.map((issue) => describeIssue(issue, source)).join("; ") };
    }
  }
}
