// The collective operations of a peers job, over all ranks or over a group. Each checks its arguments and becomes a
// send, a multicast or a reduce request.
import { inspect } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { formatRanges } from "../../base/wording.js";
import { combineAll, type Combine } from "../runtime/combine-tree.js";
import { encodeValue } from "../values/encode.js";
import type { Group, Message } from "./definition.js";
import { MessageBuffer } from "./message-buffer.js";
import type { Finish, Request } from "./transfers.js";

/** The ranks that a collective runs over, in the order of its lists. */
export interface Members {
  readonly ranks: readonly number[];
  /** The index of a rank in `ranks`, or undefined if it is not among them. */
  readonly positionOf: (rank: number) => number | undefined;
  /** Names the group after a call's name in messages. It is empty for the whole job. */
  readonly suffix: string;
}

/** The rank that calls a collective. */
export interface Caller {
  readonly rank: number;
  /** Ends the superstep, and resolves to the request's result. */
  readonly submit: <Result>(request: Request) => Promise<Result>;
  /** Wraps a `combine` so that its errors name the current superstep. */
  readonly wrap: (combine: Combine) => Combine;
}

/** The root that a job gave, which is not yet checked, or nothing for a collective that has none. */
type Root = [number] | [];

type Collectives = Omit<Group, "name" | "ranks" | "isMember">;

export const describeRanks = (ranks: readonly number[]): string =>
  `${ranks.length === 1 ? "rank" : "ranks"} ${formatRanges(ranks)}`;

export function everyRank(size: number): Members {
  const ranks = Array.from({ length: size }, (_, rank) => rank);
  return { ranks, positionOf: (rank) => (ranks[rank] === rank ? rank : undefined), suffix: "" };
}

export function subgroup(all: Members, name: string, given: readonly number[]): Members {
  const refuse = (why: string): never => {
    throw new LockstepError("invalid", `peer.group(${inspect(name)}) ${why}.`);
  };
  if (typeof name !== "string" || name === "" || name.length > limits.nameLength) {
    refuse(`needs a name of 1 to ${limits.nameLength} characters`);
  }
  const ranks = Object.freeze(Array.isArray(given) ? Array.from<number>(given) : []);
  if (ranks.length === 0) refuse("needs an array of at least one rank");
  const positions = new Map<number, number>();
  for (const rank of ranks) {
    if (all.positionOf(rank) === undefined)
      refuse(`lists ${inspect(rank)}, but the job has ${describeRanks(all.ranks)}`);
    if (positions.has(rank)) refuse(`lists rank ${rank} twice`);
    positions.set(rank, positions.size);
  }
  return { ranks, positionOf: (rank) => positions.get(rank), suffix: ` in group "${name}" (${describeRanks(ranks)})` };
}

/** Returns the eight collectives, as `caller` calls them over `members`. */
export function collectives({ rank, submit, wrap }: Caller, { ranks, positionOf, suffix }: Members): Collectives {
  const position = positionOf(rank);
  const isMember = position !== undefined;

  function refuse(name: string, why: string): never {
    throw new LockstepError("invalid", `Rank ${rank} called ${name}${suffix} ${why}.`);
  }

  function describe(name: string, root: Root): { rank: number; description: string } {
    if (root.length === 1 && positionOf(root[0]) === undefined) {
      refuse(name, `with root ${inspect(root[0])}, which is not among ${describeRanks(ranks)}`);
    }
    return { rank, description: `called ${name}(${root.length === 1 ? `root ${root[0]}` : ""})${suffix}` };
  }

  function checked(name: string, combine: unknown): Combine {
    return typeof combine === "function" ? (combine as Combine) : refuse(name, "without a function to combine");
  }

  function inOrder(inbox: Message[]): unknown[] {
    return inbox.sort((a, b) => positionOf(a.from)! - positionOf(b.from)!).map(({ value }) => value);
  }

  const isSender = (root: Root): boolean => (root.length === 1 ? rank === root[0] : isMember);

  /** Sends one value to all members, from the root or else from each member. */
  function multicast<Result>(name: string, root: Root, value: unknown, finish: Finish): Promise<Result> {
    const described = describe(name, root);
    const bytes = isSender(root) ? encodeValue(value, "value") : undefined;
    return submit({ kind: "multicast", ...described, bytes, finish: isMember ? finish : undefined });
  }

  /** Sends each member its own value, from the root or else from each member. */
  function sendEach<Result>(name: string, root: Root, values: unknown, finish: Finish): Promise<Result> {
    const described = describe(name, root);
    const outbox = new MessageBuffer();
    if (isSender(root)) {
      if (!Array.isArray(values) || values.length !== ranks.length) {
        const given = Array.isArray(values) ? `an array of ${values.length}` : "no array";
        refuse(name, `with ${given}. It needs an array of ${ranks.length}: one value for each rank`);
      }
      ranks.forEach((to, index) => outbox.add(to, encodeValue(values[index], `values[${index}]`)));
    }
    return submit({ kind: "send", ...described, outbox, finish: isMember ? finish : onlyValue });
  }

  function reduction<Result>(name: string, root: Root, value: unknown, combine: unknown): Promise<Result> {
    return submit({
      kind: "reduce",
      ...describe(name, root),
      size: ranks.length,
      root: root[0] ?? ranks[0]!,
      isForAll: root.length === 0,
      operand: isMember ? { position, combine: checked(name, combine), bytes: encodeValue(value, "value") } : undefined,
    });
  }

  return {
    broadcast: (root, value) => multicast("broadcast", [root], value, onlyValue),
    allGather: (value) => multicast("allGather", [], value, inOrder),
    scatter: (root, values) => sendEach("scatter", [root], values, onlyValue),
    allToAll: (values) => sendEach("allToAll", [], values, inOrder),
    gather(root, value) {
      const described = describe("gather", [root]);
      const outbox = new MessageBuffer();
      if (isMember) outbox.add(root, encodeValue(value, "value"));
      return submit({ kind: "send", ...described, outbox, finish: rank === root ? inOrder : onlyValue });
    },
    reduceScatter(values, combine) {
      const join = isMember ? wrap(checked("reduceScatter", combine)) : undefined;
      return sendEach("reduceScatter", [], values, (inbox) => {
        const leaves = inOrder(inbox).map((value, first) => ({ first, value }));
        return combineAll(leaves, join!);
      });
    },
    reduce: (root, value, combine) => reduction("reduce", [root], value, combine),
    allReduce: (value, combine) => reduction("allReduce", [], value, combine),
  };
}

/** The value of the one message, or undefined for a rank that was sent nothing. */
const onlyValue = (inbox: Message[]): unknown => inbox[0]?.value;
