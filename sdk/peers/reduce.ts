import { CombineTree } from "../engine/combine-tree.js";
import type { Recipe } from "../engine/exchange.js";
import {
  bytesOf,
  combineOperands,
  delegatedIn,
  follow,
  fulfil,
  planReduction,
  type Combine,
  type Operand,
} from "../engine/reduction.js";
import type { Departure, Postings, ReduceRequest, Results } from "./requests.js";
import type { Shipping } from "./shipping.js";
import { copyOf } from "./spread.js";

/** Combines what a thread's ranks bring as far as the tree allows, and the rest once the barrier has shown where it lies. */
export async function departReduce(requests: readonly ReduceRequest[], shipping: Shipping): Promise<Departure> {
  const shares = requests.flatMap(({ share }) => share ?? []).sort((a, b) => a.position - b.position);
  if (shares.length === 0) return { postings: {}, arrive: () => Promise.resolve(() => undefined) };
  const { combine } = shares[0]!;
  const tree = new CombineTree<Operand>(requests[0]!.size, (a, b) => combineOperands(combine, a, b));
  for (const share of shares) {
    await tree.add({ first: share.position, count: 1, value: share.bytes! });
    share.bytes = undefined;
  }
  const leaves = tree.subtrees.splice(0).map(({ first, count, value }) => ({
    first,
    count,
    value: shipping.ship(bytesOf(value), "offer"),
  }));
  return { postings: { leaves }, arrive: (all) => arrive(requests, shipping, combine, all) };
}

async function arrive(
  requests: readonly ReduceRequest[],
  shipping: Shipping,
  combine: Combine,
  { leaves = [] }: Postings,
): Promise<Results> {
  const { exchange, superstep, ranks } = shipping;
  const { size, root, isForAll } = requests[0]!;
  leaves.sort((a, b) => a.first - b.first);
  const recipe = await planReduction(exchange, superstep, leaves, size, root);
  const isSmall = leaves.every(({ value }) => value instanceof Uint8Array);
  // Every thread makes the same plan, and does its share before its ranks go on.
  const duties = delegatedIn(recipe).filter(({ holder }) => ranks.has(holder));
  const [total] = await Promise.all([
    totalOf(recipe, isSmall),
    ...duties.map((ticket) => fulfil(exchange!, ticket, combine)),
  ]);
  const receives = requests.map(({ rank, share }) => (isForAll ? share !== undefined : rank === root));
  const last = receives.lastIndexOf(true);
  return (index) => (receives[index] ? copyOf(total!, index === last) : undefined);

  async function totalOf(top: Recipe, canAnyoneFollow: boolean): Promise<Uint8Array | undefined> {
    const make = (): Promise<Uint8Array> => follow(exchange, top, combine);
    if (!isForAll) return ranks.has(root) ? make() : undefined;
    if (canAnyoneFollow) return make();
    const ticket = { holder: root, superstep, name: "total" };
    if (ranks.has(root)) exchange!.publish(ticket, await make());
    return exchange!.receive(ticket);
  }
}
