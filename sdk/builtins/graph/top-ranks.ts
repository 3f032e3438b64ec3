import type { Vertices } from "../../graph/graph.js";
import { idValue, type VertexId } from "../../graph/ids.js";
import { peakSpan, type Ranking } from "../../kernels/ranks.js";

export interface Ranked {
  id: VertexId;
  rank: number;
}

const topCount = 10;

/** A stable sort keeps the smaller id first among equals. */
export const highest = (all: Ranked[]): Ranked[] => all.sort((a, b) => b.rank - a.rank).slice(0, topCount);

/** The highest among one rank's vertices. */
export function ownTop({ ranks, peaks }: Ranking, { ids, isNumeric }: Vertices): Ranked[] {
  const top: number[] = [];
  for (let span = 0, least = -Infinity; span < peaks.length; span++) {
    if (peaks[span]! <= least) continue;
    const end = Math.min((span + 1) * peakSpan, ranks.length);
    for (let vertex = span * peakSpan; vertex < end; vertex++) {
      const rank = ranks[vertex]!;
      if (rank <= least) continue;
      let at = Math.min(top.length, topCount - 1);
      for (; at > 0 && ranks[top[at - 1]!]! < rank; at--) top[at] = top[at - 1]!;
      top[at] = vertex;
      if (top.length === topCount) least = ranks[top[topCount - 1]!]!;
    }
  }
  return top.map((vertex) => ({ id: idValue(ids, vertex, isNumeric), rank: ranks[vertex]! }));
}
