// Parses and checks the YAML file of a job of command groups, which docs/command-groups.md describes.
import { posix } from "node:path";
import { limits } from "../base/limits.js";
import { quote } from "../base/wording.js";
import { checkCommands, type CommandJob } from "../cluster/command-groups.js";
import type { CommandFile, CommandGroup, NamedText } from "../proto/generated/index.js";
import { JobFileError, readYaml, type Located, type Reader } from "./yaml.js";
import * as yaml from "./yaml.js";

/** A file that has yet to be read, from a `path` that starts at the job file's folder. */
export interface FileSource extends CommandFile {
  readonly path: string;
  readonly shouldUnpack: boolean;
  readonly line: number;
}

export interface JobFile extends CommandJob {
  readonly name: string | undefined;
  readonly timeoutMs: number | undefined;
  readonly commands: Omit<CommandJob["commands"], "groups"> & { groups: FileGroup[] };
}

type FileGroup = Omit<CommandGroup, "files"> & { files: FileSource[] };

const int32 = 2 ** 31 - 1;

const label: Reader<string> = (tree, key) => {
  const text = yaml.text(tree, key);
  if (text.length <= limits.nameLength && !/\p{Cc}/u.test(text)) return text;
  throw yaml.mismatch(tree, key, `one line of at most ${limits.nameLength} characters`);
};

const variables: Reader<Located<NamedText>[]> = (tree, key) =>
  Array.from(yaml.entriesOf(tree, key, "a map such as { MODE: fast }"), ([name, { keyLine, value }]) => ({
    value: { name, value: yaml.text(value, `The variable ${quote(name)}`) },
    line: keyLine,
  }));

/** A file is named by its path, unless that leads out of the job file's folder. */
function defaultName(path: string, shouldUnpack: boolean): string {
  const normal = posix.normalize(path).replace(/(?<=.)\/$/, "");
  const name = /^(\/|\.\.(\/|$))/.test(normal) ? posix.basename(normal) : normal;
  return shouldUnpack ? name.replace(/\.(zip|tgz|tar|tar\.gz)$/i, "") : name;
}

const fileFields = yaml.fields({ path: yaml.text, as: yaml.text, unpack: yaml.boolean });

const file: Reader<FileSource> = (tree, key) => {
  const { line } = tree;
  const given = tree.kind === "text" ? { path: { value: tree.text, line } } : fileFields(tree, key);
  const path = given.path?.value;
  if (!path || path.includes("\0")) throw new JobFileError(line, "A file needs a path.");
  const shouldUnpack = given.unpack?.value ?? false;
  const name = given.as?.value.replace(/^\.\/(?=.)|(?<=.)\/$/g, "") ?? defaultName(path, shouldUnpack);
  // Only the file system can tell whether it is a folder, and so an archive.
  return { path, shouldUnpack, line, name, upload: "", isArchive: true, isExecutable: false };
};

const shared = {
  cores: yaml.integer(1, limits.threads),
  memory: yaml.size,
  priority: yaml.integer(-int32, int32),
  env: variables,
  files: yaml.listOf(file, "a list such as [train.py, data]"),
};

const groupFields = yaml.fields({
  name: yaml.text,
  command: yaml.listOf(yaml.text, "a list of words such as [python3, train.py], since no shell reads it"),
  instances: yaml.integer(1, limits.containers),
  ...shared,
});

const jobFields = yaml.fields({
  name: label,
  groups: yaml.listOf(groupFields, 'a list, in which each group begins with "- "'),
  timeout: yaml.duration(1),
  toleratedFailures: yaml.integer(0, int32),
  stopGrace: yaml.duration(0),
  secrets: yaml.listOf(yaml.text, "a list of names such as [API_KEY]"),
  ...shared,
});

/** Throws nothing but a `JobFileError`. It reads none of the files that the job names. */
export function parseJobFile(bytes: Uint8Array): JobFile {
  const root = readYaml(bytes);
  const job = yaml.isAbsent(root) ? {} : jobFields(root, "A job file");
  /** The line of each field, under the name that `checkCommands` gives it. */
  const lines = new Map<string, number>();

  function take<Value>(field: string, given: Located<Value> | undefined): Value | undefined {
    if (given) lines.set(field, given.line);
    return given?.value;
  }

  function takeAll<Item>(field: string, items: readonly Located<Item>[] = []): Item[] {
    if (items[0]) lines.set(field, items[0].line);
    return items.map((item, index) => take(`${field}[${index}]`, item)!);
  }

  function toGroup({ value: group, line }: Located<ReturnType<typeof groupFields>>, index: number): FileGroup {
    const field = `groups[${index}]`;
    for (const each of ["", ".command", ".instances"]) lines.set(field + each, line);
    const own = group.files?.value ?? [];
    const replaced = new Set(own.map(({ value }) => value.name));
    const inherited = job.files?.value.filter(({ value }) => !replaced.has(value.name)) ?? [];
    const command = yaml.required(group.command, line, "This group needs a command, such as [python3, train.py].");
    return {
      name: take(`${field}.name`, yaml.required(group.name, line, "This group needs a name."))!,
      command: take(`${field}.command`, command)!.map(({ value }) => value),
      instances: take(`${field}.instances`, group.instances) ?? 1,
      cores: (group.cores ?? job.cores)?.value ?? 1,
      memoryBytes: take(`${field}.memoryBytes`, group.memory ?? job.memory) ?? 0,
      priority: take(`${field}.priority`, group.priority) ?? 0,
      env: takeAll(`${field}.env`, group.env?.value),
      files: takeAll(`${field}.files`, [...inherited, ...own]),
    };
  }

  const groups = take("groups", yaml.required(job.groups, root.line, "A job file needs groups: a list of commands."))!;
  // Each group gets a copy of the job's files, so these are counted first.
  const copies = groups.length * (job.files?.value.length ?? 0);
  if (copies > limits.jobFileNodes)
    throw new JobFileError(
      job.files!.line,
      `All groups together may have at most ${limits.jobFileNodes} files.`,
      "too-large",
    );
  const parsed: JobFile = {
    name: job.name?.value,
    timeoutMs: job.timeout?.value,
    priority: job.priority?.value ?? 0,
    env: takeAll("env", job.env?.value),
    secrets: takeAll("secrets", job.secrets?.value),
    commands: {
      groups: groups.map(toGroup),
      toleratedFailures: job.toleratedFailures?.value ?? 0,
      stopGraceMs: take("stopGraceMs", job.stopGrace),
    },
  };
  checkCommands(parsed, (field, message, code) => {
    throw new JobFileError(lines.get(field) ?? root.line, message, code);
  });
  return parsed;
}
