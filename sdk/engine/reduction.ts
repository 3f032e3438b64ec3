import { decodeValue } from "../values/decode.js";
import { encodeInPlace } from "../values/encode.js";
import { combineAll, type Subtree } from "./combine-tree.js";
import { decodeOwned } from "./decode-owned.js";
import type { Exchange, Parcel, Recipe, Ticket } from "./exchange.js";

export type Combine = (a: unknown, b: unknown) => unknown;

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

/** The value of a recipe. It shares no memory with the bytes in the recipe. */
export async function follow(exchange: Exchange | undefined, recipe: Recipe, combine: Combine): Promise<unknown> {
  if (recipe instanceof Uint8Array) return decodeValue(recipe);
  if (!Array.isArray(recipe)) return decodeOwned(await exchange!.take(recipe));
  const [a, b] = await Promise.all(recipe.map((half) => follow(exchange, half, combine)));
  return combine(a, b);
}

/** Does a holder's share of a reduction: makes what the ticket names, and offers it. */
export async function fulfil(exchange: Exchange, ticket: Ticket, combine: Combine): Promise<void> {
  exchange.offer(ticket, encodeInPlace(await follow(exchange, ticket.recipe!, combine), "the result of combine"));
}

/** The tickets in a recipe that their holders have to fulfil. */
export function delegatedIn(recipe: Recipe): Ticket[] {
  if (Array.isArray(recipe)) return recipe.flatMap(delegatedIn);
  return recipe instanceof Uint8Array || !recipe.recipe ? [] : [recipe, ...delegatedIn(recipe.recipe)];
}
