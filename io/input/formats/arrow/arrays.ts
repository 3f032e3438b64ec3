// How Arrow lays a column out in buffers, and which parts of those hold a range of its rows.
import { Type, UnionMode, Version, type DataType, type Field } from "@uwdata/flechette";
import { damagedError, inMemory, partOf, type BodyBuffer } from "./body.js";
import type { BatchHeader } from "./messages.js";

/** A column, or an array that is nested in one. Its numbers count among a header's lengths and regions. */
export interface ArrayLayout {
  readonly type: DataType;
  readonly node: number;
  readonly buffers: readonly number[];
  readonly children: readonly ArrayLayout[];
}

function bufferCountOf(type: DataType, version: number, variadicCounts: number[]): number {
  switch (type.typeId) {
    case Type.Null:
    case Type.RunEndEncoded:
      return 0;
    case Type.Struct:
    case Type.FixedSizeList:
      return 1;
    case Type.Utf8:
    case Type.LargeUtf8:
    case Type.Binary:
    case Type.LargeBinary:
    case Type.ListView:
    case Type.LargeListView:
      return 3;
    case Type.Utf8View:
    case Type.BinaryView:
      return 2 + variadicCounts.shift()!;
    case Type.Union:
      return Number(version < Version.V5) + (type.mode === UnionMode.Sparse ? 1 : 2);
    default:
      return 2;
  }
}

/** The layout of each column in a record batch. */
export function layoutsOf(fields: readonly Field[], header: BatchHeader): ArrayLayout[] {
  const variadicCounts = [...header.variadicCounts];
  let nodes = 0;
  let buffers = 0;
  function layoutOf({ type }: Field): ArrayLayout {
    const node = nodes++;
    const length = bufferCountOf(type, header.version, variadicCounts);
    if (!(nodes <= header.lengths.length && buffers + length <= header.regions.length)) throw damagedError();
    const own = Array.from({ length }, () => buffers++);
    return { type, node, buffers: own, children: "children" in type ? type.children.map(layoutOf) : [] };
  }
  const layouts = fields.map(layoutOf);
  if (layouts.some(({ node }) => header.lengths[node] !== header.rows)) throw damagedError();
  return layouts;
}

/** An array and all that are nested in it. */
export const arraysIn = (array: ArrayLayout): ArrayLayout[] => [array, ...array.children.flatMap(arraysIn)];

const uncuttableTypes: readonly number[] = [Type.Union, Type.RunEndEncoded, Type.ListView, Type.LargeListView];

export const canCut = ({ type }: ArrayLayout): boolean => !uncuttableTypes.includes(type.typeId);

/** Some rows of some columns. An array or a buffer that it lacks is empty. */
export interface Selection {
  /** By node. */
  readonly lengths: Map<number, number>;
  /** By the number of the buffer. */
  readonly parts: Map<number, BodyBuffer>;
  /** True if its parts hold mostly the text of other rows, as after views have been sorted. */
  isScattered: boolean;
}

/** A bitmap can be cut only between bytes. */
export const rowsPerByte = 8;
const viewBytes = 16;
/** A view holds a value of up to this many bytes itself. */
const maxInlineBytes = 12;
/** So many bytes may lie between the values of views without counting as scattered. */
const toleratedGapBytes = 2 ** 20;

function valueBytesOf(type: DataType): number {
  if (type.typeId === Type.Dictionary) return valueBytesOf(type.indices);
  if (type.typeId === Type.FixedSizeBinary) return type.stride;
  // By unit: months; days and milliseconds; months, days and nanoseconds.
  if (type.typeId === Type.Interval) return 4 << type.unit;
  if ("bitWidth" in type) return type.bitWidth / 8;
  if ("values" in type) return type.values.BYTES_PER_ELEMENT;
  throw new Error("a column has an unknown type");
}

async function bytesOf(buffer: BodyBuffer): Promise<Uint8Array<ArrayBuffer>> {
  const bytes = new Uint8Array(buffer.length);
  await buffer.read(bytes, 0);
  return bytes;
}

/** Adds an array's items from `first`, a multiple of `rowsPerByte`, up to `end` to a selection. */
export async function select(
  array: ArrayLayout,
  first: number,
  end: number,
  buffers: ReadonlyMap<number, BodyBuffer>,
  selection: Selection,
): Promise<void> {
  const { type, node, children } = array;
  const bufferAt = (at: number): BodyBuffer => buffers.get(array.buffers[at]!)!;
  const put = (at: number, part: BodyBuffer): void => void selection.parts.set(array.buffers[at]!, part);
  const keep = (at: number, start: number, stop: number): void => put(at, partOf(bufferAt(at), start, stop));
  const keepBits = (at: number): void => keep(at, first / rowsPerByte, Math.ceil(end / rowsPerByte));

  /** Returns the range that the items cover, from a multiple of `step` on, and makes their offsets count from there. */
  async function keepOffsets(width: number, step: number): Promise<[number, number]> {
    const bytes = await bytesOf(partOf(bufferAt(1), first * width, (end + 1) * width));
    const offsets = width === 4 ? new Int32Array(bytes.buffer) : new BigInt64Array(bytes.buffer);
    const start = step * Math.floor(Number(offsets[0]) / step);
    const stop = Number(offsets.at(-1));
    if (!(start >= 0 && start <= stop)) throw damagedError();
    if (offsets instanceof Int32Array) for (let at = 0; at < offsets.length; at++) offsets[at]! -= start;
    else for (let at = 0, base = BigInt(start); at < offsets.length; at++) offsets[at]! -= base;
    put(1, inMemory(bytes));
    return [start, stop];
  }

  /** A view of a long value is four words: its length, its first bytes, its buffer of data and its offset there. */
  async function keepViews(): Promise<void> {
    const bytes = await bytesOf(partOf(bufferAt(1), first * viewBytes, end * viewBytes));
    const words = new Int32Array(bytes.buffer);
    const spans = array.buffers.slice(2).map(() => ({ start: Infinity, stop: 0 }));
    const spanAt = (at: number): (typeof spans)[number] | undefined =>
      words[at]! > maxInlineBytes ? spans[words[at + 2]!] : undefined;
    let usedBytes = 0;
    for (let at = 0; at < words.length; at += 4) {
      const span = spanAt(at);
      if (span === undefined) continue;
      span.start = Math.min(span.start, words[at + 3]!);
      span.stop = Math.max(span.stop, words[at + 3]! + words[at]!);
      usedBytes += words[at]!;
    }
    for (let at = 0; at < words.length; at += 4) words[at + 3]! -= spanAt(at)?.start ?? 0;
    put(1, inMemory(bytes));
    let keptBytes = 0;
    for (const [data, { start, stop }] of spans.entries()) {
      if (start > stop) continue;
      keep(2 + data, start, stop);
      keptBytes += stop - start;
    }
    selection.isScattered ||= keptBytes > 2 * usedBytes + toleratedGapBytes;
  }

  selection.lengths.set(node, end - first);
  if (type.typeId === Type.Null || end === first) return;
  // An array without nulls may leave out its bitmap of validity.
  if (bufferAt(0).length > 0) keepBits(0);
  switch (type.typeId) {
    case Type.Bool:
      return keepBits(1);
    case Type.Utf8:
    case Type.LargeUtf8:
    case Type.Binary:
    case Type.LargeBinary:
      return keep(2, ...(await keepOffsets(type.offsets.BYTES_PER_ELEMENT, 1)));
    case Type.Utf8View:
    case Type.BinaryView:
      return keepViews();
    case Type.List:
    case Type.LargeList:
    case Type.Map: {
      const [start, stop] = await keepOffsets(type.offsets.BYTES_PER_ELEMENT, rowsPerByte);
      return select(children[0]!, start, stop, buffers, selection);
    }
    case Type.FixedSizeList:
      return select(children[0]!, first * type.stride, end * type.stride, buffers, selection);
    case Type.Struct:
      for (const child of children) await select(child, first, end, buffers, selection);
      return;
    default:
      return keep(1, first * valueBytesOf(type), end * valueBytesOf(type));
  }
}
