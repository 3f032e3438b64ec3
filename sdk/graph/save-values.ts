import type { IdList } from "../input/partition.js";
import { recordsFile } from "../output/names.js";
import type { GraphPeer } from "./graph.js";
import { idCount } from "./ids.js";

const TAB = 0x09;
const LF = 0x0a;

/** Saves a line of `id<TAB>value` for each of this rank's vertices. A rank without any saves no file. */
export function saveValues(peer: GraphPeer, ids: IdList, textOf: (vertex: number) => string): void {
  const { bytes, offsets } = ids;
  let out = Buffer.allocUnsafe(bytes.length + 24 * idCount(ids));
  let used = 0;
  for (let vertex = 0; vertex < idCount(ids); vertex++) {
    const text = textOf(vertex);
    const most = used + offsets[vertex + 1]! - offsets[vertex]! + 3 * text.length + 2;
    if (most > out.length) out = Buffer.concat([out], Math.ceil(1.5 * most));
    for (let at = offsets[vertex]!; at < offsets[vertex + 1]!; at++) out[used++] = bytes[at]!;
    out[used++] = TAB;
    used += out.write(text, used);
    out[used++] = LF;
  }
  if (used > 0) peer.save(recordsFile(peer.rank, "csv").replace(/csv$/, "tsv"), out.subarray(0, used));
}
