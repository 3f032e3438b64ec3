// What the built-in graph jobs share: their parameters, reading and checking the edge list, and saving labels.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import { sumOf } from "../../engine/graph/arrays.js";
import { loadEdges, type EdgeStorage, type GraphPeer, type LoadedEdges } from "../../engine/graph/edges.js";
import { saveValues, type Vertices } from "../../engine/graph/graph.js";
import { idCount, idValue } from "../../engine/graph/ids.js";
import { assignSlots, fetchIds, sumAtOwners, watchSlots } from "../../engine/graph/slots.js";
import { withSupport, type InterceptorSupport } from "../../engine/interceptors/support.js";
import { asJob } from "../../engine/job.js";
import type { PartitionContext } from "../../engine/runtime/context.js";
import { addingHowToSet } from "../../io/input/edges/option-error.js";
import { chooseEdgeColumns } from "../../io/input/edges/read-edges.js";
import type { EdgeColumns, Partition } from "../../io/input/records/partition.js";
import { peers } from "../../sdk/index.js";
import type { Builtin, Submission } from "../builtin.js";

const column = z.union([z.string(), z.int()], "give a column's name or its position").optional();

/** The parameters of every graph job. */
export const graphParams = z.object({
  directed: z.boolean().optional(),
  bipartite: z.boolean().optional(),
  from: column,
  to: column,
  // The command line gives `false` as text wherever a parameter takes text.
  weight: z.preprocess((given) => (given === "false" ? false : given), z.union([z.literal(false), column])),
});

type GraphParams = z.infer<typeof graphParams>;

const adviseParams = addingHowToSet((example) => {
  const flags = Object.entries(example).map(([name, value]) => `--param ${name}=${String(value)}`);
  return `For example, pass ${flags.join(" ")}.`;
});

/** What a job does with weights. Where they are optional, the edges of an input without them count as 1. */
type WeightUse = "unused" | "optional" | "required";

interface GraphOptions<Params> {
  readonly storage: EdgeStorage;
  readonly weights?: (params: Params) => WeightUse;
  /** By default, `run` must look at `isEndingEarly`, and then give the values that it has. */
  readonly earlyEnd?: InterceptorSupport["earlyEnd"];
}

/**
 * Makes a built-in of a graph algorithm. Its `check` chooses the columns as each partition will. `storage` applies to a
 * directed graph: the edges of an undirected one are always stored both ways.
 */
export function graphBuiltin<Params extends GraphParams, Result>(
  params: z.ZodType<Params>,
  { storage, weights = () => "unused", earlyEnd = "by-job" }: GraphOptions<Params>,
  run: (peer: GraphPeer<Params>) => Promise<Result>,
  summarize: (result: Result) => string,
): Builtin {
  function columnsOf(given: Params): EdgeColumns {
    const { from, to, directed, bipartite } = given;
    const weight = weights(given) === "unused" ? false : given.weight;
    return { from, to, directed, bipartite, weight, allowNegative: false };
  }
  function checkWeightsOptional(given: Params): void {
    if (weights(given) !== "required") return;
    const advice = "Name it with --param weight=NAME, or leave out weighted=true.";
    throw new LockstepError("invalid", `The input has no column that is known to hold weights. ${advice}`);
  }
  async function load(partition: Partition, ctx: PartitionContext<Params>): Promise<LoadedEdges> {
    if (partition.index === 0 && ctx.params.weight && weights(ctx.params) === "unused") {
      ctx.log.warn(
        'The parameter "weight" has no effect: of the graph jobs, only sssp uses weights, and pagerank with weighted=true.',
      );
    }
    const edges = await loadEdges(
      partition,
      ctx,
      columnsOf(ctx.params),
      ctx.params.directed === false ? "both" : storage,
    ).catch(adviseParams);
    if (edges.weights === undefined && edges.edgeCount > 0) checkWeightsOptional(ctx.params);
    return edges;
  }
  async function check(given: Params, { input, files }: Submission): Promise<void> {
    const unknown = [...files.keys()].find((name) => name !== "vertices");
    if (unknown !== undefined) {
      const advice = "This job takes --file vertices=PATH.";
      throw new LockstepError("invalid", `There is no use for the file "${unknown}". ${advice}`);
    }
    const first = await chooseEdgeColumns(input, columnsOf(given)).catch(adviseParams);
    if (first !== undefined && first.columns.weight === undefined) checkWeightsOptional(given);
  }
  return { job: asJob(withSupport(peers({ params, load, run }), { earlyEnd })), check, summarize };
}

/** How many values there are, and the greatest. */
type CountAndMax = { count: number; max: number };

/** Counts the values of all ranks, none of which may be negative, for rank 0. One superstep. */
export async function countAndMax(peer: GraphPeer, values: Float64Array): Promise<CountAndMax> {
  const all = (await peer.gather(0, { count: values.length, max: values.reduce((a, b) => Math.max(a, b), 0) })) ?? [];
  return { count: sumOf(all, (part) => part.count), max: Math.max(...all.map((part) => part.max)) };
}

/**
 * Saves each vertex's label, which is a vertex number, as that vertex's id. On rank 0 it returns how many labels there
 * are, and how many vertices have the commonest. It takes four supersteps.
 */
export async function saveLabels(peer: GraphPeer, vertices: Vertices, labels: Uint32Array): Promise<CountAndMax> {
  const { ids, firsts } = vertices;
  const slotOf = labels.slice();
  const slots = assignSlots(slotOf, firsts);
  const members = new Float64Array(slots.numbers.length);
  for (const slot of slotOf) members[slot]!++;
  const watched = await watchSlots(peer, slots, firsts);
  const sizes = (await sumAtOwners(peer, slots, watched, members, idCount(ids))).filter((size) => size > 0);
  const groups = await countAndMax(peer, sizes);
  const labelIds = await fetchIds(peer, watched, ids);
  saveValues(peer, vertices, (vertex) => idValue(labelIds, slotOf[vertex]!, vertices.isNumeric), true);
  return groups;
}
