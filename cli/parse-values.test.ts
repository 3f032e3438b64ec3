import { expect, test } from "vitest";
import { address, boolean, duration, jobStates, jsonOrText, share, size } from "./parse-values.js";

test.for([
  [size, { "512Mi": 2 ** 29, "512M": 512e6, "1.5 gib": 1.5 * 2 ** 30, " 100 ": 100 }, ["", "0", "-1Gi", "1,5Gi", "2X"]],
  [duration, { "500ms": 500, "1h30m": 5_400_000, "1.5 S": 1_500, "7d": 604_800_000 }, ["", "10", "1m ago", "-1s"]],
  [share, { 0.75: 0.75, "40%": 0.4, 1: 1, "1e-3": 0.001 }, ["", "1.1", "-0.1", "0,5"]],
  [boolean, { true: true, YES: true, 1: true, False: false, 0: false, "": false }, ["maybe"]],
  [address, { "host.example:1": "host.example:1", "[::1]:7400": "[::1]:7400" }, ["host", "::1:7400", "a:65536"]],
  [jobStates, { "running, Canceled": ["RUNNING", "CANCELLED"] }, ["done", ""]],
])("%o reads what people type, and refuses the rest", ([parse, accepted, refused]) => {
  for (const [text, value] of Object.entries(accepted)) expect(parse(text), text).toEqual(value);
  for (const text of refused) expect(() => parse(text), text).toThrow(/must be|states are/);
});

test("a parameter stays text where JSON would lose digits", () => {
  const kept = { "1e-3": 0.001, "0.10000000000000001": 0.1, '{"a":[1,null]}': { a: [1, null] }, '"007"': "007" };
  for (const [text, value] of Object.entries(kept)) expect(jsonOrText(text)).toEqual(value);
  for (const text of ["007", "9007199254740993", "[12345678901234567890]", "1e999", "a,b"]) {
    expect(jsonOrText(text)).toBe(text);
  }
});
