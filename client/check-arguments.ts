// Checks the types of what callers pass to the `Client`. Many call it from plain JavaScript, or with values from a
// request, and protobuf would turn a wrong one into some other value in silence.
import { createSecureContext } from "node:tls";
import { inspect } from "node:util";
import { LockstepError, messageOf } from "../base/errors.js";
import { typeName } from "../base/type-name.js";
import type { TlsOptions } from "../cluster/credentials.js";
import { checkKeys } from "../engine/runtime/check-keys.js";
import { checkRows } from "../engine/values/row-lines.js";
import { inputOptionNames } from "../io/input/records/options.js";
import { outputFormats } from "../io/output/listing.js";
import type { JobOptions, ResumeOptions } from "./job-options.js";

/** Throws as "invalid" unless `value` will do. `name` is what the message calls it. */
export type Check = (value: unknown, name: string) => void;

/** One check for each option, so that none can be added without one. */
export type Checks<Options> = Record<keyof Options, Check>;

/** Shows no text, which may be a secret. */
function kindOf(value: unknown): string {
  if (typeof value === "string") return value === "" ? "an empty string" : "a string";
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return inspect(value);
  return Array.isArray(value) ? "an array" : `an object of the class ${typeName(value)}`;
}

const rule =
  (expected: string, isMet: (value: unknown) => boolean): Check =>
  (value, name) => {
    if (!isMet(value)) throw new LockstepError("invalid", `${name} must be ${expected}, and is ${kindOf(value)}.`);
  };

export const text = rule("a string", (value) => typeof value === "string");
export const flag = rule("true or false", (value) => typeof value === "boolean");
export const signal = rule("an AbortSignal", (value) => value instanceof AbortSignal);
export const duration = rule("a number of milliseconds", (value) => typeof value === "number" && value >= 0);
const number = rule("a number", Number.isFinite);
const textOrNumber = rule("a string or a number", (value) => typeof value === "string" || Number.isFinite(value));
const plainObject = rule("a plain object", (value) => typeName(value) === "Object");
const array = rule("an array", Array.isArray);

/** For an id or a path. */
export const filledText: Check = (value, name) => {
  rule("a string that is not empty", (each) => typeof each === "string" && each !== "")(value, name);
  if ((value as string).includes("\0")) throw new LockstepError("invalid", `${name} holds a NUL character.`);
};

export const oneOf =
  (choices: readonly string[]): Check =>
  (value, name) => {
    if (choices.includes(value as string)) return;
    const given = typeof value === "string" ? JSON.stringify(value) : kindOf(value);
    throw new LockstepError("invalid", `${name} must be one of ${choices.join(", ")}, and is ${given}.`);
  };

export const listOf =
  (check: Check): Check =>
  (value, name) => {
    array(value, name);
    for (const [index, item] of (value as unknown[]).entries()) check(item, `${name}[${index}]`);
  };

/** An entry that is undefined counts as left out. */
export const recordOf =
  (check: Check): Check =>
  (value, name) => {
    plainObject(value, name);
    for (const [key, item] of Object.entries(value as object)) if (item !== undefined) check(item, `${name}.${key}`);
  };

/** `what` names the function that was given the options. */
export function checkOptions(what: string, options: unknown, checks: Record<string, Check>): void {
  plainObject(options, `The options of ${what}`);
  const given = options as Record<string, unknown>;
  checkKeys(what, given, Object.keys(checks));
  for (const [name, check] of Object.entries(checks)) if (given[name] !== undefined) check(given[name], name);
}

export const tls: Check = (value, name) => {
  if (value === false) return;
  rule("an object or false", (each) => typeName(each) === "Object")(value, name);
  checkOptions(`Client's "tls"`, value, {
    ca: text,
    cert: text,
    key: text,
    serverName: text,
  } satisfies Checks<TlsOptions>);
  const { ca, cert, key } = value as TlsOptions;
  if ((cert === undefined) !== (key === undefined))
    throw new LockstepError("invalid", "tls.cert and tls.key go together.");
  try {
    createSecureContext({ ca, cert, key });
  } catch (cause) {
    throw new LockstepError("invalid", `tls must hold certificates and a key as PEM text: ${messageOf(cause)}`, {
      cause,
    });
  }
};

const inputOptions: Check = (value, name) => {
  plainObject(value, name);
  const checks = Object.fromEntries(inputOptionNames.map((option) => [option, text]));
  checkOptions(name, value, { ...checks, headerLine: textOrNumber, maxRecordSize: textOrNumber });
};

const interceptor: Check = (value, name) => {
  if (typeof value === "string") return filledText(value, name);
  rule("a path, or { file, params }", (each) => typeName(each) === "Object" && "file" in (each as object))(value, name);
  checkOptions(name, value, { file: filledText, params: plainObject });
  filledText((value as { file: unknown }).file, `${name}.file`);
};

/** The ranges of the numbers are checked where they become a spec, which the command line's options do too. */
export const resumeChecks: Checks<ResumeOptions> = {
  ...{ containers: number, threads: number, memoryBytes: number },
  ...{ maxSupersteps: number, timeoutMs: number, superstepTimeoutMs: number },
  ...{ env: recordOf(text), requestId: text, traceparent: text, signal },
};

export const jobChecks: Checks<JobOptions> = {
  ...{ name: text, labels: recordOf(text), params: plainObject, interceptors: listOf(interceptor) },
  ...{ inputs: listOf(filledText), rows: checkRows, inputOptions, partitionBy: text },
  ...{ tables: recordOf(filledText), files: recordOf(filledText), after: listOf(filledText) },
  ...{ output: filledText, overwrite: flag, outputFormat: oneOf(outputFormats) },
  ...{ minContainers: number, partitions: number, seed: number, priority: number },
  ...{ podTemplate: text, secrets: listOf(text), externals: listOf(text) },
  ...{ chaos: number, quorum: number, graceMs: number },
  ...resumeChecks,
};
