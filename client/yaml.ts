// Reads YAML into a tree in which every value knows its line, in time and memory that the limits bound, and takes typed
// values from that tree.
import {
  Composer,
  isAlias,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  type Alias,
  type CST,
  type ParsedNode,
} from "yaml";
import { LockstepError, type ErrorCode } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { formatSize, parseDuration, parseSize } from "../base/quantities.js";
import { quote } from "../base/wording.js";

/** A scalar stays as it was written, so that `1.10`, `007` and `no` reach a command unchanged. */
type Tree = { readonly line: number } & (
  | { readonly kind: "text"; readonly text: string; readonly isNull: boolean }
  | { readonly kind: "list"; readonly items: readonly Tree[] }
  | { readonly kind: "map"; readonly entries: ReadonlyMap<string, Entry> }
);

interface Entry {
  readonly keyLine: number;
  readonly value: Tree;
}

/** An error at a line of a YAML file. The caller adds the file's name with `inFile`. */
export class YamlError extends LockstepError {
  constructor(
    readonly line: number,
    message: string,
    code: ErrorCode = "invalid",
  ) {
    super(code, message);
  }

  inFile(path: string): LockstepError {
    return new LockstepError(this.code, `${path} line ${this.line}: ${this.message}`);
  }
}

/** A long text counts as several values, so that its aliases cannot multiply the work on it. */
const charactersPerNode = 64;

function decode(bytes: Uint8Array): string {
  // YAML is Unicode, and Windows tools save it as UTF-16 with a byte order mark.
  const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0] ?? 0] ?? "utf-8";
  const lines = new TextDecoder(encoding).decode(bytes).split(/\r\n?|\n/);
  const damaged = lines.findIndex((line) => /\uFFFD|[^\P{Cc}\t]/u.test(line));
  if (damaged >= 0) throw new YamlError(damaged + 1, "This line has bytes that are not text. Save the file as UTF-8.");
  return lines.join("\n");
}

/** The depth is checked as the text is read, since all later stages recurse. */
function* tokensOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    if (parser.stack.length <= limits.jobFileDepth + 2) continue;
    const { line } = lines.linePos(parser.offset);
    throw new YamlError(line, `The file may nest at most ${limits.jobFileDepth} levels deep.`, "too-large");
  }
  yield* parser.end();
}

function rootOf(text: string, lines: LineCounter): ParsedNode | null {
  // The library's own search for repeated keys takes quadratic time.
  const composer = new Composer({ schema: "failsafe", uniqueKeys: false, merge: false, resolveKnownTags: false });
  let root: ParsedNode | null = null;
  for (const { contents, errors, warnings } of composer.compose(tokensOf(text, lines), true, text.length)) {
    const [problem] = [...errors, ...warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
    if (problem) {
      const why = problem.message.slice(0, 200).replace(/\.$/, "");
      throw new YamlError(lines.linePos(problem.pos[0]).line, `This is not valid YAML. ${why}.`);
    }
    if (!contents || (isScalar(contents) && contents.source === "")) continue;
    if (root) throw new YamlError(lines.linePos(contents.range[0]).line, "The file must hold one YAML document.");
    root = contents;
  }
  return root;
}

/** `<<: *defaults` adds the entries that a map does not have itself. */
function merge(entries: Map<string, Entry>): Map<string, Entry> {
  const merged = entries.get("<<")?.value;
  if (!merged) return entries;
  entries.delete("<<");
  for (const source of merged.kind === "list" ? merged.items : [merged]) {
    if (source.kind !== "map") throw new YamlError(source.line, "<< takes a map, or a list of maps.");
    for (const [key, entry] of source.entries) if (!entries.has(key)) entries.set(key, entry);
  }
  return entries;
}

function toTree(root: ParsedNode | null, lines: LineCounter): Tree {
  /** An alias shares its anchor's tree, but counts as a copy. */
  const anchors = new Map<string, { tree: Tree; nodes: number }>();
  let nodes = 0;

  function count(more: number, line: number): void {
    nodes += more;
    if (nodes <= limits.jobFileNodes) return;
    const limit = `${limits.jobFileNodes} keys and values`;
    throw new YamlError(line, `The file may have at most ${limit}, with its aliases written out.`, "too-large");
  }

  function read(node: ParsedNode | null, parentLine: number): Tree {
    if (!node) return { kind: "text", text: "", isNull: true, line: parentLine };
    const { line } = lines.linePos(node.range[0]);
    if (isAlias(node)) {
      const anchor = anchors.get(node.source);
      if (!anchor)
        throw new YamlError(
          line,
          `${quote(`*${node.source}`)} names no anchor above it. Put it in quotes if it is text.`,
        );
      count(anchor.nodes, line);
      return anchor.tree;
    }
    const before = nodes;
    count(isScalar(node) ? Math.ceil((node.source.length + 1) / charactersPerNode) : 1, line);
    const tree = build(node, line);
    if (node.anchor) anchors.set(node.anchor, { tree, nodes: nodes - before });
    return tree;
  }

  function build(node: Exclude<ParsedNode, Alias>, line: number): Tree {
    if (isScalar(node)) {
      const text = node.source;
      return { kind: "text", text, isNull: node.type === "PLAIN" && /^(|~|null|Null|NULL)$/.test(text), line };
    }
    if (isSeq(node)) return { kind: "list", items: node.items.map((item) => read(item, line)), line };
    const entries = new Map<string, Entry>();
    for (const pair of node.items) {
      const key = read(pair.key, line);
      if (key.kind !== "text") throw new YamlError(key.line, "A key must be plain text.");
      if (entries.has(key.text)) throw new YamlError(key.line, `The key ${quote(key.text)} is given twice.`);
      entries.set(key.text, { keyLine: key.line, value: read(pair.value, key.line) });
    }
    return { kind: "map", entries: merge(entries), line };
  }

  return read(root, 1);
}

/** Throws nothing but a `YamlError`. */
export function readYaml(bytes: Uint8Array): Tree {
  if (bytes.length > limits.jobFileBytes)
    throw new YamlError(1, `The file may be at most ${formatSize(limits.jobFileBytes)}.`, "too-large");
  const lines = new LineCounter();
  return toTree(rootOf(decode(bytes), lines), lines);
}

/** Takes a typed value from a tree. It is given the key, to name it in an error. */
export type Reader<Value> = (tree: Tree, key: string) => Value;

export interface Located<Value> {
  readonly value: Value;
  readonly line: number;
}

export const isAbsent = (tree: Tree): boolean => tree.kind === "text" && tree.isNull;

export function mismatch(tree: Tree, key: string, expected: string): YamlError {
  const found = tree.kind !== "text" ? `a ${tree.kind}` : tree.text === "" ? "empty" : quote(tree.text);
  return new YamlError(tree.line, `${key} must be ${expected}, and is ${found}.`);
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

type Fields<Readers> = {
  readonly [Key in keyof Readers]?: Readers[Key] extends Reader<infer Value> ? Located<Value> : never;
};

/**
 * A map with known keys. One that is left empty counts as absent if `takesEmpty`, and those that begin with `x-` only hold
 * anchors.
 */
export function fields<Readers extends Record<string, Reader<unknown>>>(
  readers: Readers,
  { takesEmpty = true } = {},
): Reader<Fields<Readers>> {
  const known = Object.keys(readers).join(", ");
  return (tree, owner) => {
    const found: Record<string, Located<unknown>> = {};
    for (const [key, { keyLine, value }] of entriesOf(tree, owner, `a map with the keys ${known}`)) {
      if (key.startsWith("x-")) continue;
      if (!Object.hasOwn(readers, key)) throw new YamlError(keyLine, `${quote(key)} is not one of the keys ${known}.`);
      if (!takesEmpty || !isAbsent(value)) found[key] = { value: readers[key]!(value, key), line: value.line };
    }
    return found as Fields<Readers>;
  };
}

export function required<Value>(field: Located<Value> | undefined, line: number, message: string): Located<Value> {
  if (!field) throw new YamlError(line, message);
  return field;
}
