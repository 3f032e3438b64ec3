import fc from "fast-check";
import { expect, test } from "vitest";
import { reserveOf, shareOf } from "./shares.js";

const [MiB, GiB] = [2 ** 20, 2 ** 30];
const offer = { cores: 4, memoryBytes: 8 * GiB };
const size = (cores, memoryBytes = 0) => ({ cores, memoryBytes });

test.for([
  ["its --memory, if it has one", size(1, 5 * GiB), [], 5 * GiB],
  ["its cores' part of an idle worker", size(3), [], 6 * GiB],
  ["as much as a neighbour that has its share", size(1), [size(1, 2 * GiB), size(1)], 2 * GiB],
  ["less beside a large reservation", size(1), [size(1, 5 * GiB)], GiB],
  ["no more beside a small reservation, which may end", size(1), [size(3, 128 * MiB)], 2 * GiB],
  ["enough to run, when all is reserved", size(1), [size(1, 8 * GiB)], 128 * MiB],
])("a container gets %s", ([, wanted, others, expected]) => {
  expect(shareOf(wanted, others, offer)).toBe(expected);
});

test("however containers come and go, a share takes only memory that nobody has, or else the least", () => {
  const arrival = fc.record({ cores: fc.integer({ min: 1, max: 3 }), halves: fc.nat(16), leaves: fc.nat(6) });
  const property = fc.property(fc.array(fc.tuple(fc.boolean(), arrival), { size: "medium" }), (arrivals) => {
    const present = [];
    const total = (amount) => present.reduce((sum, each) => sum + amount(each), 0);
    for (const [reserves, { cores, halves, leaves }] of arrivals) {
      present.splice(leaves, 1);
      const wanted = size(cores, reserves ? (halves * GiB) / 2 : 0);
      const hasCores = total((each) => each.cores) + cores <= offer.cores;
      if (!hasCores || total((each) => each.reserved) + wanted.memoryBytes > offer.memoryBytes) continue;
      const memoryBytes = shareOf(wanted, present, offer);
      const freeBytes = offer.memoryBytes - total((each) => each.memoryBytes);
      if (wanted.memoryBytes === 0) expect(memoryBytes).toBeLessThanOrEqual(Math.max(freeBytes, 128 * MiB));
      present.push({ cores, memoryBytes, reserved: wanted.memoryBytes });
    }
  });
  fc.assert(property, { seed: 1, numRuns: 1_000 });
});

test("a worker keeps an eighth of its cgroup, within bounds", () => {
  const limits = [300 * MiB, GiB, 4 * GiB, 64 * GiB];
  expect(limits.map(reserveOf)).toEqual([150 * MiB, 256 * MiB, 512 * MiB, 2 * GiB]);
});
