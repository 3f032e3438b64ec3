// Errors in the records of an input file. A parser knows only an offset, and its callers add the file and line.
import { LockstepError } from "../../../base/errors.js";
import { quote } from "../../../base/wording.js";

/** A problem in a record, thrown where its file and line are not yet known. */
export class RecordError extends Error {
  /** Where the record starts in the block being read. */
  offset = 0;

  constructor(
    problem: string,
    readonly column?: string,
  ) {
    super(problem);
  }

  atOffset(offset: number): this {
    this.offset = offset;
    return this;
  }

  /** Gives the error that the user sees. A format without lines counts its rows or records. */
  atLine({ path }: { readonly path: string }, number: number, unit: "line" | "row" | "record" = "line"): LockstepError {
    const column = this.column === undefined ? "" : `, column ${quote(this.column)}`;
    return new LockstepError("invalid", `${path} ${unit} ${number}${column}: ${this.message}`);
  }
}

/** Sets the offset of a caught `RecordError`, and passes any other error through. */
export const withOffset = (error: unknown, offset: number): unknown =>
  error instanceof RecordError ? error.atOffset(offset) : error;
