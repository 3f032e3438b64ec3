// Turns the R-MAT graphs that the other systems read into edge lists.
import { createReadStream, createWriteStream, existsSync, renameSync } from "node:fs";
import { pipeline } from "node:stream/promises";

async function* linesOf(chunks) {
  let rest = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes = Buffer.concat([rest, chunk]);
    let text = "";
    let at = 0;
    for (; at + 8 <= bytes.length; at += 8) text += `${bytes.readInt32LE(at)}\t${bytes.readInt32LE(at + 4)}\n`;
    rest = bytes.subarray(at);
    yield text;
  }
}

/**
 * `pairsPath` holds little-endian int32 pairs. The list of them all, or of the first `edges`, is written beside it, once,
 * and its path is returned.
 */
export async function rmatEdgeList(pairsPath, edges = Infinity) {
  const path = pairsPath.replace(/\.bin$/, edges < Infinity ? `-first-${edges}.tsv` : ".tsv");
  if (existsSync(path)) return path;
  const partial = `${path}.${process.pid}`;
  await pipeline(createReadStream(pairsPath, { end: 8 * edges - 1 }), linesOf, createWriteStream(partial));
  renameSync(partial, path);
  return path;
}
