import { describeInput } from "../../input/describe.js";
import type { Submission } from "../builtin.js";
import { chooseColumns, type ColumnParams } from "./columns.js";

/** A built-in's `check`, which makes the choice of columns that each partition will make. */
export function checkColumns({ needsLabel }: { needsLabel: boolean }) {
  return async (params: ColumnParams, { input }: Submission): Promise<void> => {
    chooseColumns(await describeInput(input.files, input.options), params, needsLabel);
  };
}
