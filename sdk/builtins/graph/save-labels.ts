import { sumOf } from "../../graph/arrays.js";
import type { GraphPeer, Vertices } from "../../graph/graph.js";
import { idCount, idText } from "../../graph/ids.js";
import { saveValues } from "../../graph/save-values.js";
import { assignSlots, fetchIds, sumAtOwners, watch } from "../../graph/slots.js";

/**
 * Saves labels that are vertex numbers as those vertices' ids. On rank 0, it gives how many labels there are and how many
 * vertices have the commonest. Four supersteps.
 */
export async function saveLabels(
  peer: GraphPeer,
  { ids, firsts }: Vertices,
  labels: Uint32Array,
): Promise<{ groups: number; largest: number }> {
  const slotOf = labels.slice();
  const slots = assignSlots(slotOf, firsts);
  const members = new Float64Array(slots.numbers.length);
  for (const slot of slotOf) members[slot]!++;
  const watched = await watch(peer, slots, firsts);
  const sizes = (await sumAtOwners(peer, slots, watched, members, idCount(ids))).filter((size) => size > 0);
  const all =
    (await peer.gather(0, { groups: sizes.length, largest: sizes.reduce((a, b) => Math.max(a, b), 0) })) ?? [];
  const labelIds = await fetchIds(peer, watched, ids);
  saveValues(peer, ids, (vertex) => idText(labelIds, slotOf[vertex]!));
  return { groups: sumOf(all, (part) => part.groups), largest: Math.max(...all.map((part) => part.largest)) };
}
