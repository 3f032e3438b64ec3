// Takes typed values from a YAML tree. Each reader is given the key, to name it in a mistake.
import { parseDuration, parseSize } from "../quantities.js";
import { quoted } from "./check.js";
import { Mistake, type Entry, type Tree } from "./yaml-tree.js";

export type Reader<Value> = (tree: Tree, key: string) => Value;

export interface Located<Value> {
  readonly value: Value;
  readonly line: number;
}

export const isAbsent = (tree: Tree): boolean => tree.kind === "text" && tree.isNull;

export function mismatch(tree: Tree, key: string, expected: string): Mistake {
  const found = tree.kind !== "text" ? `a ${tree.kind}` : tree.text === "" ? "empty" : quoted(tree.text);
  return new Mistake(tree.line, `${key} must be ${expected}, and is ${found}.`);
}

const scalar =
  <Value>(expected: string, parse: (text: string) => Value | undefined): Reader<Value> =>
  (tree, key) => {
    const value = tree.kind === "text" ? parse(tree.text) : undefined;
    if (value === undefined) throw mismatch(tree, key, expected);
    return value;
  };

export const text = scalar('text (in quotes, if it has ": ", brackets or braces)', (given) => given);

export const size = scalar("a size such as 512Mi or 2Gi", parseSize);

export const duration = (minMs: number): Reader<number> =>
  scalar(`a time${minMs > 0 ? " above 0" : ""} with its unit, such as 30s, 10m or 1h30m`, (given) => {
    const ms = parseDuration(given) ?? NaN;
    return ms >= minMs && Number.isSafeInteger(ms) ? ms : undefined;
  });

export const integer = (min: number, max: number): Reader<number> =>
  scalar(`a whole number from ${min} to ${max}`, (given) =>
    /^[+-]?\d+$/.test(given.trim()) && Number(given) >= min && Number(given) <= max ? Number(given) : undefined,
  );

export const boolean = scalar("true or false", (given) =>
  /^(true|false)$/i.test(given) ? given.toLowerCase() === "true" : undefined,
);

export const listOf =
  <Item>(item: Reader<Item>, expected: string): Reader<Located<Item>[]> =>
  (tree, key) => {
    if (tree.kind !== "list") throw mismatch(tree, key, expected);
    return tree.items.map((each) => ({ value: item(each, `Each entry of ${key}`), line: each.line }));
  };

export function entriesOf(tree: Tree, key: string, expected: string): ReadonlyMap<string, Entry> {
  if (tree.kind !== "map") throw mismatch(tree, key, expected);
  return tree.entries;
}

export type Fields<Readers> = {
  readonly [Key in keyof Readers]?: Readers[Key] extends Reader<infer Value> ? Located<Value> : never;
};

/** A map with known keys. One that is left empty counts as absent, and those that begin with `x-` only hold anchors. */
export function fields<Readers extends Record<string, Reader<unknown>>>(readers: Readers): Reader<Fields<Readers>> {
  const known = Object.keys(readers).join(", ");
  return (tree, owner) => {
    const found: Record<string, Located<unknown>> = {};
    for (const [key, { keyLine, value }] of entriesOf(tree, owner, `a map with the keys ${known}`)) {
      if (key.startsWith("x-")) continue;
      if (!Object.hasOwn(readers, key)) throw new Mistake(keyLine, `${quoted(key)} is not one of the keys ${known}.`);
      if (!isAbsent(value)) found[key] = { value: readers[key]!(value, key), line: value.line };
    }
    return found as Fields<Readers>;
  };
}

export function required<Value>(field: Located<Value> | undefined, line: number, message: string): Located<Value> {
  if (!field) throw new Mistake(line, message);
  return field;
}
