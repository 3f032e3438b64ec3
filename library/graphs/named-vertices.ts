// Finds the vertices that a job's parameters name, such as the source of a search.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import type { Vertices } from "../../engine/graph/graph.js";
import { countUpTo, findId, idCount, idText, isInteger, oneId } from "../../engine/graph/ids.js";
import { wholeId } from "../../io/input/edges/ids.js";

export const vertexParam = z.union(
  [z.string(), z.int()],
  "give a vertex's id, in quotes unless it is an integer below 2^53",
);

/**
 * The index of a named vertex among those of `rank`, or undefined if another rank owns its id. If there is no such
 * vertex, the owner throws an error that calls it by its `role`.
 */
export function findNamedVertex(
  { splitters, ids, isNumeric }: Vertices,
  rank: number,
  role: "source" | "seed",
  name: string | number,
): number | undefined {
  const text = String(name);
  const id = oneId(isNumeric ? (wholeId(text) ?? text) : text);
  const canBeId = !isNumeric || isInteger(id, 0);
  const owner = canBeId ? countUpTo(splitters, id, 0, isNumeric) : 0;
  if (owner !== rank) return undefined;
  const vertex = canBeId ? findId(ids, id, 0, isNumeric) : -1;
  if (vertex >= 0) return vertex;
  const isBipartite = idCount(ids) > 0 && /^(left|right):/.test(idText(ids, 0));
  const hint = isBipartite ? " Its ids start with their side, as left:1 and right:1 do." : "";
  throw new LockstepError("invalid", `The ${role} ${quote(text)} is not a vertex of the graph.${hint}`);
}
