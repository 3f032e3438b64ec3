// The row index that pandas notes in the metadata of a Parquet or Arrow file.
import { parseExactJson } from "../../types/exact-json.js";

/** An index of evenly spaced integers is described in pandas' metadata, and has no column. */
export interface RangeIndex {
  readonly name: unknown;
  readonly start: number;
  readonly stop: number;
  readonly step: number;
}

export function pandasIndex(metadata: string | undefined): { columns: string[]; range: RangeIndex | undefined } {
  const noted = parseExactJson(metadata ?? "{}") as { index_columns?: (string | RangeIndex)[] };
  const entries = noted.index_columns ?? [];
  return {
    columns: entries.filter((entry) => typeof entry === "string"),
    range: entries.find((entry) => typeof entry === "object"),
  };
}
