// Blanks in the columns of a raw table: finding them, filling them, and leaving out their rows.
import type { TextColumn } from "../../../sdk/index.js";

/** A blank is NaN. */
export type Numbers = Float64Array | Float32Array;

/** A blank in a text column is the empty text. */
export type RawColumn = Numbers | TextColumn;

export const isText = (column: RawColumn): column is TextColumn => "codes" in column;

/** Sets `marks` to 1 in each row where the column is blank, and returns how many those are. */
export function markBlanks(column: RawColumn, marks?: Uint8Array): number {
  let count = 0;
  function mark(row: number): void {
    if (marks) marks[row] = 1;
    count++;
  }
  if (isText(column)) {
    const blank = column.values.indexOf("");
    for (let row = 0; blank >= 0 && row < column.codes.length; row++) if (column.codes[row] === blank) mark(row);
  } else {
    for (let row = 0; row < column.length; row++) if (Number.isNaN(column[row])) mark(row);
  }
  return count;
}

/** A loop is several times as fast as `includes`. */
function hasBlank(column: Numbers): boolean {
  for (let row = 0; row < column.length; row++) if (Number.isNaN(column[row])) return true;
  return false;
}

/** The column itself if it has no blank, or else a copy, which is of doubles if the fill needs that. */
export function filledNumbers(column: Numbers, fill: number): Numbers {
  if (!hasBlank(column)) return column;
  const copy = Math.fround(fill) === fill ? column.slice() : new Float64Array(column);
  for (let row = 0; row < copy.length; row++) if (Number.isNaN(copy[row])) copy[row] = fill;
  return copy;
}

/** Gives each row the text `textOf(value)` in place of its own, and keeps only the values that some row has. */
function recoded({ values, codes }: TextColumn, textOf: (value: string) => string): TextColumn {
  const dictionary = new Map<string, number>();
  const newCodes = new Int32Array(values.length).fill(-1);
  function recode(code: number): number {
    if (newCodes[code]! >= 0) return newCodes[code]!;
    const text = textOf(values[code]!);
    if (!dictionary.has(text)) dictionary.set(text, dictionary.size);
    newCodes[code] = dictionary.get(text)!;
    return newCodes[code];
  }
  return { codes: codes.map(recode), values: [...dictionary.keys()] };
}

/** `fill` is a number, as it was typed. */
export function filled(column: RawColumn, fill: string): RawColumn {
  return isText(column) ? recoded(column, (value) => value || fill) : filledNumbers(column, Number(fill));
}

function compacted<Values extends Numbers | Uint32Array>(values: Values, marks: Uint8Array): Values {
  let kept = 0;
  for (let row = 0; row < values.length; row++) if (marks[row] === 0) values[kept++] = values[row]!;
  return values.subarray(0, kept) as Values;
}

/** The column without its marked rows. It reuses the column's memory. */
export function withoutRows(column: RawColumn, marks: Uint8Array): RawColumn {
  if (!isText(column)) return compacted(column, marks);
  return recoded({ values: column.values, codes: compacted(column.codes, marks) }, (value) => value);
}
