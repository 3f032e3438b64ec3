import { quote } from "../fault.js";
import type { Warn } from "../file-reader.js";
import { looksNumeric } from "../numbers/decimal.js";
import type { Slice } from "../split.js";
import { isBlank, QUOTE } from "../text/grammar.js";
import { CR, lastBreak, LF, nextBreak } from "../text/line-breaks.js";
import { readSlice, type TextLayout } from "../text/read-slice.js";
import { parseRecords, type Syntax } from "./cells.js";

/** What spreadsheets and their users call the row, in several European languages. */
const totalsLabel =
  /^(grand total|total( general| général| geral| result)?|totals|totale|totaal|sum|summe|somme|suma|soma|gesamt(ergebnis|summe)?|ergebnis)\s*:?$/i;

/** The last line that holds a value. */
function lastLine(records: Buffer, { separators }: Syntax): Buffer | undefined {
  const at = records.findLastIndex(
    (byte) => byte !== LF && byte !== CR && byte !== QUOTE && !isBlank(byte) && !separators.includes(byte),
  );
  return at < 0 ? undefined : records.subarray(lastBreak(records.subarray(0, at)) + 1, nextBreak(records, at));
}

/** Notices a file that ends in a spreadsheet's row of totals. One is made for each reading of a slice. */
export class TotalsWatch {
  private last: Buffer | undefined;

  constructor(
    private readonly layout: TextLayout,
    private readonly syntax: Syntax,
    private readonly slice: Slice,
  ) {}

  /** Takes each of the slice's blocks in turn. */
  see(records: Buffer): void {
    const line = lastLine(records, this.syntax);
    if (line) this.last = Buffer.from(line);
  }

  /** A warning is all that is safe, since a row of data may have such a name. */
  async finish(warn: Warn): Promise<void> {
    const cells = (this.last && parseRecords(this.last, this.syntax)?.[0]) ?? [];
    const [label = "", ...others] = cells.filter((cell) => cell !== "");
    if (!totalsLabel.test(label) || !others.some(looksNumeric) || (await this.hasRowsAfter())) return;
    const { path } = this.layout.file;
    warn(`The last row of ${path} starts with ${quote(label)}, and was read as data. If it holds totals, delete it.`);
  }

  private async hasRowsAfter(): Promise<boolean> {
    const { layout, syntax, slice } = this;
    const rest = { ...slice, start: slice.end, end: layout.file.sizeBytes };
    if (rest.start === rest.end) return false;
    for await (const line of readSlice(layout, rest, (records) => lastLine(records, syntax))) if (line) return true;
    return false;
  }
}
