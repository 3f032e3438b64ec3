import { Fault, quote } from "../fault.js";
import type { CheckedOptions } from "../options.js";
import type { EdgeTable } from "../partition.js";
import { resized } from "../resized.js";
import { RowSink } from "../row-sink.js";
import { IdDictionary } from "./id-dictionary.js";

/** Room beyond an estimate of the edges. */
const headroom = 1.03;

/** Gathers edges. Its slots are the weight, if there is one, then the source and the target. */
export class EdgeBuilder extends RowSink {
  readonly ids = new IdDictionary();
  private from = new Uint32Array(0);
  private to = new Uint32Array(0);
  private weights: Float64Array | undefined;

  constructor(
    names: readonly string[],
    private readonly allowNegative: boolean,
    options: CheckedOptions,
  ) {
    super(names, names.length - 2, options);
    if (this.numberCount > 0) this.weights = new Float64Array(0);
  }

  /** Adds an edge between two numbers from `ids`. Its weight is in `row`. */
  addEdge(from: number, to: number): void {
    const { rows } = this;
    if (rows === this.from.length) this.resize(Math.ceil(1.5 * rows) + 64);
    if (this.weights !== undefined) {
      const weight = this.row[0]!;
      if (!this.allowNegative && !(weight >= 0)) {
        throw new Fault(`the weight is ${weight}, and this job needs weights of 0 or more.`, this.names[0]);
      }
      this.weights[rows] = weight;
    }
    this.from[rows] = from;
    this.to[rows] = to;
    this.rows++;
  }

  expect(moreRows: number): void {
    const estimate = this.rows + moreRows;
    if (estimate > this.from.length) this.resize(Math.ceil(estimate * headroom));
  }

  finish(): Omit<EdgeTable, "warnings"> {
    const { from, to, weights, rows } = this;
    return {
      ids: this.ids.list(),
      from: from.subarray(0, rows),
      to: to.subarray(0, rows),
      weights: weights?.subarray(0, rows),
    };
  }

  protected keepRow(): void {
    this.addEdge(this.idIn(0), this.idIn(1));
  }

  private idIn(end: number): number {
    const text = this.rowTexts[end]!;
    if (!/[\t\r\n]/.test(text)) return this.ids.addText(text);
    throw new Fault(
      `${quote(text)} has a tab or a line break, which an id may not.`,
      this.names[this.numberCount + end],
    );
  }

  private resize(capacity: number): void {
    this.from = resized(this.from, this.rows, capacity);
    this.to = resized(this.to, this.rows, capacity);
    this.weights &&= resized(this.weights, this.rows, capacity);
  }
}
