// Reads LIBSVM, in which each line is a label, perhaps the `qid` of its query, and then `index:value` pairs.
import { LockstepError } from "../../../base/errors.js";
import { resized } from "../../../base/resized.js";
import { quote } from "../../../base/wording.js";
import { wholeValue } from "../../types/decimal.js";
import { foldName } from "../records/column-names.js";
import type { FileReader } from "../records/file-reader.js";
import type { Row, SparseTable } from "../records/partition.js";
import { RecordError, withOffset } from "../records/record-error.js";
import type { Batching } from "../records/table-builder.js";
import { CR, isBlank, LF, nextBreak, withFinalBreak } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import { POINT, scanNumber } from "../text/scan-number.js";
import type { Head } from "../text/text-file.js";

const COLON = 0x3a;
const HASH = 0x23;
const LOWER_Q = 0x71;
const maxIndex = 2 ** 32 - 1;
/** An index and a value. */
const entryBytes = 12;

const endsLine = (byte: number): boolean => byte === LF || byte === CR || byte === HASH;
const endsWord = (byte: number): boolean => isBlank(byte) || endsLine(byte);

function skipBlanks(bytes: Buffer, start: number): number {
  let at = start;
  while (isBlank(bytes[at]!)) at++;
  return at;
}

function wordAt(bytes: Buffer, start: number): string {
  let end = start;
  while (!endsWord(bytes[end]!)) end++;
  return bytes.toString("utf8", start, end);
}

/** Reads a word into `target[index]`, and returns where it ends. */
function readNumber(
  bytes: Buffer,
  start: number,
  target: Float64Array,
  index: number,
  column: string | number,
): number {
  const end = scanNumber(bytes, start, POINT, target, index);
  if (end >= 0 && endsWord(bytes[end]!)) return end;
  const word = wordAt(bytes, start);
  if (!/^[\d.e+-]+$/i.test(word) || !Number.isFinite(Number(word))) {
    throw new RecordError(`${quote(word)} is not a number.`, String(column));
  }
  target[index] = Number(word);
  return start + word.length;
}

const doubled = <T extends Float64Array | Uint32Array>(array: T): T => resized(array, array.length, 2 * array.length);

/** Gathers lines of `label index:value ...` into compressed sparse rows. */
export class SparseBuilder {
  private rows = 0;
  private entries = 0;
  private labels = new Float64Array(256);
  private offsets = new Uint32Array(256);
  private indices = new Uint32Array(1024);
  private values = new Float64Array(1024);

  /** The rows of the batches that have been taken. */
  takenRows = 0;

  /** `onQuery` takes the `qid` of each row that has one, which is no feature. */
  constructor(
    private readonly options: {
      readonly onQuery?: (row: number, qid: string) => void;
      readonly batching?: Batching<SparseTable>;
    } = {},
  ) {}

  add(lines: Buffer): void {
    const bytes = withFinalBreak(lines);
    for (let start = 0; start < bytes.length;) {
      try {
        start = nextBreak(bytes, this.addLine(bytes, skipBlanks(bytes, start))) + 1;
      } catch (error) {
        throw withOffset(error, start);
      }
      this.handOnIfFull();
    }
  }

  /** The rows that no batch has taken. */
  finish(): SparseTable {
    return this.table("slice");
  }

  private table(cut: "slice" | "subarray"): SparseTable {
    const { rows, entries } = this;
    return {
      rows,
      labels: this.labels[cut](0, rows),
      offsets: this.offsets[cut](0, rows + 1),
      indices: this.indices[cut](0, entries),
      values: this.values[cut](0, entries),
    };
  }

  private handOnIfFull(): void {
    const { batching } = this.options;
    if (!batching || (this.rows < batching.limits.maxRows && entryBytes * this.entries < batching.limits.maxBytes))
      return;
    batching.take(this.table("subarray"));
    this.takenRows += this.rows;
    this.rows = 0;
    this.entries = 0;
  }

  private addLine(bytes: Buffer, start: number): number {
    if (endsLine(bytes[start]!)) return start;
    if (this.rows + 1 === this.offsets.length) {
      this.labels = doubled(this.labels);
      this.offsets = doubled(this.offsets);
    }
    let at = skipBlanks(bytes, readNumber(bytes, start, this.labels, this.rows, "label"));
    if (bytes[at] === LOWER_Q) at = skipBlanks(bytes, this.addQuery(bytes, at));
    while (!endsLine(bytes[at]!)) at = skipBlanks(bytes, this.addEntry(bytes, at));
    this.offsets[++this.rows] = this.entries;
    return at;
  }

  private addQuery(bytes: Buffer, start: number): number {
    const word = wordAt(bytes, start);
    if (!/^qid:-?\d+$/.test(word)) throw new RecordError(`${quote(word)} is not a query's number, such as qid:7.`);
    this.options.onQuery?.(this.rows, word.slice("qid:".length));
    return start + word.length;
  }

  private addEntry(bytes: Buffer, start: number): number {
    let at = start;
    let index = 0;
    for (; (bytes[at]! - 0x30) >>> 0 <= 9; at++) index = index * 10 + bytes[at]! - 0x30;
    if (at === start || bytes[at] !== COLON || index > maxIndex) {
      throw new RecordError(`${quote(wordAt(bytes, start))} is not a feature number and a value, such as 7:0.5.`);
    }
    const previous = this.entries > this.offsets[this.rows]! ? this.indices[this.entries - 1]! : -1;
    if (index <= previous) throw new RecordError(`feature ${index} follows ${previous}. Feature numbers must ascend.`);
    if (this.entries === this.indices.length) {
      this.indices = doubled(this.indices);
      this.values = doubled(this.values);
    }
    this.indices[this.entries] = index;
    return readNumber(bytes, at + 1, this.values, this.entries++, index);
  }
}

function parseRows(block: Buffer): Row[] {
  const queries = new Map<number, string>();
  const builder = new SparseBuilder({ onQuery: (row, qid) => queries.set(row, qid) });
  builder.add(block);
  const { labels, offsets, indices, values } = builder.finish();
  return Array.from(labels, (label, at) => {
    const row: Row = queries.has(at) ? { label, qid: wholeValue(queries.get(at)!) } : { label };
    for (let entry = offsets[at]!; entry < offsets[at + 1]!; entry++) row[indices[entry]!] = values[entry];
    return row;
  });
}

function keyFor(path: string, name: string): string {
  if (/^(label|qid|0|[1-9]\d*)$/.test(foldName(name))) return foldName(name);
  const known = 'It is LIBSVM, whose columns are "label", "qid" and the feature numbers.';
  throw new LockstepError("invalid", `${path} has no column ${quote(name)}. ${known}`);
}

export function isLibsvm(head: string): boolean {
  // A row without features is a bare label, which could be any format.
  const firstRow = head.split(/[\r\n]+/).find((line) => !/^(#|[\d.eE+-]*$)/.test(line.trim())) ?? "";
  return /^[\d.eE+-]+\s+(qid|\d+):/.test(firstRow.trim());
}

export function openLibsvm(head: Head): FileReader {
  const { file } = head;
  const layout = layoutOf(head, head.start);
  return {
    file,
    format: "libsvm",
    columns: [],
    keyFor: (name) => keyFor(file.path, name),
    rows: (slice) => readSlice(layout, slice, parseRows),
    async fill(slice, sink, progress) {
      function addRows(block: Buffer): void {
        for (const row of parseRows(block)) {
          sink.addRow((key) => row[key] ?? (key === "qid" ? undefined : 0));
        }
      }
      await drain(readSlice(layout, slice, addRows, progress));
    },
    fillSparse: (slice, add) => drain(readSlice(layout, slice, add)),
  };
}
