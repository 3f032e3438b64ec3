// Writes records as CSV with a header. Text that a spreadsheet would run as a formula gets a leading apostrophe.
import { stringify } from "csv-stringify/sync";
import { toRecordJson } from "../../engine/values/json.js";
import { escapeFormula } from "../../io/output/formulas.js";
import { valueColumn } from "../../io/output/listing.js";
import { scalarText } from "../../io/types/scalars.js";
import { fieldOf, type TableWriter } from "./table-writer.js";

const batchBytes = 256 * 1024;

/** Quotes tell empty text from a null, and keep padding and line breaks in their cell. */
const linesOf = (rows: (string | null)[][]): Buffer =>
  Buffer.from(stringify(rows, { quoted_match: /^$|^\s|\s$|[\r\n]/ }));

const cellOf = (value: unknown): string | null =>
  value === null ? null : escapeFormula(scalarText(value) ?? toRecordJson(value));

export function csvWriter(): TableWriter {
  const names = new Set<string>();
  return {
    survey(fields) {
      for (const name of Object.keys(fields)) names.add(name);
    },
    async *write(batches) {
      const columns = names.size > 0 ? [...names] : [valueColumn];
      // A lone null would be an empty line, which readers skip.
      const absent = columns.length === 1 ? "" : null;
      let rows: (string | null)[][] = [columns.map(escapeFormula)];
      let gatheredBytes = 0;
      for await (const batch of batches) {
        for (const [fields, sizeBytes] of batch) {
          rows.push(columns.map((name) => cellOf(fieldOf(fields, name)) ?? absent));
          gatheredBytes += sizeBytes + columns.length;
          if (gatheredBytes < batchBytes) continue;
          yield linesOf(rows);
          rows = [];
          gatheredBytes = 0;
        }
      }
      yield linesOf(rows);
    },
  };
}
