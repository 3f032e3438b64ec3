import fc from "fast-check";
import { expect, test } from "vitest";
import { flatCopyOf, flatLines } from "./flat-lines.js";
import { toRecordJson } from "./json.js";

test("it writes the bytes that toRecordJson does", () => {
  const text = fc.oneof(
    fc.string({ maxLength: 70 }),
    fc.string({ unit: "binary", maxLength: 70 }),
    fc.constant("\ud800"),
  );
  const value = fc.oneof(
    text,
    fc.integer(),
    fc.maxSafeInteger(),
    fc.double(),
    fc.constantFrom(0, 10, null, true, undefined, 1n, [1]),
  );
  const check = (records) => {
    const lines = records.map((record) => `${toRecordJson(record)}\n`);
    expect(flatLines(records.map((record, at) => flatCopyOf(record) ?? lines[at]))).toEqual(
      Buffer.from(lines.join("")),
    );
  };
  const record = fc.dictionary(text, value, { maxKeys: 3, noNullPrototype: true });
  fc.assert(fc.property(fc.array(record, { maxLength: 4 }), check), { seed: 16, numRuns: 1_000 });
});
