import { crc32 } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { joinedCrc32 } from "./joined-crc32.js";

test("it is the checksum of both runs end to end", () => {
  const bytes = fc.uint8Array({ minLength: 1, maxLength: 3000, size: "max" });
  const property = fc.property(bytes, bytes, (first, second) => {
    expect(joinedCrc32(crc32(first), crc32(second), second.length)).toBe(crc32(Buffer.concat([first, second])));
  });
  fc.assert(property, { seed: 17, numRuns: 30 });
});
