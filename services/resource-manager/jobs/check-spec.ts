// Checks what can be told from a job's spec alone, which may come from any client.
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { formatSize } from "../../../base/quantities.js";
import { quote } from "../../../base/wording.js";
import { checkCommands } from "../../../cluster/command-groups.js";
import {
  inspectorOptionsIn,
  isLocale,
  isTimeZone,
  localeCategories,
  reservedVariablePattern,
  variablePattern,
  whyTooLargeToStart,
} from "../../../cluster/job-environment.js";
import { namePattern } from "../../../cluster/storage-layout.js";
import { dependenciesOf, isPlainPath, parseJobPath, pathsOf } from "../../../cluster/submission.js";
import { isInsideFolder, outputFormats } from "../../../io/output/listing.js";
import { checkLocation } from "../../../io/storage/location.js";
import type { CommandGroups, JobSpec, NamedText } from "../../../proto/generated/index.js";

const uploadIdPattern = /^[0-9a-f]{64}$/;
const packagePattern = /^(@[a-z0-9~-][\w.~-]*\/)?[A-Za-z0-9~-][\w.~-]*$/;
const defaultStopGraceMs = 5_000;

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
    const isValid = name.length <= limits.nameLength && pattern.test(name);
    need(isValid, `${JSON.stringify(name)} is not a valid name for a ${what}.`);
    need(!seen.has(name), `The ${what} ${name} is given twice.`);
    seen.add(name);
  }
}

/** How deep a JSON value nests, counted no further than `left` levels. */
function depthOf(value: unknown, left: number): number {
  if (typeof value !== "object" || value === null || left === 0) return 0;
  return 1 + Object.values(value).reduce((deepest: number, child) => Math.max(deepest, depthOf(child, left - 1)), 0);
}

function checkParamsJson({ paramsJson: json, paramTexts }: Pick<JobSpec, "paramsJson" | "paramTexts">): void {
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
  const leastBytes = limits.minContainerBytes;
  need(memoryBytes === 0 || memoryBytes >= leastBytes, `--memory must be at least ${formatSize(leastBytes)}.`);
}

function checkPaths(spec: JobSpec): void {
  const { inputs, files, tables, output, overwrite, keepOutput, outputFormat } = spec;
  atMost(inputs.length, limits.listEntries, "inputs");
  checkNames(files, "side file", /^[\w.-]+$/);
  atMost(tables.length, limits.listEntries, "paths of tables");
  checkNames([...new Set(tables.map(({ name }) => name))], "table", /^[\w.-]+$/);
  if (spec.givenPaths) atMost(pathsOf(spec.givenPaths).length, 3 * limits.listEntries, "given paths");
  const read = pathsOf(spec).filter(isPlainPath);
  for (const path of [...read, ...(output ? [output] : [])]) checkLocation(path);
  need(output === "" || !keepOutput, "A job cannot have both an output folder and keep_output.");
  need(output !== "" || !overwrite, "--overwrite needs --output.");
  const isKnownFormat = outputFormats.some((format) => format === outputFormat);
  need(isKnownFormat, `--output-format must be one of ${outputFormats.join(", ")}.`);
}

function checkKeyAndTables({ builtin, inputs, partitionBy, tables }: JobSpec): void {
  need(!builtin || partitionBy === "", `${builtin} does not take --partition-by, which is for jobs of your own.`);
  need(!builtin || tables.length === 0, `${builtin} does not take --table, which is for jobs of your own.`);
  need(partitionBy === "" || inputs.length > 0, "--partition-by needs --input.");
  atMost(partitionBy.length, limits.nameLength, "characters in the name of its --partition-by column");
}

function checkInterceptors({ interceptors }: JobSpec): void {
  atMost(interceptors.length, limits.interceptors, "interceptors");
  for (const interceptor of interceptors) {
    need(
      uploadIdPattern.test(interceptor.bundle),
      "An interceptor's bundle is the 64 hex digits that Upload returned.",
    );
    checkParamsJson(interceptor);
  }
}

function checkDependencies(spec: JobSpec): void {
  const dependencies = dependenciesOf(spec);
  atMost(Math.max(dependencies.length, spec.after.length), limits.dependencies, "jobs to wait for");
  for (const jobId of dependencies) need(namePattern.test(jobId), `${quote(jobId)} is not a job's id.`);
  for (const path of pathsOf(spec)) {
    const name = parseJobPath(path)?.name;
    need(
      name === undefined || isInsideFolder(name),
      `${quote(path)} is not of the form job:JOB_ID or job:JOB_ID/NAME.`,
    );
  }
}

function checkLabels({ labels }: JobSpec): void {
  atMost(labels.length, limits.labels, "labels");
  checkNames(labels, "label", /^[\w./-]+$/);
  for (const { name, value } of labels) {
    atMost(Math.max(name.length, value.length), limits.labelLength, "characters in a label's name or value");
    need(!/\p{Cc}/u.test(value), `The label ${name} cannot hold control characters.`);
  }
}

function checkEnvironment({ env, secrets, externals }: JobSpec): void {
  checkNames([...env, ...secrets], "variable", variablePattern);
  checkNames(externals, "package", packagePattern);
  for (const { name, value } of env) need(!value.includes("\0"), `The variable ${name} holds a NUL character.`);
  for (const name of [...env.map((entry) => entry.name), ...secrets]) {
    need(!reservedVariablePattern.test(name), `A job cannot use the variable ${name}: that name is Lockstep's own.`);
  }
  need(
    env.every(({ name, value }) => name !== "NODE_OPTIONS" || inspectorOptionsIn(value).length === 0),
    "A job's NODE_OPTIONS cannot open an inspector, since whoever reaches its port can run code on the worker. " +
      "To debug the job, use `lockstep run --inspect-brk`.",
  );
  const tooLarge = whyTooLargeToStart(env);
  if (tooLarge) throw new LockstepError("too-large", `The job cannot start: ${tooLarge}. Pass large data with --file.`);
}

function checkRegionalSettings(spec: JobSpec): void {
  const { timeZone, locale } = spec;
  checkNames(spec.localeCategories, "locale category", new RegExp(`^(${localeCategories.join("|")})$`));
  for (const text of [locale, ...spec.localeCategories.map(({ value }) => value)]) {
    need(
      text === "" || isLocale(text),
      `${quote(text)} is not a locale. Name one such as de_DE.UTF-8, in LANG and LC_*, or in locale.`,
    );
  }
  need(
    timeZone === "" || isTimeZone(timeZone),
    `The cluster knows no time zone ${quote(timeZone)}. Name one such as Asia/Tokyo, in TZ or in time_zone.`,
  );
}

/** The fields of a spec that a job of command groups cannot have. */
const nonCommandFields = [
  ...(["inputs", "inputOptions", "files", "tables", "partitionBy", "outputFormat", "externals"] as const),
  ...(["partitions", "containers", "minContainers", "threads", "memoryBytes"] as const),
  ...(["seed", "maxSupersteps", "superstepTimeoutMs", "chaos", "quorum", "graceMs", "interceptors"] as const),
];

/** The spec's groups, with their defaults filled in. */
function checkedCommands(spec: JobSpec, given: CommandGroups): CommandGroups {
  const isSet = (value: JobSpec[(typeof nonCommandFields)[number]]): boolean =>
    Boolean(Array.isArray(value) ? value.length : value);
  const extra = ["", "{}"].includes(spec.paramsJson)
    ? nonCommandFields.find((field) => isSet(spec[field]))
    : "paramsJson";
  if (extra) throw new LockstepError("invalid", `A job of command groups cannot have the spec's ${extra}.`);
  const commands = {
    ...given,
    stopGraceMs: given.stopGraceMs ?? defaultStopGraceMs,
    groups: given.groups.map((group) => ({ ...group, instances: group.instances || 1, cores: group.cores || 1 })),
  };
  checkCommands({ ...spec, commands }, (field, message, code = "invalid") => {
    throw new LockstepError(code, `In ${field}: ${message}`);
  });
  for (const { upload, name } of commands.groups.flatMap(({ files }) => files)) {
    need(uploadIdPattern.test(upload), `The file ${JSON.stringify(name)} needs an id that Upload has returned.`);
  }
  return commands;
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
    interceptors: given.interceptors.map((each, at) => ({
      ...each,
      file: each.file || `number ${at + 1}`,
      paramsJson: each.paramsJson || "{}",
    })),
    ...(given.commands && { commands: checkedCommands(given, given.commands) }),
  };
  const kinds = [spec.builtin, spec.bundle, spec.commands].filter(Boolean);
  need(kinds.length === 1, "The spec must name a built-in job or a bundle, or have command groups.");
  need(!spec.bundle || uploadIdPattern.test(spec.bundle), "A bundle's id is the 64 hex digits that Upload returned.");
  atMost(spec.name.length, limits.nameLength, "characters in its name");
  atMost(spec.jobFile?.length ?? 0, limits.pathLength, "characters in the path of its file");
  need(!/\p{Cc}/u.test(spec.name), "A job's name cannot hold control characters.");
  for (const field of ["seed", "maxSupersteps", "memoryBytes", "timeoutMs", "superstepTimeoutMs"] as const) {
    need(Number.isSafeInteger(spec[field]), `The spec's ${field} must be below 2^53.`);
  }
  need(spec.chaos >= 0 && spec.chaos <= 1, "--chaos must be a probability from 0 to 1.");
  need(spec.quorum >= 0 && spec.quorum <= 1, "--quorum must be a share from 0 to 1.");
  need(spec.graceMs === 0 || spec.quorum > 0, "--grace needs --quorum.");
  need(spec.graceMs < 2 ** 31, "--grace must be under 24 days.");
  checkParamsJson(spec);
  checkSize(spec);
  checkPaths(spec);
  checkKeyAndTables(spec);
  checkInterceptors(spec);
  checkDependencies(spec);
  checkLabels(spec);
  checkEnvironment(spec);
  checkRegionalSettings(spec);
  return spec;
}
