// A command line has no types, so `1.10` may be a number or a version. This module lets the job's schema decide.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isDeepStrictEqual } from "node:util";

type Params = Record<string, unknown>;

/** Parameters that were read as JSON, each with the text that was typed for it. */
export type ParamTexts = readonly { readonly name: string; readonly value: string }[];

/** Where a schema does not say which parameter it refuses, every mix of JSON and text is tried for up to this many. */
const maxSearchedParams = 6;

/** A schema may throw on a type that it does not expect, which counts as a refusal. */
async function validate(schema: StandardSchemaV1, params: Params): Promise<StandardSchemaV1.Result<unknown>> {
  try {
    return await schema["~standard"].validate({ ...params });
  } catch {
    return { issues: [{ message: "" }] };
  }
}

export const keysOf = ({ path = [] }: StandardSchemaV1.Issue): string[] =>
  path.map((step) => String(typeof step === "object" ? step.key : step));

const withTexts = (params: Params, texts: ParamTexts): Params => ({
  ...params,
  ...Object.fromEntries(texts.map(({ name, value }) => [name, value])),
});

/** The subsets of `texts`, the smallest first. */
function mixesOf(texts: ParamTexts): ParamTexts[] {
  if (texts.length > maxSearchedParams) return [texts];
  const mixes = texts.reduce<ParamTexts[]>((all, text) => [...all, ...all.map((mix) => [...mix, text])], [[]]);
  return mixes.sort((a, b) => a.length - b.length);
}

/** Puts the typed text in place of each JSON value that the schema refuses, where that helps. */
export async function replaceRefused(schema: StandardSchemaV1, given: Params, texts: ParamTexts): Promise<Params> {
  if (texts.length === 0) return given;
  const { issues } = await validate(schema, given);
  if (!issues) return given;

  const refused = new Set(issues.map((issue) => keysOf(issue)[0]));
  const suspects = texts.filter(({ name }) => refused.has(name));
  const second = await validate(schema, withTexts(given, suspects));
  if (!second.issues) return withTexts(given, suspects);
  for (const mix of mixesOf(texts)) {
    if (!(await validate(schema, withTexts(given, mix))).issues) return withTexts(given, mix);
  }

  // No reading passes. The error should be about the real mistake, and not about a number in place of text.
  const stillRefused = new Set(second.issues.map((issue) => keysOf(issue)[0]));
  const wantsText = issues.filter((issue) => "expected" in issue && issue.expected === "string").map(keysOf);
  const isText = (name: string): boolean =>
    !stillRefused.has(name) || wantsText.some((keys) => isDeepStrictEqual(keys, [name]));
  return withTexts(
    given,
    suspects.filter(({ name }) => isText(name)),
  );
}

/** For a parameter whose JSON value the schema accepts: true if the schema also takes it as text, and loses less so. */
async function prefersText(schema: StandardSchemaV1, params: Params, name: string, text: string): Promise<boolean> {
  const refusal = Symbol("refusal");
  async function outputFor(value: unknown): Promise<unknown> {
    const result = await validate(schema, { ...params, [name]: value });
    if (result.issues) return refusal;
    const output = Object(result.value) as Params;
    return name in output ? output[name] : result.value;
  }

  const value = params[name];
  const fromText = await outputFor(text);
  if (fromText === refusal) return false;
  const fromJson = await outputFor(value);
  // The schema makes text of whatever it gets, as z.coerce.string() does.
  if (fromText === text && typeof fromJson === "string") return true;
  if (typeof value !== "number" || String(value) === text) return false;
  // It treats a number as the text of that number, which would make "1.1" of 1.10.
  if (isDeepStrictEqual(fromJson, await outputFor(String(value)))) return true;
  // It takes both text and numbers. A schema that takes anything, as z.unknown() does, has not asked for text.
  return (await outputFor({})) === refusal;
}

/** Puts the typed text in place of each JSON value that the schema accepts, but that would not arrive as typed. */
export async function replaceAltered(schema: StandardSchemaV1, given: Params, texts: ParamTexts): Promise<Params> {
  let params = given;
  for (const { name, value } of texts) {
    if (params[name] !== value && (await prefersText(schema, params, name, value)))
      params = { ...params, [name]: value };
  }
  return params;
}
