// The flags that describe a job, for `run`, `submit` and `resume`.
import { Option, type Command } from "commander";
import { resumableFields, TypedParam, type JobOptions } from "../client/job-options.js";
import { outputFormats } from "../io/output/listing.js";
import { addInputOptions, inputOptionsFrom } from "./input-options.js";
import { duration, integer, jsonOrText, list, pairs, positiveDuration, share, size } from "./parse-values.js";

interface JobFlag {
  /** Its name among the client's options. */
  readonly key: keyof JobOptions;
  readonly option: Option;
}

function flag<Value>(
  key: keyof JobOptions,
  flags: string,
  description: string,
  parse?: (text: string, earlier: Value) => Value,
): JobFlag {
  const option = new Option(flags, description);
  return { key, option: parse ? option.argParser(parse) : option };
}

const groups = (): Record<string, JobFlag[]> => ({
  "Data:": [
    flag("inputs", "--input <path>", "a file, folder or glob (repeatable)", list),
    flag("files", "--file <name=path>", "a side file, for ctx.file (repeatable)", pairs(String)),
    flag("output", "--output <dir>", "the folder for what the job writes and saves"),
    flag("overwrite", "--overwrite", "replace what is in --output, once the new files are whole"),
    {
      key: "outputFormat",
      option: new Option("--output-format <format>", "of written records (default: jsonl)").choices(outputFormats),
    },
  ],
  "Size:": [
    flag("containers", "--containers <n>", "processes (default: as many as the largest worker holds)", integer(1)),
    flag("minContainers", "--min-containers <n>", "start with as few as this, and grow when there is room", integer(1)),
    flag("threads", "--threads <n>", "for each container, one core each (default: 1)", integer(1)),
    flag("memoryBytes", "--memory <size>", "for each container, such as 512Mi (default: no limit)", size),
    flag(
      "partitions",
      "--partitions <n>",
      "shares of the job (default: from the input's size, at least 8)",
      integer(1),
    ),
    flag(
      "priority",
      "--priority <n>",
      "a higher one goes first, and preempts a lower one (default: 0)",
      integer(1 - 2 ** 31, 2 ** 31 - 1),
    ),
  ],
  "Behaviour:": [
    flag(
      "params",
      "--param <key=value>",
      "text where the job's schema takes text, else JSON (repeatable)",
      pairs((text) => new TypedParam(text, jsonOrText(text))),
    ),
    flag("seed", "--seed <n>", "seeds ctx.random (default: 0)", integer(0)),
    flag("maxSupersteps", "--max-supersteps <n>", "ctx.isLast is true in the last one (default: no limit)", integer(1)),
    flag("name", "--name <name>", "a name for people"),
    flag("labels", "--label <name=value>", "for `lockstep jobs --label` (repeatable)", pairs(String)),
    flag("requestId", "--request-id <id>", "makes the command safe to repeat: the same id gives the same job"),
  ],
  "Failures:": [
    flag("timeoutMs", "--timeout <time>", "fail the job this long after its submission, such as 10m", positiveDuration),
    flag(
      "superstepTimeoutMs",
      "--superstep-timeout <time>",
      "fail the job if one superstep takes this long",
      positiveDuration,
    ),
    flag("quorum", "--quorum <share>", "let a superstep end with this share of partitions; gives up same bits", share),
    flag("graceMs", "--grace <time>", "how long to wait for the rest once there is a quorum (default: 0s)", duration),
    flag("chaos", "--chaos <probability>", "crash each partition's calls with this probability", share),
  ],
  "Surroundings:": [
    flag("env", "--env <key=value>", "an environment variable for the job's code (repeatable)", pairs(String)),
    flag("secrets", "--secret <name>", "a variable that the workers hold (repeatable)", list),
    flag("podTemplate", "--pod-template <name>", "run each container in a Kubernetes Pod, made from this template"),
    flag("externals", "--external <package>", "leave a package out of the bundle (repeatable)", list),
  ],
});

const resumeKeys = [...resumableFields, "env", "requestId"];

export function addJobFlags(command: Command): Command {
  for (const [heading, flags] of Object.entries(groups()))
    for (const { option } of flags) command.addOption(option.helpGroup(heading));
  return addInputOptions(command);
}

export function addResumeFlags(command: Command): Command {
  for (const { key, option } of Object.values(groups()).flat()) {
    option.description = option.description.replace(/ \(default: .*\)$/, "");
    if (resumeKeys.includes(key)) command.addOption(option.helpGroup("What may change (default: as in the old job):"));
  }
  return command;
}

/** The client's options, from commander's. A caller's trace comes in TRACEPARENT, as OpenTelemetry specifies. */
export function jobOptionsFrom(parsed: Record<string, unknown>): JobOptions {
  const given = Object.values(groups())
    .flat()
    .map(({ key, option }) => [key, parsed[option.attributeName()]]);
  return {
    ...(Object.fromEntries(given) as JobOptions),
    inputOptions: inputOptionsFrom(parsed),
    traceparent: process.env.TRACEPARENT,
  };
}
