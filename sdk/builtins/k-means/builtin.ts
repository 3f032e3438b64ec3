import type { Builtin } from "../builtin.js";
import { figureTable, textTable } from "../text-table.js";
import { checkColumns } from "../training/preflight.js";
import job, { type Result } from "./job.js";

export const builtin: Builtin = {
  job,
  check: checkColumns({ needsLabel: false }),
  summarize({ features, centers, sizes, inertia, rows, converged }: Result) {
    const clusters = centers.map((center, index) => [index, sizes[index], ...center]);
    return `${textTable([["cluster", "size", ...features], ...clusters])}\n\n${figureTable({ rows, inertia, converged })}`;
  },
};
