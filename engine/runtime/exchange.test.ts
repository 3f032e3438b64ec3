import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { joinPieces, mappedBuffers } from "../values/buffers.js";
import { encodeValue } from "../values/encode.js";
import { Reduction } from "./combine-tree.js";
import { max, min, sum } from "./combiners.js";
import { isInline, largeBytesAmong, sendPart, sendRelease } from "./exchange.js";

test.for([2, 8, 100])("among %i containers, at most 128 KiB of models and of parts ride the barrier", (containers) => {
  const exchange = { largeBytes: largeBytesAmong(containers), offer: vi.fn(), publish: vi.fn() };
  const sent = [10, 100, 1_000, 10_000, 60_000, 100_000].flatMap((length) => {
    const bytes = encodeValue(new Uint8Array(length), "value");
    return [sendRelease(exchange, 0, bytes), sendPart(exchange, 0, 0, bytes, exchange.largeBytes)];
  });
  expect(containers * Math.max(...sent.map(({ length }) => length))).toBeLessThanOrEqual(128 * 1024);
  expect(sent.slice(0, 6).every(isInline)).toBe(true);
  expect(exchange.publish).toHaveBeenCalledTimes(sent.filter((each) => !isInline(each)).length / 2);
});

/** The encoded total of parts that are shared on one machine. Those for which `isMapped` holds can be borrowed. */
async function sharedTotal(values, combine, isMapped) {
  const files = [];
  const exchange = {
    isNear: true,
    containerOf: () => 0,
    share: (_superstep, bytes) => Uint8Array.of(files.push(joinPieces(bytes)) - 1),
    take: async ({ location }) => files[location[0]].slice(),
    borrow({ location }) {
      if (!isMapped(location[0])) return undefined;
      mappedBuffers.add(files[location[0]].buffer);
      return files[location[0]];
    },
  };
  const parts = values.map((value, first) => ({
    first,
    count: 1,
    value: sendPart(exchange, 0, first, encodeValue(value, "part")),
  }));
  const total = await new Reduction(exchange, values.length, combine, 0).total(parts);
  for (const file of files) file.fill(0xff);
  return total;
}

test("a total has the same bytes whichever parts are borrowed, and outlasts them", async () => {
  const cases = fc.record({
    combine: fc.constantFrom(sum, min, max),
    type: fc.constantFrom(Float64Array, Float32Array, Int16Array, Uint8ClampedArray),
    length: fc.constantFrom(0, 3, 4_096, 40_001),
    isNested: fc.boolean(),
    mapped: fc.array(fc.boolean(), { minLength: 1, maxLength: 9 }),
  });
  const property = fc.asyncProperty(cases, async ({ combine, type, length, isNested, mapped }) => {
    const values = mapped.map((_, part) => {
      const array = new type(length).map((_, at) => 1000 * Math.sin(at + part * part));
      return isNested ? { array, loss: 1 / (part + 3) } : array;
    });
    const copied = await sharedTotal(values, combine, () => false);
    expect(Buffer.compare(await sharedTotal(values, combine, () => true), copied)).toBe(0);
    expect(Buffer.compare(await sharedTotal(values, combine, (part) => mapped[part]), copied)).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 80 });
});

test("borrowed arrays of two shapes are refused as any others", async () => {
  const total = sharedTotal([new Float64Array(2), new Float32Array(2)], sum, () => true);
  await expect(total).rejects.toThrow("sum cannot combine Float64Array(2) with Float32Array(2)");
});

test("nothing is borrowed for a job's own combine, which may keep what it is given", async () => {
  const isMapped = vi.fn(() => true);
  await sharedTotal([new Float64Array(2), new Float64Array(2)], (a, b) => sum(a, b), isMapped);
  expect(isMapped).not.toHaveBeenCalled();
});
