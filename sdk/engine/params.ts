import type { StandardSchemaV1 } from "@standard-schema/spec";
import { LockstepError } from "../errors.js";
import { keysOf, replaceAltered, replaceRefused, type ParamTexts } from "./param-texts.js";

function freeze(value: unknown): unknown {
  if (Array.isArray(value) || (value instanceof Object && Object.getPrototypeOf(value) === Object.prototype)) {
    Object.values(Object.freeze(value)).forEach(freeze);
  }
  return value;
}

function describeIssue(issue: StandardSchemaV1.Issue, given: Record<string, unknown>): string {
  const { message } = issue;
  const keys = keysOf(issue);
  if (keys.length === 0) return `Parameters: ${message}`;
  if (keys.length === 1 && !(keys[0]! in given))
    return `Parameter "${keys[0]}" is missing. Pass --param ${keys[0]}=VALUE.`;
  return `Parameter "${keys.join(".")}": ${message}`;
}

/**
 * The parameters as the job sees them, frozen. Most schemas drop a key that they do not know, which would hide a
 * misspelling, so a key that the schema neither reads nor returns is refused.
 */
export async function checkParams(
  schema: StandardSchemaV1 | undefined,
  json: string,
  texts: ParamTexts = [],
): Promise<unknown> {
  const parsed = JSON.parse(json) as Record<string, unknown>;
  if (schema === undefined) return freeze(parsed);
  const given = await replaceRefused(schema, parsed, texts);

  const read = new Set<string | symbol>();
  const watched = new Proxy(given, { get: (target, key): unknown => (read.add(key), Reflect.get(target, key)) });
  const probe = await schema["~standard"].validate(watched);
  const returned = Object(probe.issues ? {} : probe.value) as object;
  const unknown = Object.keys(given).filter((key) => !read.has(key) && !(key in returned));
  if (unknown.length > 0 && (read.size > 0 || !probe.issues)) {
    const known = [...read].filter((key) => typeof key === "string" && key !== "then" && !(key in Object.prototype));
    const hint = known.length > 0 ? ` The job takes ${known.join(", ")}.` : "";
    throw new LockstepError("invalid", `Unknown parameter ${unknown.map((key) => `"${key}"`).join(", ")}.${hint}`);
  }

  const checked = await schema["~standard"].validate(probe.issues ? given : await replaceAltered(schema, given, texts));
  if (checked.issues)
    throw new LockstepError("invalid", checked.issues.map((issue) => describeIssue(issue, given)).join("\n"));
  return freeze(checked.value);
}
