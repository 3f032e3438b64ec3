// Turns the batches in which a job's records arrive into rows, as `partition.rows()` would give them.
import { LockstepError, messageOf } from "../base/errors.js";
import { decodeCopy } from "../engine/values/decode.js";
import { valueColumn } from "../io/output/listing.js";
import { parseExactJson } from "../io/types/exact-json.js";
import type { GetRecordsResponse } from "../proto/generated/index.js";

function rowOf(line: string): unknown {
  let record: unknown;
  try {
    record = parseExactJson(line, true);
  } catch (cause) {
    throw new LockstepError("damaged", `A line of the job's output is not JSON: ${messageOf(cause)}`, { cause });
  }
  const isObject = typeof record === "object" && record !== null && Object.getPrototypeOf(record) === Object.prototype;
  return isObject ? record : { [valueColumn]: record };
}

export function rowsIn({ values, jsonLines }: GetRecordsResponse): unknown[] {
  if (values) return decodeCopy(values) as unknown[];
  return jsonLines!
    .toString()
    .split("\n")
    .filter((line) => line.trim() !== "")
    .map(rowOf);
}
