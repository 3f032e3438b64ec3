// Gathers the edges of an edge list into arrays, and numbers their ids.
import { resized } from "../../../base/resized.js";
import { quote } from "../../../base/wording.js";
import { failsOnMissing, inputOptionRules, type CheckedOptions } from "../records/options.js";
import type { EdgeTable } from "../records/partition.js";
import { RecordError } from "../records/record-error.js";
import { RowSink } from "../records/row-sink.js";
import type { Declaration } from "./declaration.js";
import { IdDictionary } from "./id-dictionary.js";
import { lostDigitsError, plainId, type IdStyle } from "./ids.js";

/** The source or the target. */
export type End = 0 | 1;

const isDigit = (byte: number): boolean => (byte - 0x30) >>> 0 <= 9;

const sidePrefixes = ["left:", "right:"] as const;

/** True for what Gephi's column `Type` calls an edge that leads both ways. */
export const saysUndirected = (type: string): boolean => /^(undirected|mutual)$/i.test(type);

/** Its slots are the weight, if there is one, then the source, the target and Gephi's type. */
export class EdgeBuilder extends RowSink {
  readonly ids = new IdDictionary();
  /** What holds for the file being read. */
  graph: Declaration = {};
  /** It is undefined for a format with types, in which a string is always an id as it stands. */
  idStyle: IdStyle | undefined;
  /** True while a record is read in which `NA` stands without the quotes that all text has. */
  isNaBare = false;
  private from = new Uint32Array(0);
  private to = new Uint32Array(0);
  private weights: Float64Array | undefined;
  private undirected: Uint8Array | undefined;
  private absentEntries = 0;
  /** How many lines had been read when the file at hand was started. */
  private linesBefore = 0;
  private readonly hasOwnMissingWords: boolean;

  constructor(
    hasWeights: boolean,
    private readonly allowNegative: boolean,
    options: CheckedOptions,
  ) {
    super([...(hasWeights ? ["weight"] : []), "from", "to", "type"], Number(hasWeights), options);
    if (hasWeights) this.weights = new Float64Array(0);
    this.hasOwnMissingWords = options.missingValues !== inputOptionRules.missingValues.fallback;
  }

  /** Call it before each file is read. */
  startFile(graph: Declaration, idStyle: IdStyle | undefined): void {
    this.countEntries();
    this.graph = graph;
    this.idStyle = idStyle;
    this.rowTexts.fill("");
  }

  /** The number of an id whose bytes need no change. */
  idOfBytes(end: End, bytes: Buffer, start: number, stop: number): number {
    if (this.graph.isBipartite) return this.idOfText(end, bytes.toString("utf8", start, stop));
    const { ids } = this;
    const known = ids.size;
    const id = ids.add(bytes, start, stop);
    if (id < known) return id;
    const isSuspect = this.graph.matrix !== undefined || (this.idStyle?.areNumbers === true && !isDigit(bytes[start]!));
    if (isSuspect) this.checkId(end, bytes.toString("utf8", start, stop));
    return id;
  }

  idOfText(end: End, text: string): number {
    const column = this.nameOf(this.numberCount + end);
    if (/[\t\r\n]/.test(text)) {
      throw new RecordError(`${quote(text)} has a tab or a line break, which an id may not.`, column);
    }
    const id = this.idStyle?.readsDoubles ? plainId(text, column) : text;
    this.checkId(end, id);
    return this.addId(end, id);
  }

  /**
   * Adds the share, from 0 to 1, of the vertices that a matrix declares. The share that starts it brings its entries.
   */
  addDeclared(fromShare: number, toShare: number): void {
    const { matrix } = this.graph;
    if (matrix && fromShare === 0) this.absentEntries += matrix.entries;
    matrix?.size.forEach((count, end) => {
      const last = Math.floor(count * toShare);
      for (let id = Math.floor(count * fromShare) + 1; id <= last; id++) this.addId(end as End, String(id));
    });
  }

  /** Adds an edge between two numbers from `ids`. Its weight is in `row`. */
  addEdge(from: number, to: number, isUndirected: boolean): void {
    const { rows } = this;
    if (rows === this.from.length) this.resize(Math.ceil(1.5 * rows) + 64);
    if (this.weights !== undefined) {
      const weight = this.row[0]!;
      if (!this.allowNegative && !(weight >= 0)) {
        throw new RecordError(`the weight is ${weight}, and this job needs weights of 0 or more.`, this.nameOf(0));
      }
      this.weights[rows] = weight;
    }
    if (isUndirected || this.graph.isUndirected) {
      this.undirected ??= new Uint8Array(this.capacity);
      this.undirected[rows] = 1;
    }
    this.from[rows] = from;
    this.to[rows] = to;
    this.rows++;
  }

  finish(): EdgeTable {
    this.countEntries();
    const { from, to, weights, undirected, rows } = this;
    return {
      ids: this.ids.list(),
      from: from.subarray(0, rows),
      to: to.subarray(0, rows),
      weights: weights?.subarray(0, rows),
      undirected: undirected?.subarray(0, rows),
      absentEntries: this.absentEntries,
    };
  }

  protected keepRow(): void {
    const [from, to, type] = this.rowTexts as [string, string, string];
    this.addEdge(this.idOfText(0, from), this.idOfText(1, to), saysUndirected(type));
  }

  protected override isMissing(slot: number, lowerCase: string): boolean {
    if (!super.isMissing(slot, lowerCase)) return false;
    if (slot < this.numberCount || lowerCase === "" || this.hasOwnMissingWords) return true;
    return this.idStyle !== undefined && (lowerCase !== "na" || this.idStyle.areNumbers || this.isNaBare);
  }

  /** No value stands in for an id, since that would make up a vertex. */
  protected override setMissing(slot: number, word: string): void {
    if (slot < this.numberCount) super.setMissing(slot, word);
    else if (this.isTypeSlot(slot)) this.rowTexts[2] = "";
    else if (!failsOnMissing(this.options)) this.isRowSkipped = true;
    else {
      const problem = word === "" ? "the value is missing" : `${quote(word)} marks a missing value`;
      const asId = word === "" ? "" : ' If it is an id, give --missing-values "".';
      throw new RecordError(`${problem}. To leave out such edges, give --missing skip.${asId}`, this.nameOf(slot));
    }
  }

  protected override textOf(slot: number, value: unknown): string {
    if (this.isTypeSlot(slot)) return "";
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    if (isRounded && slot >= this.numberCount) throw lostDigitsError(String(value), this.nameOf(slot));
    return super.textOf(slot, value);
  }

  protected resize(capacity: number): void {
    this.capacity = capacity;
    this.from = resized(this.from, this.rows, capacity);
    this.to = resized(this.to, this.rows, capacity);
    this.weights &&= resized(this.weights, this.rows, capacity);
    this.undirected &&= resized(this.undirected, this.rows, capacity);
  }

  private isTypeSlot(slot: number): boolean {
    return slot === this.numberCount + 2;
  }

  private addId(end: End, id: string): number {
    const bytes = Buffer.from(this.graph.isBipartite ? sidePrefixes[end] + id : id);
    return this.ids.add(bytes, 0, bytes.length);
  }

  private countEntries(): void {
    const lines = this.rows + this.rowsSkipped;
    if (this.graph.matrix) this.absentEntries -= lines - this.linesBefore;
    this.linesBefore = lines;
  }

  private checkId(end: End, id: string): void {
    const count = this.graph.matrix?.size[end];
    if (count !== undefined && !(/^[1-9]\d*$/.test(id) && Number(id) <= count)) {
      throw new RecordError(
        `${quote(id)} is outside the matrix, whose size allows the numbers from 1 to ${count} there.`,
      );
    }
    if (this.hasOwnMissingWords || !this.idStyle?.strayWords.has(id.toLowerCase())) return;
    const remedy =
      'If it marks a missing value, list it in --missing-values. If it is an id, give --missing-values "".';
    throw new RecordError(
      `${quote(id)} stands among ids that are numbers. ${remedy}`,
      this.nameOf(this.numberCount + end),
    );
  }
}
