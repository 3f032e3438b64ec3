// The one binary tree in which the values of all partitions are combined. Its shape depends on the partition count
// alone, so a result has the same bits wherever the partitions run. Each thread combines the subtrees that it holds,
// and a reduction plan says which container combines each of the remaining nodes.
import { combineArrays, type ArrayTree, type Operation } from "../kernels/elementwise.js";
import { discard, joinPieces, ownsBuffer, type Encoded } from "../values/buffers.js";
import { decodeOwned, decodeValue, minSharedBytes } from "../values/decode.js";
import { encodeInPlace, encodeValue } from "../values/encode.js";
import type { TypedArray } from "../values/format.js";
import { operationOf } from "./combiners.js";
import {
  isInline,
  masterProducer,
  partOrRef,
  takeBytes,
  type Exchange,
  type InlineOrRef,
  type ReductionPlan,
  type ValueRef,
} from "./exchange.js";
import { callFailure } from "./job-failure.js";
import { andThen, isThenable, type MaybeAsync } from "./maybe-async.js";

/** The combined value of `count` partitions from `first` on. */
export interface Subtree<Value> {
  readonly first: number;
  readonly count: number;
  readonly value: Value;
}

/**
 * The nodes of the tree are the blocks of 1, 2, 4... partitions that start at a multiple of their size. The last block
 * of each level may be shorter.
 */
function areSiblings(left: Subtree<unknown>, right: Subtree<unknown>, partitions: number): boolean {
  const isLeftChild = (left.count & (left.count - 1)) === 0 && left.first % (2 * left.count) === 0;
  const fillsParent =
    right.count === left.count || (right.count < left.count && right.first + right.count === partitions);
  return isLeftChild && right.first === left.first + left.count && fillsParent;
}

/** Combines at least one ascending subtree into the root. Partitions that none covers are left out. */
export function combineAll<Value>(
  subtrees: readonly Omit<Subtree<Value>, "count">[],
  combine: (a: Value, b: Value) => MaybeAsync<Value>,
): MaybeAsync<Value> {
  function combineRange(start: number, end: number): MaybeAsync<Value> {
    if (end - start === 1) return subtrees[start]!.value;
    // The highest bit in which the partitions differ divides them between the children of their lowest common node.
    const bit = 1 << (31 - Math.clz32(subtrees[start]!.first ^ subtrees[end - 1]!.first));
    let middle = start + 1;
    while ((subtrees[middle]!.first & bit) === 0) middle++;
    return andThen(combineRange(start, middle), (a) => andThen(combineRange(middle, end), (b) => combine(a, b)));
  }
  return combineRange(0, subtrees.length);
}

export type Combine = (a: unknown, b: unknown) => unknown;

/** Wraps a job's `combine` so that what it throws becomes a failure that names the superstep. */
export function wrapCombine(combine: Combine, superstep: number): Combine {
  function fail(thrown: unknown): never {
    throw callFailure({ fn: "combine", superstep }, thrown);
  }
  return (a, b) => {
    try {
      const value = combine(a, b);
      return isThenable(value) ? Promise.resolve(value).catch(fail) : value;
    } catch (thrown) {
      fail(thrown);
    }
  };
}

/** The value of a node: encoded, or as it is where encoding could make no difference. */
type Operand = Uint8Array | { readonly value: unknown };

const valueOf = (operand: Operand): unknown => (operand instanceof Uint8Array ? decodeOwned(operand) : operand.value);

const isLarge = (operand: Operand): operand is Uint8Array =>
  operand instanceof Uint8Array && operand.length >= minSharedBytes;

const bytesOf = (operand: Operand): Uint8Array =>
  operand instanceof Uint8Array ? operand : encodeValue(operand.value, "the result of combine");

/**
 * Combines two operands, whose memory the caller gives up. The result is encoded even if it is next combined on the
 * same thread, so that `combine` gets the same values under every placement. Only numbers, and the results
 * of Lockstep's own code whose operands need no freeing, skip this, since encoding leaves them as they are.
 */
function operandCombiner(
  combine: Combine,
  superstep: number,
  isOwnCode: boolean,
): (a: Operand, b: Operand) => MaybeAsync<Operand> {
  const wrapped = wrapCombine(combine, superstep);
  function operandOf(value: unknown, a: Operand, b: Operand): Operand {
    if (typeof value === "number" || (isOwnCode && !isLarge(a) && !isLarge(b))) return { value };
    const combined = joinPieces(encodeInPlace(value, "the result of combine"), isLarge(a) ? a : undefined);
    // Left to the garbage collector, large operands would pile up and bring on full collections.
    discard([a, b].filter((operand) => isLarge(operand) && operand !== combined && ownsBuffer(operand)));
    return combined;
  }
  return (a, b) => andThen(wrapped(valueOf(a), valueOf(b)), (value) => operandOf(value, a, b));
}

/** A plan in which each value that could be borrowed is at hand. */
type BorrowedPlan = InlineOrRef | Borrowed | [BorrowedPlan, BorrowedPlan];

interface Borrowed {
  readonly bytes: Uint8Array;
  /** It views `bytes`. */
  readonly value: unknown;
}

/** The encoded total in one pass over memory, if all values are borrowed typed arrays of one type and length. */
function combineAtOnce(operation: Operation, plan: BorrowedPlan): Uint8Array | undefined {
  let first: { bytes: Uint8Array; array: TypedArray } | undefined;
  function arraysOf(node: BorrowedPlan): ArrayTree | undefined {
    if (Array.isArray(node)) {
      const [a, b] = node.map(arraysOf);
      return a && b && [a, b];
    }
    if (!("value" in node) || !ArrayBuffer.isView(node.value)) return undefined;
    const array = node.value as TypedArray;
    first ??= { bytes: node.bytes, array };
    return array.constructor === first.array.constructor && array.length === first.array.length ? array : undefined;
  }
  const tree = arraysOf(plan);
  if (!tree || !first) return undefined;
  // The total's encoding differs from that of any of the arrays only in the elements.
  const { bytes, array } = first;
  const start = array.byteOffset - bytes.byteOffset;
  const total = new Uint8Array(Buffer.allocUnsafeSlow(bytes.length).buffer);
  total.set(bytes.subarray(0, start));
  total.set(bytes.subarray(start + array.byteLength), start + array.byteLength);
  return combineArrays(operation, tree, decodeValue(total, { share: true }) as TypedArray) ? total : undefined;
}

/** The tree of one superstep over encoded values, which a job's `combine` joins. It consumes the large ones. */
export class Reduction {
  /** The largest subtrees so far, ascending. */
  private readonly subtrees: Subtree<Operand>[] = [];
  private readonly combine: ReturnType<typeof operandCombiner>;
  /** True if `combine` is Lockstep's own, which keeps no operand and returns only plain values. */
  private readonly isOwnCode: boolean;
  private readonly operation: Operation | undefined;

  constructor(
    private readonly exchange: Exchange | undefined,
    private readonly partitions: number,
    combine: Combine,
    private readonly superstep: number,
    private readonly isPlain = false,
  ) {
    this.operation = operationOf(combine);
    this.isOwnCode = isPlain || this.operation !== undefined;
    this.combine = operandCombiner(combine, superstep, this.isOwnCode);
  }

  /** Adds a subtree, and combines it with each sibling that is at hand. Subtrees must come in ascending order. */
  async add(subtree: Subtree<Operand>): Promise<void> {
    let right: Subtree<Operand> = subtree;
    while (this.subtrees.length > 0 && areSiblings(this.subtrees.at(-1)!, right, this.partitions)) {
      const left = this.subtrees.pop()!;
      const value = await this.combine(left.value, right.value);
      right = { first: left.first, count: left.count + right.count, value };
    }
    this.subtrees.push(right);
  }

  /** Removes the subtrees that `add` has made, and returns them encoded, or as what `send` gives for that. */
  takeSubtrees(send = (_first: number, bytes: Encoded): Uint8Array => joinPieces(bytes)): Subtree<Uint8Array>[] {
    return this.subtrees.splice(0).map(({ first, count, value }) => {
      if (value instanceof Uint8Array || !this.isPlain) return { first, count, value: send(first, bytesOf(value)) };
      const bytes = encodeInPlace(value.value, "part");
      const sent = send(first, bytes);
      if (!(bytes instanceof Uint8Array)) discard(value);
      return { first, count, value: sent };
    });
  }

  /** Combines the parts of all threads on the master, pulling the large ones, and returns the encoded total. */
  async total(parts: readonly Subtree<Uint8Array>[]): Promise<Uint8Array> {
    const { exchange, superstep } = this;
    if (parts.every(({ value }) => isInline(value))) return bytesOf(await combineAll<Operand>(parts, this.combine));
    const leaves = parts.map((part) => ({ ...part, value: partOrRef(superstep, part.first, part.value) }));
    return this.evaluate(await planReduction(exchange, superstep, leaves, masterProducer, exchange!.isNear));
  }

  /** Pulls and combines the values of a plan. */
  async evaluate(plan: ReductionPlan): Promise<Uint8Array> {
    const borrowed = this.isOwnCode ? this.borrow(plan) : plan;
    const operandOf = async (node: BorrowedPlan): Promise<Operand> => {
      if (!Array.isArray(node)) return "value" in node ? node : takeBytes(this.exchange, node);
      const [a, b] = await Promise.all([operandOf(node[0]), operandOf(node[1])]);
      return this.combine(a, b);
    };
    return (this.operation && combineAtOnce(this.operation, borrowed)) ?? bytesOf(await operandOf(borrowed));
  }

  /** Evaluates a node that was delegated to this producer, and offers the result. */
  async offer(ref: ValueRef): Promise<void> {
    this.exchange!.offer(ref, await this.evaluate(ref.plan!));
  }

  /** `evaluate` encodes its result, so nothing that is borrowed outlasts it. */
  private borrow(plan: ReductionPlan): BorrowedPlan {
    if (Array.isArray(plan)) return [this.borrow(plan[0]), this.borrow(plan[1])];
    const bytes = plan instanceof Uint8Array ? undefined : this.exchange!.borrow?.(plan);
    return bytes ? { bytes, value: decodeValue(bytes, { share: true }) } : plan;
  }
}

interface Branch {
  readonly plan: ReductionPlan;
  /** Who combines the branch. It is undefined if all of its values are inline, so that anyone can. */
  readonly producer: number | undefined;
}

const isLeaf = (plan: ReductionPlan): boolean => plan instanceof Uint8Array || !(Array.isArray(plan) || plan.plan);

/**
 * Divides the tree among the containers that hold its values, so that `root` pulls one value for each level and not one
 * for each container. A node is combined in the container of `root` if part of it lies there, and otherwise where its
 * first value lies. With `pullsPairs`, a node of just two leaves is combined by whoever needs it: on one machine,
 * pulling both costs less than having them combined, offered and pulled.
 */
export async function planReduction(
  exchange: Exchange | undefined,
  superstep: number,
  leaves: readonly Subtree<InlineOrRef>[],
  root: number,
  pullsPairs = false,
): Promise<ReductionPlan> {
  const areTogether = (a: number | undefined, b: number | undefined): boolean =>
    a !== undefined && b !== undefined && exchange!.containerOf(a) === exchange!.containerOf(b);
  let delegated = 0;
  function planFor(parent: number | undefined, { plan, producer }: Branch): ReductionPlan {
    if (producer === undefined || !Array.isArray(plan) || areTogether(producer, parent)) return plan;
    if (pullsPairs && plan.every(isLeaf)) return plan;
    return { producer, superstep, name: `node ${delegated++}`, plan };
  }
  const branches = leaves.map(({ first, value }) => ({
    first,
    value: { plan: value, producer: value instanceof Uint8Array ? undefined : value.producer },
  }));
  const top = await combineAll<Branch>(branches, (a, b) => {
    const producer = areTogether(b.producer, root) ? b.producer : (a.producer ?? b.producer);
    return { plan: [planFor(producer, a), planFor(producer, b)], producer };
  });
  // Delegating the top node to another container would add a hop and save `root` only one pull.
  return top.plan;
}

/** The references in a plan whose producers must first compute them. */
export function delegatedRefs(plan: ReductionPlan): ValueRef[] {
  if (Array.isArray(plan)) return plan.flatMap(delegatedRefs);
  return plan instanceof Uint8Array || !plan.plan ? [] : [plan, ...delegatedRefs(plan.plan)];
}
