// Reads the tables of `--table`, which each thread holds whole.
import { hasCode, LockstepError } from "../../base/errors.js";
import type { PinnedFile } from "../../io/input/files/pinned-file.js";
import { splitInput } from "../../io/input/files/split.js";
import { rowBatches } from "../../io/input/open-partition.js";
import { checkInputOptions } from "../../io/input/records/options.js";
import type { Row } from "../../io/input/records/partition.js";
import { deepFreeze } from "../values/plain-data.js";
import type { Host } from "./host.js";
import { addWarning } from "./report.js";

async function readTable(files: readonly PinnedFile[], warn: (warning: string) => void): Promise<readonly Row[]> {
  // The options for reading describe the job's input, and would misread a table that comes from elsewhere.
  const input = { files, options: checkInputOptions({}), slices: splitInput(files, 1)[0]! };
  const rows: Row[] = [];
  for await (const batch of rowBatches({ ...input, warn, countRows: () => undefined })) {
    for (const row of batch) rows.push(row);
  }
  // All calls on a thread share the rows, so a change by one would make results depend on the placement.
  return deepFreeze(rows);
}

export async function readTables(
  tables: readonly { readonly name: string; readonly files: readonly PinnedFile[] }[],
): Promise<Pick<Host, "tables" | "tableWarnings">> {
  const read = new Map<string, readonly Row[]>();
  const tableWarnings: string[] = [];
  const warn = (warning: string): void => addWarning(tableWarnings, warning);
  for (const { name, files } of tables) {
    const rows = await readTable(files, warn).catch((cause: unknown) => {
      if (!hasCode(cause, "invalid")) throw cause;
      const aside = cause.message.includes(" --") ? " Such options hold for --input alone: save the table anew." : "";
      throw new LockstepError("invalid", `The table "${name}" cannot be read. ${cause.message}${aside}`, { cause });
    });
    read.set(name, rows);
  }
  return { tables: read, tableWarnings };
}
