import fc from "fast-check";
import { expect, test } from "vitest";
import { masterProducer } from "../engine/runtime/exchange.js";
import { layoutOf, ownerOf } from "./layout.js";
import { place } from "./placement.js";

const layoutFor = (placements, master = placements[0].containerId) =>
  layoutOf({ master, placements: placements.map((each) => ({ dataAddress: "a:1", ...each })) });

test("a layout gives the owner of every partition and of the master, however they are placed", () => {
  fc.assert(
    fc.property(fc.array(fc.nat(4), { minLength: 1, maxLength: 40 }), fc.nat(4), (owners, master) => {
      const placements = [0, 1, 2, 3, 4].map((index) => ({
        containerId: `c${index}`,
        partitions: owners.flatMap((owner, partition) => (owner === index ? partition : [])),
      }));
      const layout = layoutFor(placements, `c${master}`);
      expect(owners.map((_, partition) => ownerOf(layout, partition))).toEqual(owners);
      expect(ownerOf(layout, masterProducer)).toBe(master);
    }),
    { numRuns: 1_000 },
  );
});

test("a layout grows with the containers that were replaced, and not with all", () => {
  const first = place(3_500, new Map(Array.from({ length: 1_000 }, (_, index) => [`c${index}`, []])));
  expect(layoutFor(first).runs).toHaveLength(2);
  const survivors = first.toSpliced(123, 1).map(({ containerId, partitions }) => [containerId, partitions]);
  expect(layoutFor(place(3_500, new Map([...survivors, ["new", []]]))).runs.length).toBeLessThanOrEqual(6);
});

test("containers are on one host only if all their addresses say so", () => {
  const on = (...addresses) =>
    layoutFor(addresses.map((dataAddress, index) => ({ containerId: `c${index}`, partitions: [index], dataAddress })));
  expect([on("a:1", "a:2").isOnOneHost, on("a:1", "b:1").isOnOneHost]).toEqual([true, false]);
});
