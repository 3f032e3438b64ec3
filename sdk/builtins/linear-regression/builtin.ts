import type { Builtin } from "../builtin.js";
import { figureTable, textTable } from "../text-table.js";
import { checkColumns } from "../training/preflight.js";
import job, { type Result } from "./job.js";

export const builtin: Builtin = {
  job,
  check: checkColumns({ needsLabel: true }),
  summarize({ features, coefficients, intercept, r2, rows }: Result) {
    const terms = features.map((name, feature) => [name, coefficients[feature]]);
    const table = textTable([["feature", "coefficient"], ["(intercept)", intercept], ...terms]);
    return `${table}\n\n${figureTable({ rows, r2 })}`;
  },
};
