// Checks a job's parameters against its schema. A command line has no types, so `1.10` may be a number or a version:
// each parameter comes as parsed JSON and as the text that was typed, and the schema decides between the two.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isDeepStrictEqual } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { deepFreeze } from "../values/plain-data.js";

type Params = Record<string, unknown>;

/** Parameters that were read as JSON, each with the text that was typed for it. */
export type ParamTexts = readonly { readonly name: string; readonly value: string }[];

/** How an error names the flag that gives a parameter, and whoever takes it. */
const jobWording = { flag: "--param", owner: "The job" };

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
function subsetsOf(texts: ParamTexts): ParamTexts[] {
  if (texts.length > maxSearchedParams) return [texts];
  const subsets = texts.reduce<ParamTexts[]>((all, text) => [...all, ...all.map((subset) => [...subset, text])], [[]]);
  return subsets.sort((a, b) => a.length - b.length);
}

/** Puts the typed text in place of each JSON value that the schema refuses, where that helps. */
async function replaceRefused(schema: StandardSchemaV1, given: Params, texts: ParamTexts): Promise<Params> {
  if (texts.length === 0) return given;
  const { issues } = await validate(schema, given);
  if (!issues) return given;

  const refused = new Set(issues.map((issue) => keysOf(issue)[0]));
  const refusedTexts = texts.filter(({ name }) => refused.has(name));
  const second = await validate(schema, withTexts(given, refusedTexts));
  if (!second.issues) return withTexts(given, refusedTexts);
  for (const subset of subsetsOf(texts)) {
    if (!(await validate(schema, withTexts(given, subset))).issues) return withTexts(given, subset);
  }

  // No mix passes. Choose one whose error is about the real mistake, and not about a number in place of text.
  const stillRefused = new Set(second.issues.map((issue) => keysOf(issue)[0]));
  const wantsText = issues.filter((issue) => "expected" in issue && issue.expected === "string").map(keysOf);
  const isText = (name: string): boolean =>
    !stillRefused.has(name) || wantsText.some((keys) => isDeepStrictEqual(keys, [name]));
  return withTexts(
    given,
    refusedTexts.filter(({ name }) => isText(name)),
  );
}

/** True if a parameter that the schema accepts as JSON is also accepted as text, and would lose something as JSON. */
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
async function replaceAltered(schema: StandardSchemaV1, given: Params, texts: ParamTexts): Promise<Params> {
  let params = given;
  for (const { name, value } of texts) {
    if (params[name] !== value && (await prefersText(schema, params, name, value)))
      params = { ...params, [name]: value };
  }
  return params;
}

function describeIssue(issue: StandardSchemaV1.Issue, given: Record<string, unknown>, flag: string): string {
  const { message } = issue;
  const keys = keysOf(issue);
  if (keys.length === 0) return `Parameters: ${message}`;
  if (keys.length === 1 && !(keys[0]! in given))
    return `Parameter "${keys[0]}" is missing. Pass ${flag} ${keys[0]}=VALUE.`;
  return `Parameter "${keys.join(".")}": ${message}`;
}

/**
 * Returns the parameters as the job sees them, frozen. Most schemas drop a key that they do not know, which would hide
 * a misspelling, so a key that the schema neither reads nor returns is refused.
 */
export async function checkParams(
  schema: StandardSchemaV1 | undefined,
  json: string,
  texts: ParamTexts = [],
  { flag, owner } = jobWording,
): Promise<unknown> {
  const parsed = JSON.parse(json) as Record<string, unknown>;
  if (schema === undefined) return deepFreeze(parsed);
  const given = await replaceRefused(schema, parsed, texts);

  const read = new Set<string | symbol>();
  const watched = new Proxy(given, {
    get(target, key): unknown {
      read.add(key);
      return Reflect.get(target, key);
    },
  });
  const probe = await schema["~standard"].validate(watched);
  const returned = Object(probe.issues ? {} : probe.value) as object;
  const unknown = Object.keys(given).filter((key) => !read.has(key) && !(key in returned));
  if (unknown.length > 0 && (read.size > 0 || !probe.issues)) {
    const known = [...read].filter((key) => typeof key === "string" && key !== "then" && !(key in Object.prototype));
    const hint = known.length > 0 ? ` ${owner} takes ${known.join(", ")}.` : "";
    throw new LockstepError("invalid", `Unknown parameter ${unknown.map((key) => `"${key}"`).join(", ")}.${hint}`);
  }

  const checked = await schema["~standard"].validate(probe.issues ? given : await replaceAltered(schema, given, texts));
  if (checked.issues)
    throw new LockstepError("invalid", checked.issues.map((issue) => describeIssue(issue, given, flag)).join("\n"));
  return deepFreeze(checked.value);
}
