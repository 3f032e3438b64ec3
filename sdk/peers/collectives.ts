import { inspect } from "node:util";
import { combineAll } from "../engine/combine-tree.js";
import type { Combine } from "../engine/reduction.js";
import { LockstepError } from "../errors.js";
import { limits } from "../limits.js";
import { ranges } from "../ranges.js";
import { encodeValue } from "../values/encode.js";
import { Outbox } from "./outbox.js";
import type { Group, Message } from "./peer.js";
import type { Request } from "./requests.js";

/** The ranks that a collective runs over, in the order of its lists. */
export interface Members {
  readonly ranks: readonly number[];
  /** Undefined for anything that is not one of `ranks`. */
  readonly positionOf: (rank: number) => number | undefined;
  /** Follows a call's name in messages. Empty for the whole job. */
  readonly suffix: string;
}

/** The rank that calls a collective. */
export interface Caller {
  readonly rank: number;
  /** Ends the superstep, and resolves to the request's result. */
  readonly submit: <Result>(request: Request) => Promise<Result>;
  /** A `combine` whose errors are placed. */
  readonly placed: (combine: Combine) => Combine;
}

export type Collectives = Omit<Group, "name" | "ranks" | "isMember">;

export const ranksNamed = (ranks: readonly number[]): string =>
  `${ranks.length === 1 ? "rank" : "ranks"} ${ranges(ranks)}`;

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
    if (all.positionOf(rank) === undefined) refuse(`lists ${inspect(rank)}, but the job has ${ranksNamed(all.ranks)}`);
    if (positions.has(rank)) refuse(`lists rank ${rank} twice`);
    positions.set(rank, positions.size);
  }
  return { ranks, positionOf: (rank) => positions.get(rank), suffix: ` in group "${name}" (${ranksNamed(ranks)})` };
}

/** The eight collectives, each as a request of one of three kinds. */
export function collectives({ rank, submit, placed }: Caller, { ranks, positionOf, suffix }: Members): Collectives {
  const position = positionOf(rank);
  const isMember = position !== undefined;

  function refuse(name: string, why: string): never {
    throw new LockstepError("invalid", `Rank ${rank} called ${name}${suffix} ${why}.`);
  }

  function describe(name: string, ...root: [number] | []): { rank: number; description: string } {
    if (root.length === 1 && positionOf(root[0]) === undefined) {
      refuse(name, `with root ${inspect(root[0])}, which is not among ${ranksNamed(ranks)}`);
    }
    return { rank, description: `called ${name}(${root.length === 1 ? `root ${root[0]}` : ""})${suffix}` };
  }

  function oneForEach(name: string, values: readonly unknown[] | undefined, isSender: boolean): Outbox {
    const outbox = new Outbox();
    if (!isSender) return outbox;
    if (!Array.isArray(values) || values.length !== ranks.length) {
      const given = Array.isArray(values) ? `an array of ${values.length}` : "no array";
      refuse(name, `with ${given}. It needs an array of ${ranks.length}: one value for each rank`);
    }
    ranks.forEach((to, index) => outbox.add(to, encodeValue(values[index], `values[${index}]`)));
    return outbox;
  }

  function checked(name: string, combine: unknown): Combine {
    return typeof combine === "function" ? placed(combine as Combine) : refuse(name, "without a function to combine");
  }

  function inOrder(inbox: Message[]): unknown[] {
    return inbox.sort((a, b) => positionOf(a.from)! - positionOf(b.from)!).map(({ value }) => value);
  }

  function reduction<Result>(name: string, root: [number] | [], value: unknown, combine: unknown): Promise<Result> {
    return submit({
      kind: "reduce",
      ...describe(name, ...root),
      size: ranks.length,
      root: root[0] ?? ranks[0]!,
      isForAll: root.length === 0,
      share: isMember ? { position, combine: checked(name, combine), bytes: encodeValue(value, "value") } : undefined,
    });
  }

  return {
    broadcast: (root, value) =>
      submit({
        kind: "spread",
        ...describe("broadcast", root),
        bytes: rank === root ? encodeValue(value, "value") : undefined,
        finish: isMember ? onlyValue : undefined,
      }),
    allGather: (value) =>
      submit({
        kind: "spread",
        ...describe("allGather"),
        bytes: isMember ? encodeValue(value, "value") : undefined,
        finish: isMember ? inOrder : undefined,
      }),
    scatter: (root, values) =>
      submit({
        kind: "mail",
        ...describe("scatter", root),
        outbox: oneForEach("scatter", values, rank === root),
        finish: onlyValue,
      }),
    gather(root, value) {
      const described = describe("gather", root);
      const outbox = new Outbox();
      if (isMember) outbox.add(root, encodeValue(value, "value"));
      return submit({ kind: "mail", ...described, outbox, finish: rank === root ? inOrder : onlyValue });
    },
    allToAll: (values) =>
      submit({
        kind: "mail",
        ...describe("allToAll"),
        outbox: oneForEach("allToAll", values, isMember),
        finish: isMember ? inOrder : onlyValue,
      }),
    reduceScatter(values, combine) {
      const join = isMember ? checked("reduceScatter", combine) : undefined;
      const leavesOf = (inbox: Message[]): { first: number; count: number; value: unknown }[] =>
        inOrder(inbox).map((value, first) => ({ first, count: 1, value }));
      return submit({
        kind: "mail",
        ...describe("reduceScatter"),
        outbox: oneForEach("reduceScatter", values, isMember),
        finish: (inbox) => join && combineAll(leavesOf(inbox), ranks.length, join),
      });
    },
    reduce: (root, value, combine) => reduction("reduce", [root], value, combine),
    allReduce: (value, combine) => reduction("allReduce", [], value, combine),
  };
}

/** Undefined for a rank that was sent nothing. */
const onlyValue = (inbox: Message[]): unknown => inbox[0]?.value;
