// The flags that describe a job, for `run`, `submit` and `resume`.
import { InvalidArgumentError, Option, type Command } from "commander";
import { resumableFields, TypedParam, type JobOptions } from "../client/job-options.js";
import { inputOptionNames, inputOptionRules, type InputOptionName } from "../io/input/records/options.js";
import { outputFormats } from "../io/output/listing.js";
import { duration, integer, jsonOrText, list, pairs, positiveDuration, share, size } from "./parse-values.js";

function flag<Value>(flags: string, description: string, parse?: (text: string, earlier: Value) => Value): Option {
  const option = new Option(flags, description);
  return parse ? option.argParser(parse) : option;
}

const params = pairs((text) => new TypedParam(text, jsonOrText(text)));

interface InterceptorFlag {
  readonly file: string;
  params?: Record<string, TypedParam>;
}

const interceptorList = (file: string, earlier: InterceptorFlag[] = []): InterceptorFlag[] => [...earlier, { file }];

/** It has no value of its own, and adds to the `--interceptor` that came before it. */
const interceptorParamFlag = (command: Command): Option =>
  flag("--interceptor-param <key=value>", "as --param, for the --interceptor before it (repeatable)", (text) => {
    const latest = (command.getOptionValue("interceptor") as InterceptorFlag[] | undefined)?.at(-1);
    if (!latest) throw new InvalidArgumentError("It must come after the --interceptor that it is for.");
    latest.params = params(text, latest.params);
  });

/** The flags under each heading of the help, by their names among the client's options. */
const groups = (): Record<string, { [Key in keyof JobOptions]: Option }> => ({
  "Data:": {
    inputs: flag("--input <path>", "a file, folder or glob, job:JOB_ID, or - for standard input (repeatable)", list),
    partitionBy: flag("--partition-by <column>", "give all rows with one value in this column to one partition"),
    tables: flag("--table <name=path>", "a small second input, for ctx.table (repeatable)", pairs(String)),
    files: flag("--file <name=path>", "a side file, for ctx.file (repeatable)", pairs(String)),
    output: flag("--output <dir>", "the folder for what the job writes and saves"),
    overwrite: flag("--overwrite", "replace what is in --output, once the new files are whole"),
    outputFormat: flag("--output-format <format>", "of written records (default: jsonl)").choices(outputFormats),
  },
  "Size:": {
    containers: flag("--containers <n>", "processes (default: as many as the largest worker holds)", integer(1)),
    minContainers: flag("--min-containers <n>", "start with as few as this, and grow when there is room", integer(1)),
    threads: flag("--threads <n>", "for each container, one core each (default: 1)", integer(1)),
    memoryBytes: flag(
      "--memory <size>",
      "for each container, such as 512Mi (default: no limit, and it spills past its share)",
      size,
    ),
    partitions: flag("--partitions <n>", "shares of the job (default: from the input's size, at least 8)", integer(1)),
    priority: flag(
      "--priority <n>",
      "a higher one goes first, and preempts a lower one (default: 0)",
      integer(1 - 2 ** 31, 2 ** 31 - 1),
    ),
  },
  "Behaviour:": {
    params: flag("--param <key=value>", "text where the job's schema takes text, else JSON (repeatable)", params),
    seed: flag("--seed <n>", "seeds ctx.random (default: 0)", integer(0)),
    maxSupersteps: flag("--max-supersteps <n>", "ctx.isLast is true in the last one (default: no limit)", integer(1)),
    after: flag("--after <job-id>", "start once that job has succeeded (repeatable)", list),
    name: flag("--name <name>", "a name for people"),
    labels: flag("--label <name=value>", "for `lockstep jobs --label` (repeatable)", pairs(String)),
    requestId: flag("--request-id <id>", "makes the command safe to repeat: the same id gives the same job"),
    interceptors: flag("--interceptor <file>", "hooks around the job and its supersteps (repeatable)", interceptorList),
  },
  "Failures:": {
    timeoutMs: flag("--timeout <time>", "fail the job this long after its submission, such as 10m", positiveDuration),
    superstepTimeoutMs: flag(
      "--superstep-timeout <time>",
      "fail the job if one superstep takes this long",
      positiveDuration,
    ),
    quorum: flag("--quorum <share>", "let a superstep end with this share of partitions; gives up same bits", share),
    graceMs: flag("--grace <time>", "how long to wait for the rest once there is a quorum (default: 0s)", duration),
    chaos: flag("--chaos <probability>", "crash each partition's calls with this probability", share),
  },
  "Surroundings:": {
    env: flag("--env <key=value>", "an environment variable for the job's code (repeatable)", pairs(String)),
    secrets: flag("--secret <name>", "a variable that the workers hold (repeatable)", list),
    podTemplate: flag("--pod-template <name>", "run each container in a Kubernetes Pod, made from this template"),
    externals: flag("--external <package>", "leave a package out of the bundle (repeatable)", list),
  },
});

const allFlags = (): [key: string, option: Option][] => Object.values(groups()).flatMap((each) => Object.entries(each));

const inputHelp: Record<InputOptionName, readonly [placeholder: string, description: string]> = {
  format: ["format", "csv, tsv, jsonl, libsvm, parquet or arrow (default: from each file)"],
  delimiter: ["name", "comma, semicolon, tab, pipe or space (default: from each file)"],
  decimal: ["mark", "point or comma; the other then groups thousands (default: from each file)"],
  dateOrder: ["order", "day-first, month-first or year-first, for dates such as 01/02/24 (default: from each file)"],
  headerLine: ["n", "the line that holds the header; those above it are skipped (default: from each file)"],
  columnNames: ["a,b,...", "names for a file without a header; with --header-line, they replace its names"],
  totals: ["action", "on a row that may hold totals: skip or keep (default: skip if sure, or else stop)"],
  comments: ["which", "of an edge list's lines that start with # or %: all or none (default: from each file)"],
  encoding: ["name", `the text's encoding (default: ${inputOptionRules.encoding.fallback})`],
  missing: [
    "action",
    "on a missing value: error, skip (the row) or fill=NUMBER (default: error, but models handle it)",
  ],
  missingValues: ["a,b,...", `words that mean a missing value (default: ${inputOptionRules.missingValues.fallback})`],
  maxRecordSize: ["size", `the longest record or line (default: ${inputOptionRules.maxRecordSize.fallback})`],
};

function inputOption(name: InputOptionName): Option {
  const [placeholder, description] = inputHelp[name];
  return new Option(`${inputOptionRules[name].flag} <${placeholder}>`, description).helpGroup("Reading input:");
}

const resumeKeys = [...resumableFields, "env", "requestId"];

export function addJobFlags(command: Command): Command {
  for (const [heading, flags] of Object.entries(groups()))
    for (const option of Object.values(flags)) command.addOption(option.helpGroup(heading));
  command.addOption(interceptorParamFlag(command).helpGroup("Behaviour:"));
  for (const name of inputOptionNames) command.addOption(inputOption(name));
  return command;
}

export function addResumeFlags(command: Command): Command {
  for (const [key, option] of allFlags()) {
    option.description = option.description.replace(/ \(default: .*\)$/, "");
    if (resumeKeys.includes(key)) command.addOption(option.helpGroup("What may change (default: as in the old job):"));
  }
  return command;
}

/** The client's options, from commander's. A caller's trace comes in TRACEPARENT, as OpenTelemetry specifies. */
export function jobOptionsFrom(parsed: object): JobOptions {
  const valueOf = (option: Option): unknown => Reflect.get(parsed, option.attributeName());
  return {
    ...(Object.fromEntries(allFlags().map(([key, option]) => [key, valueOf(option)])) as JobOptions),
    inputOptions: Object.fromEntries(inputOptionNames.map((name) => [name, valueOf(inputOption(name))])),
    traceparent: process.env.TRACEPARENT,
  };
}
