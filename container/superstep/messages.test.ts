import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeDelivery, encodeArrival } from "./messages.js";

const plain = (fields) => fc.record(fields, { noNullPrototype: true });
const numbers = fc.array(fc.double());
const bytes = fc.uint8Array({ maxLength: 300 });
const arrival = plain({
  parts: fc.array(plain({ first: fc.nat(), count: fc.nat(), value: bytes })),
  reports: fc.array(bytes),
  timing: plain({
    ...{ computeMs: fc.double(), processorMs: fc.double(), pulledBytes: fc.maxSafeNat() },
    ...{ partitionMs: numbers, partitionRows: numbers, spans: fc.string({ unit: "grapheme" }) },
  }),
});

test("a delivery holds all that has arrived, with the parts in partition order, also on another thread", () => {
  const property = fc.property(fc.array(arrival, { maxLength: 4 }), (arrivals) => {
    const contributions = arrivals.map((each) => encodeArrival(each).contribution);
    const sent = { superstep: 5, contributions, placements: [3, 2, 1, 0], arrivedMs: [0, 10, 20, 30] };
    expect(structuredClone(decodeDelivery(structuredClone(sent)))).toEqual({
      superstep: 5,
      parts: arrivals.flatMap(({ parts }) => parts).sort((a, b) => a.first - b.first),
      reports: arrivals.flatMap(({ reports }) => reports),
      timings: arrivals.map(({ timing }, at) => ({ placement: 3 - at, arrivedMs: 10 * at, timing })),
    });
  });
  fc.assert(property, { seed: 1 });
});
