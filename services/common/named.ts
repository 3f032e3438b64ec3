import type { NamedNumber, NamedText } from "../../proto/generated/index.js";

/** The protos keep maps as lists of named values. */
export const toNamed = <Value>(entries: Iterable<[string, Value]>): { name: string; value: Value }[] =>
  Array.from(entries, ([name, value]) => ({ name, value }));

export const entriesOf = <Entry extends NamedText | NamedNumber>(list: readonly Entry[]): [string, Entry["value"]][] =>
  list.map(({ name, value }) => [name, value]);
