import fc from "fast-check";
import { expect, test } from "vitest";
import { defaultPartitionCount, splitInput } from "./split.js";

test("slices cover every byte once, in order and evenly", () => {
  const property = fc.property(fc.array(fc.nat(40)), fc.integer({ min: 1, max: 60 }), (sizes, count) => {
    const shares = splitInput(
      sizes.map((sizeBytes) => ({ sizeBytes })),
      count,
    );
    const bytes = shares.map((slices) =>
      slices.flatMap(({ file, start, end }) => Array.from({ length: end - start }, (_, at) => [file, start + at])),
    );
    expect(shares).toHaveLength(count);
    expect(bytes.flat()).toEqual(sizes.flatMap((size, file) => Array.from({ length: size }, (_, at) => [file, at])));
    const lengths = bytes.map((share) => share.length);
    expect(Math.max(...lengths) - Math.min(...lengths)).toBeLessThanOrEqual(1);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  [[], 8],
  [[100], 8],
  [[2e8, 2e8], 16],
  [[1e15], 4096],
])("files of sizes %j get %i partitions", (sizes, count) => {
  expect(defaultPartitionCount(sizes.map((sizeBytes) => ({ sizeBytes })))).toBe(count);
});
