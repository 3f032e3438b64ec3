import type { JobSpec, NamedText } from "../../proto/generated/index.js";
import { quoted } from "../../sdk/commands/check.js";
import { LockstepError } from "../../sdk/errors.js";
import { limits } from "../../sdk/limits.js";
import { checkLocation } from "../../sdk/location.js";
import { outputFormats } from "../../sdk/output/names.js";
import { formatSize } from "../../sdk/quantities.js";
import { isLocale, isTimeZone, localeCategories } from "../../sdk/regional-settings.js";
import { parseUploadUrl } from "../../sdk/upload-url.js";
import { reservedVariablePattern, variablePattern, whyTooLargeToStart } from "../../sdk/variables.js";
import { checkedCommands } from "./command-admission.js";

const packagePattern = /^(@[a-z0-9~-][\w.~-]*\/)?[A-Za-z0-9~-][\w.~-]*$/;
/** Below this, Node itself does not fit. */
const minMemoryBytes = 128 * 2 ** 20;

function need(isMet: boolean, message: string): asserts isMet {
  if (!isMet) throw new LockstepError("invalid", message);
}

function atMost(count: number, limit: number, what: string): void {
  if (count > limit)
    throw new LockstepError("too-large", `A job may have at most ${limit} ${what}, and this one has ${count}.`);
}

function checkNames(entries: readonly (string | NamedText)[], what: string, pattern: RegExp): void {
  atMost(entries.length, limits.listEntries, `${what}s`);
  const seen = new Set<string>();
  for (const name of entries.map((entry) => (typeof entry === "string" ? entry : entry.name))) {
    need(
      name.length <= limits.nameLength && pattern.test(name),
      `${JSON.stringify(name)} is not a valid name for a ${what}.`,
    );
    need(!seen.has(name), `The ${what} ${name} is given twice.`);
    seen.add(name);
  }
}

function depthOf(value: unknown, left: number): number {
  if (typeof value !== "object" || value === null || left === 0) return 0;
  return 1 + Object.values(value).reduce((deepest: number, child) => Math.max(deepest, depthOf(child, left - 1)), 0);
}

function checkParams({ paramsJson: json, paramTexts }: JobSpec): void {
  atMost(Buffer.byteLength(json), limits.paramsBytes, "bytes of parameters");
  let params: unknown;
  try {
    params = JSON.parse(json);
  } catch (error) {
    throw new LockstepError("invalid", `The parameters are not JSON: ${(error as Error).message}.`);
  }
  need(
    typeof params === "object" && params !== null && !Array.isArray(params),
    "The parameters must be a JSON object.",
  );
  if (depthOf(params, limits.paramsDepth + 1) > limits.paramsDepth) {
    throw new LockstepError("too-large", `The parameters may nest at most ${limits.paramsDepth} levels deep.`);
  }
  atMost(paramTexts.length, limits.listEntries, "parameters from a command line");
  const names = new Set(Object.keys(params));
  for (const { name } of paramTexts) {
    need(names.delete(name), `param_texts names ${JSON.stringify(name)} twice, or params_json lacks it.`);
  }
}

function checkSize({ partitions, containers, minContainers, threads, memoryBytes }: JobSpec): void {
  atMost(partitions, limits.partitions, "partitions");
  atMost(Math.max(containers, minContainers), limits.containers, "containers");
  atMost(threads, limits.threads, "threads in a container");
  need(containers === 0 || minContainers <= containers, "--min-containers is more than --containers.");
  need(memoryBytes === 0 || memoryBytes >= minMemoryBytes, `--memory must be at least ${formatSize(minMemoryBytes)}.`);
}

function checkPaths({ inputs, files, output, overwrite, keepOutput, outputFormat }: JobSpec): void {
  atMost(inputs.length, limits.listEntries, "inputs");
  checkNames(files, "side file", /^[\w.-]+$/);
  const read = [...inputs, ...files.map(({ value }) => value)].filter((path) => !parseUploadUrl(path));
  for (const path of [...read, ...(output ? [output] : [])]) checkLocation(path);
  need(output === "" || !keepOutput, "A job cannot have both an output folder and keep_output.");
  need(output !== "" || !overwrite, "--overwrite needs --output.");
  need(
    outputFormats.some((format) => format === outputFormat),
    `--output-format must be ${outputFormats.join(" or ")}.`,
  );
}

function checkLabels({ labels }: JobSpec): void {
  atMost(labels.length, limits.labels, "labels");
  checkNames(labels, "label", /^[\w./-]+$/);
  for (const { name, value } of labels) {
    atMost(Math.max(name.length, value.length), limits.labelLength, "characters in a label's name or value");
    need(!/\p{Cc}/u.test(value), `The label ${name} cannot hold control characters.`);
  }
}

function checkSurroundings({ env, secrets, externals }: JobSpec): void {
  checkNames([...env, ...secrets], "variable", variablePattern);
  checkNames(externals, "package", packagePattern);
  for (const { name, value } of env) need(!value.includes("\0"), `The variable ${name} holds a NUL character.`);
  for (const name of [...env.map((entry) => entry.name), ...secrets]) {
    need(!reservedVariablePattern.test(name), `A job cannot use the variable ${name}: that name is Lockstep's own.`);
  }
  const tooLarge = whyTooLargeToStart(env);
  if (tooLarge) throw new LockstepError("too-large", `The job cannot start: ${tooLarge}. Pass large data with --file.`);
}

function checkRegionalSettings(spec: JobSpec): void {
  const { timeZone, locale } = spec;
  checkNames(spec.localeCategories, "locale category", new RegExp(`^(${localeCategories.join("|")})$`));
  for (const text of [locale, ...spec.localeCategories.map(({ value }) => value)]) {
    need(
      text === "" || isLocale(text),
      `${quoted(text)} is not a locale. Name one such as de_DE.UTF-8, in LANG and LC_*, or in locale.`,
    );
  }
  need(
    timeZone === "" || isTimeZone(timeZone),
    `The cluster knows no time zone ${quoted(timeZone)}. Name one such as Asia/Tokyo, in TZ or in time_zone.`,
  );
}

/** The spec with its defaults filled in, except those that depend on the input or the cluster. */
export function checkSpec(given: JobSpec | null): JobSpec {
  need(given !== null, "The request has no spec.");
  const spec = {
    ...given,
    name: given.name || given.builtin || "job",
    paramsJson: given.paramsJson || "{}",
    outputFormat: given.outputFormat || outputFormats[0],
    threads: given.threads || 1,
    ...(given.commands && { commands: checkedCommands(given, given.commands) }),
  };
  const kinds = [spec.builtin, spec.bundle, spec.commands].filter(Boolean);
  need(kinds.length === 1, "The spec must name a built-in job or a bundle, or have command groups.");
  need(!spec.bundle || /^[0-9a-f]{64}$/.test(spec.bundle), "A bundle's id is the 64 hex digits that Upload returned.");
  atMost(spec.name.length, limits.nameLength, "characters in its name");
  need(!/\p{Cc}/u.test(spec.name), "A job's name cannot hold control characters.");
  for (const field of ["seed", "maxSupersteps", "memoryBytes", "timeoutMs", "superstepTimeoutMs"] as const) {
    need(Number.isSafeInteger(spec[field]), `The spec's ${field} must be below 2^53.`);
  }
  need(spec.chaos >= 0 && spec.chaos <= 1, "--chaos must be a probability from 0 to 1.");
  need(spec.quorum >= 0 && spec.quorum <= 1, "--quorum must be a share from 0 to 1.");
  need(spec.graceMs === 0 || spec.quorum > 0, "--grace needs --quorum.");
  need(spec.graceMs < 2 ** 31, "--grace must be under 24 days.");
  checkParams(spec);
  checkSize(spec);
  checkPaths(spec);
  checkLabels(spec);
  checkSurroundings(spec);
  checkRegionalSettings(spec);
  return spec;
}
