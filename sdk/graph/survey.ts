import { LockstepError } from "../errors.js";
import { quote } from "../input/fault.js";
import type { IdList } from "../input/partition.js";
import { sumOf } from "./arrays.js";
import type { GraphPeer } from "./graph.js";
import { idCount, idText, isInteger, joinIds, pickIds } from "./ids.js";
import type { Share } from "./share.js";
import { sortedOrder } from "./sort-ids.js";

/** What all ranks agree on before vertices get their owners. */
export interface Survey {
  /** True if every id is an integer. */
  readonly isNumeric: boolean;
  /** Rank `r` owns the ids from splitter `r - 1` up to splitter `r`. */
  readonly splitters: IdList;
  /** As the input gave them. */
  readonly edgeCount: number;
  /** With their reverses, where those are stored. */
  readonly storedEdgeCount: number;
}

interface Sketch {
  readonly samples: IdList;
  /** The load that each sample stands for. */
  readonly step: number;
  readonly ids: number;
  readonly words: number;
  readonly firstWord: string | undefined;
  readonly edgeCount: number;
  readonly storedEdgeCount: number;
}

const samplesInAll = 16_384;
const fewestSamples = 32;

/** Samples ids in proportion to their load: one for being there, and one for each edge. */
function sketchOf({ ids, offsets, targets, edgeCount }: Share, ranks: number): Sketch {
  const count = idCount(ids);
  const step = Math.max(1, (count + targets.length) / Math.max(fewestSamples, samplesInAll / ranks));
  const samples: number[] = [];
  let words = 0;
  let firstWord: string | undefined;
  for (let index = 0; index < count; index++) {
    while ((samples.length + 0.5) * step < index + 1 + offsets[index + 1]!) samples.push(index);
    if (isInteger(ids, index)) continue;
    words++;
    firstWord ??= idText(ids, index);
  }
  const sampled = pickIds(ids, Uint32Array.from(samples));
  return { samples: sampled, step, ids: count, words, firstWord, edgeCount, storedEdgeCount: targets.length };
}

function splittersOf(sketches: readonly Sketch[], isNumeric: boolean): IdList {
  const samples = joinIds(sketches.map((sketch) => sketch.samples));
  const loads = sketches.flatMap((sketch) => Array.from({ length: idCount(sketch.samples) }, () => sketch.step));
  const loadPerRank = sumOf(loads, (load) => load) / sketches.length;
  const splitters: number[] = [];
  let load = 0;
  for (const sample of sortedOrder(samples, isNumeric)) {
    load += loads[sample]!;
    while (splitters.length < sketches.length - 1 && load > (splitters.length + 1) * loadPerRank)
      splitters.push(sample);
  }
  return pickIds(samples, Uint32Array.from(splitters));
}

function conclude(peer: GraphPeer, sketches: readonly Sketch[]): Survey {
  const ids = sumOf(sketches, (sketch) => sketch.ids);
  if (ids === 0) throw new LockstepError("invalid", "The input has no edges.");
  const word = sketches.find((sketch) => sketch.words > 0)?.firstWord;
  if (word !== undefined && 2 * sumOf(sketches, (sketch) => sketch.words) < ids) {
    peer.log.warn(`Most ids are integers, but ${quote(word)} is not, so all are compared as strings.`);
  } else if (word !== undefined && /^-?\d+\.\d+$/.test(word)) {
    peer.log.warn(`The id ${quote(word)} has a decimal point, so all ids are compared as strings.`);
  }
  return {
    isNumeric: word === undefined,
    splitters: splittersOf(sketches, word === undefined),
    edgeCount: sumOf(sketches, (sketch) => sketch.edgeCount),
    storedEdgeCount: sumOf(sketches, (sketch) => sketch.storedEdgeCount),
  };
}

/** Divides the ids into one range for each rank, of about equal load. Two supersteps. */
export async function survey(peer: GraphPeer): Promise<Survey> {
  const sketches = await peer.gather(0, sketchOf(peer.data, peer.size));
  return peer.broadcast(0, sketches && conclude(peer, sketches));
}
