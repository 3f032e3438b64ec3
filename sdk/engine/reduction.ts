import { discard } from "../graph/discard.js";
import { encodeInPlace, encodeValue } from "../values/encode.js";
import { joined, ownsBuffer } from "../values/pieces.js";
import { combineAll, type Subtree } from "./combine-tree.js";
import { decodeOwned, minSharedBytes } from "./decode-owned.js";
import { takeParcel, type Exchange, type Parcel, type Recipe, type Ticket } from "./exchange.js";

export interface Combine {
  (a: unknown, b: unknown): unknown;
  /** True for `sum`, `min` and `max`, which make only values and cannot tell one from its decoded copy. */
  readonly isReady?: boolean;
}

/** A node of the combining tree: an encoded value, or one that need not pass through encoding. */
export type Operand = Uint8Array | { readonly value: unknown };

const valueOf = (operand: Operand): unknown => (operand instanceof Uint8Array ? decodeOwned(operand) : operand.value);

const isLarge = (operand: Operand): operand is Uint8Array =>
  operand instanceof Uint8Array && operand.length >= minSharedBytes;

export const bytesOf = (operand: Operand): Uint8Array =>
  operand instanceof Uint8Array ? operand : encodeValue(operand.value, "the result of combine");

/**
 * Combines two operands, which the caller gives up. The result is encoded also where it is next combined on the same
 * thread, so that `combine` gets the same values under every placement. That is spared only where nothing could show it.
 */
export async function combineOperands(combine: Combine, a: Operand, b: Operand): Promise<Operand> {
  const value = await combine(valueOf(a), valueOf(b));
  if (typeof value === "number" || (combine.isReady && !isLarge(a) && !isLarge(b))) return { value };
  const combined = joined(encodeInPlace(value, "the result of combine"), isLarge(a) ? a : undefined);
  // Left to the garbage collector, large operands would pile up and bring on full collections.
  discard([a, b].filter((operand) => isLarge(operand) && operand !== combined && ownsBuffer(operand)));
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
  async function operandOf(node: Recipe): Promise<Operand> {
    if (!Array.isArray(node)) return takeParcel(exchange, node);
    const [a, b] = await Promise.all([operandOf(node[0]), operandOf(node[1])]);
    return combineOperands(combine, a, b);
  }
  return bytesOf(await operandOf(recipe));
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
