import { expect, test } from "vitest";
import * as z from "zod";
import { jsonOrText } from "../../cli/parse-values.js";
import { toSpec, TypedParam } from "../../client/job-options.js";
import { loadBuiltin } from "../../library/registry.js";
import { checkParams } from "./params.js";

/** What a job with this schema gets for `--param NAME=TEXT`. */
function typed(schema, texts) {
  const params = Object.entries(texts).map(([name, text]) => [name, new TypedParam(text, jsonOrText(text))]);
  const { paramsJson, paramTexts } = toSpec({ params: Object.fromEntries(params) });
  return checkParams(schema, paramsJson, paramTexts);
}

test.for(["1.10", "2020", "true", "null", "007", "1e3", "-0", "[1, 2]", '{"a": 1.0}', " 1", ""])(
  "%j arrives as typed where the schema takes text",
  async (text) => {
    for (const v of [z.string(), z.coerce.string(), z.enum([text, "other"]), z.string().catch("?").optional()]) {
      expect(await typed(z.object({ v, n: z.number() }), { v: text, n: "0.50" })).toEqual({ v: text, n: 0.5 });
    }
  },
);

test.for([
  ["a number", z.number(), "1.10", 1.1],
  ["a coerced boolean", z.coerce.boolean(), "false", false],
  ["text or a number, typed plainly", z.union([z.string(), z.number()]), "5", 5],
  ["text or a number, typed otherwise", z.union([z.number(), z.string()]), "1.10", "1.10"],
  ["a number or a word", z.union([z.number(), z.literal("auto")]), "1e-3", 0.001],
  ["text or null", z.string().nullable(), "null", null],
  ["text or a list", z.union([z.string(), z.array(z.int())]), "[1, 2]", [1, 2]],
  ["anything", z.unknown(), "0.10", 0.1],
  ["text in JSON's quotes", z.string(), '"1.10"', "1.10"],
  ["coerced text that is split", z.coerce.string().transform((text) => text.split(".")), "1.10", ["1", "10"]],
  ["text that is split unchecked", z.preprocess((text) => text.split("."), z.array(z.string())), "1.10", ["1", "10"]],
])("a schema that takes %s", async ([, v, text, expected]) => {
  expect(await typed(z.object({ v }), { v: text })).toEqual({ v: expected });
});

test("a schema of another library need not say which parameter it refuses", async () => {
  const validate = async ({ a, b, c }) =>
    typeof a === "string" && typeof b === "number" && typeof c === "string"
      ? { value: { a, b, c } }
      : { issues: [{ message: "wrong" }] };
  const schema = { "~standard": { version: 1, vendor: "own", validate } };
  expect(await typed(schema, { a: "1.10", b: "1.10", c: "true" })).toEqual({ a: "1.10", b: 1.1, c: "true" });
});

test("text can choose among the members of a union", async () => {
  const schema = z.discriminatedUnion("v", [z.object({ v: z.literal("1"), tag: z.string(), n: z.int() })]);
  expect(await typed(schema, { v: "1", tag: "2.0", n: "3" })).toEqual({ v: "1", tag: "2.0", n: 3 });
});

test("a refusal is about the real mistake", async () => {
  const schema = z.object({ fine: z.string(), short: z.string().min(9), large: z.number().max(5) });
  await expect(typed(schema, { fine: "1.10", short: "1.10", large: "7" })).rejects.toThrow(
    /^Parameter "short": Too small.*\nParameter "large": Too big.*$/,
  );
});

test("without a schema, and from a program, a number is a number", async () => {
  expect(await typed(undefined, { rate: "0.10" })).toEqual({ rate: 0.1 });
  await expect(checkParams(z.object({ v: z.string() }), '{"v":1.1}')).rejects.toThrow("expected string");
});

test.for([
  [
    "linear-regression",
    { label: "2020", weight: "1.10", exclude: "1.50" },
    { label: "2020", weight: "1.10", exclude: ["1.50"] },
  ],
  ["linear-regression", { label: "true", columns: '["a,b"]' }, { label: "true", columns: ["a,b"] }],
  ["bfs", { source: "1.10", from: "1", to: "2.0" }, { source: "1.10", from: 1, to: "2.0" }],
])("%s takes names as typed: %j", async ([name, texts, expected]) => {
  expect(await typed((await loadBuiltin(name)).job.params, texts)).toMatchObject(expected);
});
