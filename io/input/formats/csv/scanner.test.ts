import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { input } from "../../fixtures.js";

const double = fc.double({ noNaN: true, min: -1e300, max: 1e300 });
const number = fc.oneof(
  double.map(String),
  fc.tuple(double, fc.nat(40)).map(([value, digits]) => value.toExponential(digits)),
  fc.tuple(fc.integer(), fc.nat(8)).map(([value, digits]) => (value / 1000).toFixed(digits)),
  fc.constantFrom("-0", "+1", ".5", "5.", "007", "1E5", "9007199254740993", "4.9e-324"),
);
const padding = fc.constantFrom("", "", " ", "  ");
const wrapped = (text, quote) => fc.tuple(padding, quote, text, padding).map(([a, q, t, b]) => a + q + t + q + b);
const numberCell = wrapped(number, fc.constantFrom("", "", '"'));
const pieces = fc.string({ unit: fc.constantFrom("a", "é", ",", ";", "\n", "\r\n", '""', " ", "1") });
const textCell = fc.oneof(
  wrapped(
    pieces.map((text) => `x${text}`),
    fc.constant('"'),
  ),
  fc.constantFrom("b", ' 5" nail '),
);

test("the scanner equals the library plus Number, bit for bit", async () => {
  const records = fc.array(fc.tuple(numberCell, textCell, numberCell, textCell, numberCell), { maxLength: 30 });
  const dialect = fc.tuple(fc.constantFrom(",", ";", "\t"), fc.constantFrom("\n", "\r\n", "\r"));
  const property = fc.asyncProperty(records, dialect, async (cells, [delimiter, ending]) => {
    const text = [["a", "s", "b", "unused", "c"], ...cells].map((record) => record.join(delimiter)).join(ending);
    const expected = parse(text, { delimiter, columns: true, trim: true, relax_quotes: true });
    const file = await input(text, { delimiter, decimal: "point" });
    expect(await file.table(["c", "a", "b"], ["s"], 2)).toEqual(
      expected.map(({ a, b, c, s }) => [Number(c), Number(a), Number(b), s]),
    );
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
});

test("one column can be read twice, and as both number and text", async () => {
  const file = await input("a,b\n1.50,2\n");
  expect(await file.table(["a", "A"], ["a"])).toEqual([[1.5, 1.5, "1.50"]]);
});

test("columns hold exactly their rows when the rows' length changes along the file", async () => {
  const values = Array.from({ length: 150_000 }, (_, at) => (at < 20_000 || at > 120_000 ? at + 0.123456789 : at % 7));
  const file = await input(`a\n${values.join("\n")}\n`);
  const { a } = await file.partitions(1)[0].columns(["a"]);
  expect(Buffer.from(a.slice().buffer).equals(Buffer.from(Float64Array.from(values).buffer))).toBe(true);
  expect(a.buffer.byteLength).toBeLessThanOrEqual(1.1 * a.byteLength);
});
