import { discard } from "../graph/discard.js";
import { encodeInPlace } from "../values/encode.js";
import { joined, ownsBuffer } from "../values/pieces.js";
import { combineAll, type Subtree } from "./combine-tree.js";
import { decodeOwned } from "./decode-owned.js";
import { takeParcel, type Exchange, type Parcel, type Recipe, type Ticket } from "./exchange.js";

export type Combine = (a: unknown, b: unknown) => unknown;

/**
 * Combines two encoded values, which the caller gives up. Every node of the tree is encoded, also where the next is
 * combined on the same thread, so that `combine` gets the same values under every placement.
 */
export async function combineEncoded(combine: Combine, a: Uint8Array, b: Uint8Array): Promise<Uint8Array> {
  const combined = joined(encodeInPlace(await combine(decodeOwned(a), decodeOwned(b)), "the result of combine"), a);
  // Left to the garbage collector, large operands would pile up and bring on full collections.
  discard([a, b].filter((operand) => operand !== combined && ownsBuffer(operand)));
  return combined;
}

interface Branch {
  readonly recipe: Recipe;
  /** Who is to combine it. Undefined where all its values rode the barrier, so that anyone can. */
  readonly holder: number | undefined;
}

const isValue = (recipe: Recipe): boolean => recipe instanceof Uint8Array || !(Array.isArray(recipe) || recipe.recipe);

/**
 * Shares the one combining tree out among the containers that hold its values, so that `root` pulls one value for each
 * level and not one for each container. A node is combined where `root` is if part of it lies there, and otherwise
 * where its first value lies. With `pullsPairs`, a node of just two values is left to whoever needs it: on one machine
 * that costs less than to have it combined, put up and pulled.
 */
export async function planReduction(
  exchange: Exchange | undefined,
  superstep: number,
  leaves: readonly Subtree<Parcel>[],
  size: number,
  root: number,
  pullsPairs = false,
): Promise<Recipe> {
  const areTogether = (a: number | undefined, b: number | undefined): boolean =>
    a !== undefined && b !== undefined && exchange!.homeOf(a) === exchange!.homeOf(b);
  let delegated = 0;
  const isCheap = (pair: Recipe[]): boolean => pullsPairs && pair.every(isValue);
  const seenFrom = (parent: number | undefined, { recipe, holder }: Branch): Recipe =>
    holder === undefined || !Array.isArray(recipe) || areTogether(holder, parent) || isCheap(recipe)
      ? recipe
      : { holder, superstep, name: `node ${delegated++}`, recipe };

  const branches = leaves.map(({ first, count, value }) => ({
    first,
    count,
    value: { recipe: value, holder: value instanceof Uint8Array ? undefined : value.holder },
  }));
  const top = await combineAll<Branch>(branches, size, (a, b) => {
    const holder = areTogether(b.holder, root) ? b.holder : (a.holder ?? b.holder);
    return { recipe: [seenFrom(holder, a), seenFrom(holder, b)], holder };
  });
  // Handing the top node to another container would add a hop and spare `root` only one pull.
  return top.recipe;
}

/** The encoded value of a recipe. It uses up any large value in the recipe. */
export async function follow(exchange: Exchange | undefined, recipe: Recipe, combine: Combine): Promise<Uint8Array> {
  if (!Array.isArray(recipe)) return takeParcel(exchange, recipe);
  const [a, b] = await Promise.all([follow(exchange, recipe[0], combine), follow(exchange, recipe[1], combine)]);
  return combineEncoded(combine, a, b);
}

/** Does a holder's share of a reduction: makes what the ticket names, and offers it. */
export async function fulfil(exchange: Exchange, ticket: Ticket, combine: Combine): Promise<void> {
  exchange.offer(ticket, await follow(exchange, ticket.recipe!, combine));
}

/** The tickets in a recipe that their holders have to fulfil. */
export function delegatedIn(recipe: Recipe): Ticket[] {
  if (Array.isArray(recipe)) return recipe.flatMap(delegatedIn);
  return recipe instanceof Uint8Array || !recipe.recipe ? [] : [recipe, ...delegatedIn(recipe.recipe)];
}
