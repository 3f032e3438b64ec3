// Turns the `rows` that a caller gives in place of a file into JSON Lines, written as a job writes its records.
import { LockstepError, messageOf } from "../../base/errors.js";
import { toRecordJson } from "./json.js";

export type Rows = Iterable<unknown> | AsyncIterable<unknown>;

/** The name under which the rows appear in messages. */
export const rowsFileName = "rows.jsonl";

const chunkLength = 256 * 1024;

export function checkRows(rows: unknown): asserts rows is Rows {
  const isIterable =
    typeof rows === "object" && rows !== null && (Symbol.iterator in rows || Symbol.asyncIterator in rows);
  if (isIterable && !ArrayBuffer.isView(rows)) return;
  throw new LockstepError("invalid", "rows must be an array of rows, or any other iterable of them.");
}

function lineOf(row: unknown, number: number): string {
  try {
    // A stream of a file gives such chunks, which would each pass for one row.
    if (row instanceof Uint8Array) throw new Error("It is bytes. Pass a file in inputs.");
    return `${toRecordJson(row)}\n`;
  } catch (cause) {
    throw new LockstepError("invalid", `Row ${number} of rows cannot be used. ${messageOf(cause)}`, { cause });
  }
}

/** Takes no more rows than its reader has asked for, give or take a chunk. What `rows` throws is passed on as it is. */
export async function* rowLines(rows: Rows): AsyncGenerator<Buffer> {
  let text = "";
  let count = 0;
  for await (const row of rows) {
    count++;
    text += lineOf(row, count);
    if (text.length < chunkLength) continue;
    yield Buffer.from(text);
    text = "";
  }
  yield Buffer.from(text);
}
