import { LockstepError } from "../errors.js";
import { quote } from "./fault.js";

/** Something wrong in the input, raised where its file and line are not yet known. */
export class Fault extends Error {
  /** Where the record starts in the block being read. */
  position = 0;

  constructor(
    problem: string,
    readonly column?: string,
  ) {
    super(problem);
  }

  at(position: number): this {
    this.position = position;
    return this;
  }

  /** `place` is such as "sales.csv line 12". */
  in(place: string): LockstepError {
    const column = this.column === undefined ? "" : `, column ${quote(this.column)}`;
    return new LockstepError("invalid", `${place}${column}: ${this.message}`);
  }
}

/** For a catch around the reading of one record. */
export const placed = (error: unknown, position: number): unknown =>
  error instanceof Fault ? error.at(position) : error;
