import fc from "fast-check";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { redactor } from "./redaction.js";

const hiding = (KEY) => redactor(["KEY"], { KEY });
const password = `p@ss"wo'rd/1 2\\3+é😀%41`;
const json = (text) => JSON.stringify(text).slice(1, -1);

test.for([
  ["as it is", (text) => text],
  ["in JSON", json],
  ["in JSON twice", (text) => json(json(text))],
  [
    "in ASCII-only JSON",
    (text) => json(text).replace(/[^ -~]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`),
  ],
  ["from util.inspect", (text) => inspect(text).slice(1, -1)],
  ["as a part of a URL", encodeURIComponent],
  ["in a whole URL", encodeURI],
  ["with lower-case escapes", (text) => encodeURIComponent(text).replace(/%../g, (escape) => escape.toLowerCase())],
  ["in a form", (text) => new URLSearchParams({ a: text }).toString().slice(2)],
  ["in JSON in a URL", (text) => encodeURIComponent(json(text))],
  ["in base64 in a URL", (text) => encodeURIComponent(Buffer.from(text).toString("base64"))],
])("a secret is hidden %s", ([, encode]) => {
  expect(hiding(password)(`a\\n 5% <${encode(password)}> b%20`)).toBe("a\\n 5% <[KEY]> b%20");
});

test("a secret is hidden in base64 at any alignment", () => {
  const secrets = fc.string({ minLength: 5, unit: "grapheme-ascii" }).filter((text) => !"Basic ".includes(text));
  fc.assert(
    fc.property(secrets, fc.string(), fc.string(), fc.constantFrom("base64", "base64url"), (key, a, b, kind) => {
      expect(hiding(key)(`«${Buffer.from(a + key + b).toString(kind)}»`)).toBe("«[KEY]»");
    }),
  );
});

test("a secret of several lines is hidden whole, line by line, and as util.inspect splits it", () => {
  const key = `{\n  ${"first-line".repeat(9)}\r\nab1\nz\n}\n`;
  const redact = hiding(key);
  expect(redact(inspect({ key }))).toBe("{\n  key: '[KEY]'\n}");
  expect(key.split("\n").map((line) => redact(line))).toEqual(["{", "  [KEY]\r", "[KEY]", "z", "}", ""]);
  expect(redact("a lab1 {z}")).toBe("a lab1 {z}");
});

test("a secret that lies across a cut is hidden, however long it is", () => {
  const long = Array.from({ length: 9_000 }, (_, index) => index).join("é");
  for (const key of [password, long]) {
    expect(hiding(key)(`${"-".repeat(90)} ${encodeURIComponent(key)} more`, 100)).toBe(`${"-".repeat(90)} [KEY]`);
  }
});

test("a name is not taken for a secret, and the key for S3 is hidden unasked", () => {
  const redact = redactor(["PASSWORD"], { PASSWORD: "PASS", AWS_SECRET_ACCESS_KEY: "0123456789abcdefg" });
  expect(redact(redact("PASS 0123456789abcdefg"))).toBe("[PASSWORD] [AWS_SECRET_ACCESS_KEY]");
});
