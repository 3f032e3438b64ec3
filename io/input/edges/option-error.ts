// The error for an edge list that needs one of its options set. Where an option is set depends on the kind of job.
import { LockstepError } from "../../../base/errors.js";
import type { EdgeColumns } from "../records/partition.js";

export class EdgeOptionError extends LockstepError {
  /** `example` has the options that the message asks for. */
  constructor(
    message: string,
    readonly example: EdgeColumns,
  ) {
    super("invalid", message);
  }
}

/** A handler that throws any error again, and adds to an `EdgeOptionError` the sentence that says how to set its options. */
export const addingHowToSet =
  (describe: (example: EdgeColumns) => string) =>
  (error: unknown): never => {
    if (!(error instanceof EdgeOptionError)) throw error;
    throw new LockstepError("invalid", `${error.message} ${describe(error.example)}`, { cause: error });
  };
