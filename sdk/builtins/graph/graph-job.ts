import * as z from "zod";
import type { PartitionContext } from "../../context.js";
import { LockstepError } from "../../errors.js";
import type { Ways } from "../../graph/adjacency.js";
import { loadShare, type Share } from "../../graph/share.js";
import { leadingChoice } from "../../input/edges/read-edges.js";
import type { EdgeColumns, Partition } from "../../input/partition.js";
import type { Builtin } from "../builtin.js";

const column = z.union([z.string(), z.int()], "give a column's name or its position").optional();

/** The parameters of every graph job. */
export const graphParams = z.object({ directed: z.boolean().default(true), from: column, to: column, weight: column });

export type GraphParams = z.infer<typeof graphParams>;

/** How a job reads its edges. */
export interface Reading {
  readonly ways: (directed: boolean) => Ways;
  readonly isWeighted?: boolean;
}

export const asDirected: Reading = { ways: (directed) => (directed ? "one" : "both") };
export const bothWays: Reading = { ways: () => "both" };

const columnsOf = ({ from, to, weight }: GraphParams, { isWeighted }: Reading): EdgeColumns => ({
  from,
  to,
  weight: isWeighted ? weight : false,
  allowNegative: false,
});

export function loader(reading: Reading): (partition: Partition, ctx: PartitionContext<GraphParams>) => Promise<Share> {
  return (partition, ctx) => {
    if (partition.index === 0 && ctx.params.weight !== undefined && !reading.isWeighted) {
      ctx.log.warn('The parameter "weight" has no effect: of the graph jobs, only sssp uses weights.');
    }
    return loadShare(partition, ctx, columnsOf(ctx.params, reading), reading.ways(ctx.params.directed));
  };
}

/** A built-in's `check`, which makes the choice of columns that each partition will make. */
export function checker(reading: Reading): Builtin["check"] {
  return async (params: GraphParams, { input, files }) => {
    const stray = [...files.keys()].find((name) => name !== "vertices");
    if (stray !== undefined) {
      throw new LockstepError(
        "invalid",
        `There is no use for the file "${stray}". This job takes --file vertices=PATH.`,
      );
    }
    await leadingChoice(input.files, input.options, columnsOf(params, reading));
  };
}
