// A data page that is decoded a part at a time. It has an entry for each value, null or empty list. An entry's
// definition level says which of those it is, and a repetition level of 0 says that it starts a row.
import type { DecodedArray, Encoding } from "hyparquet";
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from "hyparquet/src/schema.js";
import { cutShortError, HybridDecoder, scratchWords, viewOf } from "./hybrid.js";
import type { Page } from "./pages.js";
import { valueDecoder, type EncodedValues, type LeafColumn, type ValueDecoder } from "./values.js";

/** Consecutive entries. A column that cannot repeat, or cannot be null, has no such levels. */
export interface Entries {
  readonly repetitionLevels: Uint32Array;
  readonly definitionLevels: Uint32Array;
  readonly values: DecodedArray;
}

const noLevels = new Uint32Array(0);
/** How many levels are decoded at a time where they are only looked through. */
const levelsAtOnce = 4096;

const levelDecoder = (bytes: Uint8Array, maxLevel: number): HybridDecoder =>
  new HybridDecoder(bytes, 32 - Math.clz32(maxLevel));

function countOf(levels: Uint32Array, level: number): number {
  let count = 0;
  for (let at = 0; at < levels.length; at++) if (levels[at] === level) count++;
  return count;
}

/** Moves the `count` values at the start of `target` to their rows, and gives the other rows NaN. */
function spread(target: Float64Array, count: number, levels: Uint32Array): void {
  let next = count;
  for (let row = target.length - 1; row >= next; row--) target[row] = levels[row] === 1 ? target[--next]! : NaN;
}

/** Cuts a page into its repetition levels, its definition levels and its values. */
function sectionsOf({ header, bytes }: Page, maxLevels: readonly [number, number]): Uint8Array[] {
  const { data_page_header: first, data_page_header_v2: second } = header;
  let offset = 0;
  function levels(maxLevel: number, statedBytes: number | undefined, encoding: Encoding | undefined): Uint8Array {
    const hasPrefix = statedBytes === undefined && maxLevel > 0;
    if (hasPrefix && encoding !== "RLE") throw new Error(`its levels have the obsolete encoding ${encoding}`);
    const start = hasPrefix ? offset + 4 : offset;
    if (start > bytes.length) throw cutShortError();
    offset = start + (hasPrefix ? viewOf(bytes).getUint32(offset, true) : (statedBytes ?? 0));
    if (offset > bytes.length) throw cutShortError();
    return bytes.subarray(start, offset);
  }
  return [
    levels(maxLevels[0], second?.repetition_levels_byte_length, first?.repetition_level_encoding),
    levels(maxLevels[1], second?.definition_levels_byte_length, first?.definition_level_encoding),
    bytes.subarray(offset),
  ];
}

/** Room for the definition levels of a flat column, which all pages share. */
let flatLevels = noLevels;

export class DataPage {
  /** How many entries have not been read. */
  left: number;
  /** How many rows start among those. */
  rowsLeft: number;
  private readonly maxRepetition: number;
  private readonly maxDefinition: number;
  private readonly repetitions: HybridDecoder;
  /** Repetition levels that have been decoded in search of a row's end, and not been read. */
  private repetitionsAhead: Uint32Array = noLevels;
  private readonly definitions: HybridDecoder;
  private readonly encoded: EncodedValues;
  /** It is made when the first value is needed, since a page of nulls may have no bytes for values. */
  private decoder: ValueDecoder | undefined;

  constructor(
    page: Page,
    private readonly column: LeafColumn,
    private readonly dictionary: DecodedArray | undefined,
  ) {
    const { num_values: entries, encoding } = (page.header.data_page_header ?? page.header.data_page_header_v2)!;
    if (!(entries >= 0)) throw new Error("a page's header is damaged");
    this.maxRepetition = getMaxRepetitionLevel(column.schemaPath);
    this.maxDefinition = getMaxDefinitionLevel(column.schemaPath);
    const [repetitions, definitions, bytes] = sectionsOf(page, [this.maxRepetition, this.maxDefinition]);
    this.repetitions = levelDecoder(repetitions!, this.maxRepetition);
    this.definitions = levelDecoder(definitions!, this.maxDefinition);

    function countLevel(encodedLevels: Uint8Array, maxLevel: number, level: number): number {
      if (maxLevel === 0) return entries;
      const decoder = levelDecoder(encodedLevels, maxLevel);
      let count = 0;
      for (let left = entries; left > 0; left -= levelsAtOnce) {
        count += countOf(decoder.read(scratchWords(Math.min(left, levelsAtOnce))), level);
      }
      return count;
    }
    this.left = entries;
    this.rowsLeft = countLevel(repetitions!, this.maxRepetition, 0);
    this.encoded = {
      bytes: bytes!,
      encoding,
      count: () => countLevel(definitions!, this.maxDefinition, this.maxDefinition),
    };
  }

  /** Reads the next rows of a flat column of numbers, with NaN for a null. The page must have that many. */
  readNumbers(target: Float64Array): void {
    const levels = this.readFlatLevels(target.length);
    if (levels === undefined) return this.values().numbers(target);
    const count = countOf(levels, 1);
    if (count > 0) this.values().numbers(target.subarray(0, count));
    spread(target, count, levels);
  }

  /** Reads the next rows of a flat column. The page must have that many. */
  readFlat(rows: number): DecodedArray {
    const levels = this.readFlatLevels(rows);
    if (levels === undefined) return this.values().values(rows);
    const count = countOf(levels, 1);
    const values = count > 0 ? this.values().values(count) : [];
    if (count === rows) return values;
    const withNulls = new Array<unknown>(rows);
    for (let row = 0, next = 0; row < rows; row++) withNulls[row] = levels[row] === 1 ? values[next++] : null;
    return withNulls;
  }

  /** Reads the rest of a row that an earlier page began, and then `rows` more as far as this page has them. */
  readEntries(rows: number): Entries {
    const repetitionLevels = this.maxRepetition > 0 ? this.readRepetitions(rows) : noLevels;
    const entries = this.maxRepetition > 0 ? repetitionLevels.length : Math.min(rows, this.left);
    const definitionLevels = this.maxDefinition > 0 ? this.definitions.read(new Uint32Array(entries)) : noLevels;
    const count = this.maxDefinition > 0 ? countOf(definitionLevels, this.maxDefinition) : entries;
    this.left -= entries;
    this.rowsLeft -= Math.min(rows, this.rowsLeft);
    return { repetitionLevels, definitionLevels, values: count > 0 ? this.values().values(count) : [] };
  }

  /** Undefined if one run says that no row is null. The levels are valid until any page reads more. */
  private readFlatLevels(rows: number): Uint32Array | undefined {
    this.left -= rows;
    this.rowsLeft = this.left;
    if (this.definitions.skipRunOf(this.maxDefinition, rows)) return undefined;
    if (flatLevels.length < rows) flatLevels = new Uint32Array(2 * rows);
    return this.definitions.read(flatLevels.subarray(0, rows));
  }

  /** The levels before the start of the row after the next `rows`. */
  private readRepetitions(rows: number): Uint32Array {
    let levels = this.repetitionsAhead;
    let end = 0;
    for (let started = 0; end < this.left; end++) {
      if (end === levels.length) {
        const longer = new Uint32Array(Math.min(this.left, 2 * end + levelsAtOnce));
        longer.set(levels);
        this.repetitions.read(longer.subarray(end));
        levels = longer;
      }
      if (levels[end] === 0) started++;
      if (started > rows) break;
    }
    this.repetitionsAhead = levels.subarray(end);
    return levels.subarray(0, end);
  }

  private values(): ValueDecoder {
    this.decoder ??= valueDecoder(this.encoded, this.column, this.dictionary);
    return this.decoder;
  }
}
