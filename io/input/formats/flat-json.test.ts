import fc from "fast-check";
import { expect, test } from "vitest";
import { parseExactJson } from "../../types/exact-json.js";
import { FlatJsonReader } from "./flat-json.js";

function read(line) {
  const bytes = Buffer.from(`${line}\n`);
  return new FlatJsonReader(JSON.parse('{"a":0,"__proto__":0}')).read(bytes, bytes.toString("latin1"), 0);
}

test("it reads the usual lines", () => {
  expect(Object.values(read('{"a":-12.25,"__proto__":"x y"}'))).toEqual([-12.25, "x y"]);
  expect(Object.values(read('{"a": true, "__proto__": null}'))).toEqual([true, null]);
});

test("what it gives is what parseExactJson does, so it takes no line that is not JSON", () => {
  const pieces = ['"', "\\", "é", "\t", "-", "+", ".", "0", "00", "7", "123456789", "e", "true", "null", " ", ",", "}"];
  const junk = fc.array(fc.constantFrom(...pieces), { maxLength: 5 }).map((chosen) => chosen.join(""));
  const decimal = fc.tuple(fc.integer(), fc.nat()).map((parts) => parts.join("."));
  const value = fc.oneof(
    junk,
    decimal,
    fc.string({ unit: "binary", maxLength: 3 }).map(JSON.stringify),
    fc.double().map(String),
  );
  const check = (a, b, tail) => {
    const line = `{"a":${a},"__proto__":${b}}${tail}`;
    const row = read(line);
    if (row) expect(Object.entries(row)).toStrictEqual(Object.entries(parseExactJson(line, true)));
  };
  fc.assert(fc.property(value, value, fc.constantFrom("", "", "", "x"), check), { seed: 16, numRuns: 20_000 });
});
