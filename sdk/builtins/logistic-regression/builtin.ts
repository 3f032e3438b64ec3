import type { Builtin } from "../builtin.js";
import { figureTable, textTable } from "../text-table.js";
import { checkColumns } from "../training/preflight.js";
import job, { type Result } from "./job.js";

export const builtin: Builtin = {
  job,
  check: checkColumns({ needsLabel: true }),
  summarize({ features, coefficients, intercept, classes, loss, accuracy, rows, converged }: Result) {
    const isBinary = classes.length === 2;
    const byClass = (isBinary ? [coefficients] : coefficients) as number[][];
    const table = textTable([
      ["feature", ...(isBinary ? ["coefficient"] : classes.map(String))],
      ["(intercept)", ...[intercept].flat()],
      ...features.map((name, feature) => [name, ...byClass.map((row) => row[feature])]),
    ]);
    const positive = isBinary ? String(classes[1]) : undefined;
    return `${table}\n\n${figureTable({ "positive class": positive, rows, loss, accuracy, converged })}`;
  },
};
