import type { Builtin } from "../builtin.js";
import { figureTable, textTable } from "../text-table.js";
import { checkColumns } from "../training/preflight.js";
import job, { type Result } from "./job.js";

export const builtin: Builtin = {
  job,
  check: checkColumns({ needsLabel: true }),
  summarize(result: Result) {
    const { classes, layers, validation, epochs, rows, converged } = result;
    const measure = classes ? "accuracy" : "r2";
    const table = textTable([
      ["rows", "loss", measure],
      ["training", result.loss, result[measure]],
      ...(validation ? [["validation", validation.loss, validation[measure]]] : []),
    ]);
    return `${table}\n\n${figureTable({ layers: layers.join("-"), epochs, rows, converged })}`;
  },
};
