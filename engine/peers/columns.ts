// Columns: typed arrays that are divided among ranks, and travel without a message for each pair of ranks. A sender cuts
// a column only where the receivers' thread changes, and each thread sorts the runs that reach it by their receivers.
import { discard, ownsBuffer } from "../values/buffers.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import type { Blocks } from "./blocks.js";

export type Numbers = Uint8Array | Uint32Array | Float64Array;

/** Divides a list among some ranks, which ascend. The items from `starts[i]` up to `starts[i + 1]` are for `ranks[i]`. */
export interface Runs {
  readonly ranks: Uint32Array;
  readonly starts: Uint32Array;
}

/** Its ranks are the receivers before it is sent, and the senders after. */
export interface Column<Values extends Numbers = Numbers> extends Runs {
  readonly values: Values;
}

/** Some neighbouring runs of one sender's column, which is given by its index. `values` begins at `starts[0]`. */
type Piece = [column: number, ranks: Uint32Array, starts: Uint32Array, values: Numbers];

/** A piece ends with the run that brings it to this size, so that its memory can be freed before that of later ones. */
const fullPieceBytes = 2 ** 19;

/** Encodes a column in pieces, and passes each to `send` with the first rank of the block that it is for. */
export function cutColumn(
  index: number,
  { ranks, starts, values }: Column,
  blocks: Blocks,
  send: (to: number, piece: Uint8Array) => void,
): void {
  for (let first = 0, end = 0; first < ranks.length; first = end) {
    const to = blocks.firstOf(ranks[first]!);
    const full = starts[first]! + fullPieceBytes / values.BYTES_PER_ELEMENT;
    while (end < ranks.length && starts[end]! < full && blocks.firstOf(ranks[end]!) === to) end++;
    const own = values.subarray(starts[first], starts[end]);
    const piece: Piece = [index, ranks.subarray(first, end), starts.subarray(first, end + 1), own];
    send(to, encodeValue(piece, "column"));
  }
}

interface ArrivedPiece extends Column {
  readonly from: number;
  /** Its memory, unless it shares that with others. */
  readonly ownBytes: Uint8Array | undefined;
}

/** Below this length, a loop copies a run sooner than a view of it can be made. */
const shortRun = 48;

/** All of one column that has reached a thread. */
class ArrivedColumn {
  /** The runs for rank `r` are listed from `offsets[r]` up to `offsets[r + 1]`, by their piece and their place in it. */
  private readonly offsets: Uint32Array;
  private readonly pieceOf: Uint32Array;
  private readonly runOf: Uint32Array;

  constructor(
    private readonly pieces: ArrivedPiece[],
    private readonly kind: new (length: number) => Numbers,
    size: number,
  ) {
    pieces.sort((a, b) => a.from - b.from);
    const offsets = new Uint32Array(size + 1);
    for (const { ranks } of pieces) for (let run = 0; run < ranks.length; run++) offsets[ranks[run]! + 1]!++;
    for (let rank = 0; rank < size; rank++) offsets[rank + 1]! += offsets[rank]!;
    this.offsets = offsets;
    this.pieceOf = new Uint32Array(offsets[size]!);
    this.runOf = new Uint32Array(offsets[size]!);
    const next = offsets.slice();
    pieces.forEach(({ ranks }, piece) => {
      for (let run = 0; run < ranks.length; run++) {
        const at = next[ranks[run]!]!++;
        this.pieceOf[at] = piece;
        this.runOf[at] = run;
      }
    });
  }

  /** Ranks must take theirs in ascending order, since a piece is freed once its last run is taken. */
  take(rank: number): Column {
    const { pieces, pieceOf, runOf } = this;
    const first = this.offsets[rank]!;
    const ranks = new Uint32Array(this.offsets[rank + 1]! - first);
    const starts = new Uint32Array(ranks.length + 1);
    for (let at = 0; at < ranks.length; at++) {
      const piece = pieces[pieceOf[first + at]!]!;
      const run = runOf[first + at]!;
      ranks[at] = piece.from;
      starts[at + 1] = starts[at]! + piece.starts[run + 1]! - piece.starts[run]!;
    }
    const values = new this.kind(starts[ranks.length]!);
    for (let at = 0; at < ranks.length; at++) {
      const piece = pieces[pieceOf[first + at]!]!;
      const run = runOf[first + at]!;
      const from = piece.starts[run]! - piece.starts[0]!;
      const to = starts[at]!;
      const length = starts[at + 1]! - to;
      if (length >= shortRun) values.set(piece.values.subarray(from, from + length), to);
      else for (let item = 0; item < length; item++) values[to + item] = piece.values[from + item]!;
      if (piece.ownBytes && run === piece.ranks.length - 1) discard(piece.ownBytes);
    }
    return { ranks, starts, values };
  }
}

/** The names of the columns of one superstep, in the order of their indices, each with its class of typed array. */
export type ColumnKinds = readonly (readonly [name: string, kind: new (length: number) => Numbers])[];

/** Decodes the pieces that have reached a thread. The result gives each of its ranks' columns, in ascending order. */
export function joinColumns(
  encoded: readonly { from: number; bytes: Uint8Array }[],
  kinds: ColumnKinds,
  size: number,
): (rank: number) => Record<string, Column> {
  const pieces = kinds.map((): ArrivedPiece[] => []);
  for (const { from, bytes } of encoded) {
    const [column, ranks, starts, values] = decodeValue(bytes, { share: true }) as Piece;
    pieces[column]!.push({ from, ranks, starts, values, ownBytes: ownsBuffer(bytes) ? bytes : undefined });
  }
  const columns = kinds.map(([name, kind], index) => ({ name, all: new ArrivedColumn(pieces[index]!, kind, size) }));
  return (rank) => Object.fromEntries(columns.map(({ name, all }) => [name, all.take(rank)]));
}
