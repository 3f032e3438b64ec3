// The command line that submits a job again, made from what the cluster has stored of it.
import { parse } from "node:path";
import { formatDuration, formatSize, parseDuration, parseSize } from "../../../base/quantities.js";
import type { SpecParams } from "../../../client/job-options.js";
import { defaultLocale, defaultTimeZone } from "../../../cluster/job-environment.js";
import type { Submission } from "../../../cluster/records.js";
import { rowsFileName } from "../../../engine/values/row-lines.js";
import { defaultPartitionCount } from "../../../io/input/files/split.js";
import { inputOptionRules, type InputOptionName } from "../../../io/input/records/options.js";
import { outputFormats } from "../../../io/output/listing.js";
import type { JobSpec, NamedText } from "../../../proto/generated/index.js";

/** A flag, as in `--param depth=3`. */
export interface Setting {
  name: string;
  key?: string;
  /** Absent for a flag that takes none, and for a variable. */
  value?: string;
}

export interface Rerun {
  /** The built-in's name, or the job's file. */
  job: string;
  settings: Setting[];
  /** Those two, for a POSIX shell. */
  command: string;
  /** What the command needs, or cannot say. */
  notes: string[];
}

/** Whatever it holds, a shell reads it as one word of plain text. */
const shellWord = (text: string): string =>
  /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

const flag = (name: string, value: string | number | false): Setting[] =>
  value ? [{ name, value: String(value) }] : [];

const each = (name: string, values: readonly string[]): Setting[] => values.map((value) => ({ name, value }));

const pairs = (name: string, entries: readonly NamedText[]): Setting[] =>
  entries.map(({ name: key, value }) => ({ name, key, value }));

// The short forms are rounded, so they are used only where they are exact.
const duration = (ms: number): string | false =>
  ms > 0 && (parseDuration(formatDuration(ms)) === ms ? formatDuration(ms) : `${ms}ms`);
const size = (bytes: number): string | number => (parseSize(formatSize(bytes)) === bytes ? formatSize(bytes) : bytes);

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** A parameter is given as it was typed. Text that would be read as JSON gets JSON's quotes. */
function paramsOf({ paramsJson, paramTexts }: SpecParams): NamedText[] {
  return Object.entries(JSON.parse(paramsJson) as object).map(([name, value]) => {
    const typed = paramTexts.find((param) => param.name === name)?.value;
    return { name, value: typed ?? (typeof value === "string" && !isJson(value) ? value : JSON.stringify(value)) };
  });
}

function dataFlags(spec: JobSpec): Setting[] {
  const { inputs, files, tables, output } = spec.givenPaths ?? spec;
  return [
    ...each("--input", inputs),
    ...spec.inputOptions.map(({ name, value }) => ({ name: inputOptionRules[name as InputOptionName].flag, value })),
    ...flag("--partition-by", spec.partitionBy),
    ...pairs("--table", tables),
    ...pairs("--file", files),
    ...pairs("--param", paramsOf(spec)),
    ...flag("--output", output),
    ...(spec.overwrite ? [{ name: "--overwrite" }] : []),
    ...flag("--output-format", spec.outputFormat !== outputFormats[0] && spec.outputFormat),
  ];
}

function sizeFlags({ spec, inputs, isWaiting }: Submission): Setting[] {
  const hasOwnPartitions = isWaiting || spec.partitions !== defaultPartitionCount(inputs);
  // The stored priority of command groups includes that of the highest group.
  const groupPriority = spec.commands ? Math.max(...spec.commands.groups.map(({ priority }) => priority)) : 0;
  return [
    ...flag("--containers", spec.containers),
    ...flag("--min-containers", spec.minContainers),
    ...flag("--threads", spec.threads > 1 && spec.threads),
    ...flag("--memory", size(spec.memoryBytes)),
    ...flag("--partitions", hasOwnPartitions && spec.partitions),
    ...flag("--priority", spec.priority - groupPriority),
  ];
}

function otherFlags(spec: JobSpec): Setting[] {
  const usualName = spec.bundle ? parse(spec.jobFile ?? "").name : spec.builtin;
  return [
    ...flag("--seed", spec.seed),
    ...flag("--max-supersteps", spec.maxSupersteps),
    ...each("--after", spec.after),
    ...flag("--name", spec.name !== usualName && spec.name),
    ...pairs("--label", spec.labels),
    ...spec.interceptors.flatMap((interceptor) => [
      ...flag("--interceptor", interceptor.file),
      ...pairs("--interceptor-param", paramsOf(interceptor)),
    ]),
    ...flag("--timeout", duration(spec.timeoutMs)),
    ...flag("--superstep-timeout", duration(spec.superstepTimeoutMs)),
    ...flag("--quorum", spec.quorum),
    ...flag("--grace", duration(spec.graceMs)),
    ...flag("--chaos", spec.chaos),
    // The variables of command groups mostly come from their file.
    ...(spec.commands ? [] : spec.env.map(({ name }) => ({ name: "--env", key: name }))),
    ...each("--secret", spec.secrets),
    ...flag("--pod-template", spec.podTemplate),
    ...each("--external", spec.externals),
  ];
}

/** A job takes its time zone and locale from the variables of whoever submits it. */
function regionalVariables({ timeZone, locale, localeCategories }: JobSpec): string[] {
  return [
    ...(timeZone && timeZone !== defaultTimeZone ? [{ name: "TZ", value: timeZone }] : []),
    ...(locale && locale !== defaultLocale ? [{ name: "LANG", value: locale }] : []),
    ...localeCategories,
  ].map(({ name, value }) => `${name}=${shellWord(value)}`);
}

/** A variable's name is safe in a shell, which refuses the command if it lacks that variable. */
function shellFlag({ name, key, value }: Setting): string {
  if (value === undefined) return key === undefined ? name : `${name} "${key}=\${${key}?}"`;
  return `${name} ${shellWord(key === undefined ? value : `${key}=${value}`)}`;
}

function notesOn(spec: JobSpec): string[] {
  const { inputs, output } = spec.givenPaths ?? spec;
  const variables = spec.env.map(({ name }) => name).join(", ");
  const envAdvice = spec.commands ? "Add those that came from --env" : "Set them in your shell";
  return [
    !spec.builtin && !spec.jobFile && "The cluster was not told the job's file. Put its path in place of JOB_FILE.",
    output !== "" && !spec.overwrite && "If its --output holds files by now, choose another or add --overwrite.",
    inputs.includes("-") && "Pipe the same data into it.",
    inputs.includes(rowsFileName) && `Its rows came from a program. Save them as ${rowsFileName}.`,
    variables !== "" && `The values of its variables are not shown (${variables}). ${envAdvice}.`,
  ].filter((note) => note !== false);
}

export function rerunOf(submission: Submission): Rerun {
  const { spec } = submission;
  const job = spec.builtin || spec.jobFile || "JOB_FILE";
  const settings = [...dataFlags(spec), ...sizeFlags(submission), ...otherFlags(spec)];
  const start = [...regionalVariables(spec), "lockstep submit", shellWord(job)].join(" ");
  return { job, settings, command: [start, ...settings.map(shellFlag)].join(" \\\n  "), notes: notesOn(spec) };
}
