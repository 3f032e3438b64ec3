import { expect, test } from "vitest";
import { advanceRanks, emptyRanking, peakSpan } from "./ranks.js";

test.for([0, 1, 32, 33, 4096, 9001])("advanceRanks equals a plain loop on %i vertices, bit for bit", (count) => {
  const column = (value) => Float64Array.from({ length: count }, (_, vertex) => value(vertex));
  const [before, received] = [column((at) => 1 / (at + 1)), column((at) => Math.sin(at) ** 2)];
  const degrees = column((at) => (at * at) % 7);
  const offsets = new Uint32Array(count + 1);
  degrees.forEach((degree, at) => (offsets[at + 1] = offsets[at] + degree));
  const next = { ...emptyRanking(count), ranks: received.slice() };

  advanceRanks(before, next, offsets, 0.01, 0.85);

  const ranks = received.map((amount) => 0.01 + 0.85 * amount);
  expect(next).toEqual({
    ranks,
    shares: ranks.map((rank, at) => rank / degrees[at]),
    peaks: next.peaks.map((_, span) => Math.max(...ranks.subarray(span * peakSpan, (span + 1) * peakSpan))),
    change: ranks.reduce((sum, rank, at) => sum + Math.abs(rank - before[at]), 0),
    dangling: ranks.reduce((sum, rank, at) => sum + (degrees[at] === 0 ? rank : 0), 0),
  });
});
