// The YAML file of a job of command groups, which docs/command-groups.md describes: it is parsed and checked, and then
// the files that it names are packed.
import { createReadStream } from "node:fs";
import { basename, dirname, extname, posix, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { LockstepError, messageOf } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { quote } from "../base/wording.js";
import { checkCommands, type CommandJob } from "../cluster/command-groups.js";
import { pack, type Packed } from "../io/archive.js";
import { checkOutputExcludes, checkOutsideInputs } from "../io/output/overlap.js";
import { sha256 } from "../io/storage/storage.js";
import type { CommandFile, CommandGroup, JobSpecInit, NamedText } from "../proto/generated/index.js";
import type { JobOptions, PreparedJob } from "./job-options.js";
import { YamlError, readYaml, type Located, type Reader } from "./yaml.js";
import * as yaml from "./yaml.js";

/** A file that has yet to be read, from a `path` that starts at the job file's folder. */
interface FileSource extends CommandFile {
  readonly path: string;
  readonly shouldUnpack: boolean;
  readonly line: number;
}

interface JobFile extends CommandJob {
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
  if (!path || path.includes("\0")) throw new YamlError(line, "A file needs a path.");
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

/** Throws nothing but a `YamlError`. It reads none of the files that the job names. */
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
    throw new YamlError(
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
    throw new YamlError(lines.get(field) ?? root.line, message, code);
  });
  return parsed;
}

const inFile = (key: string): string => ` Set ${key} in the file.`;

/** The options of the other kinds of job, each with its flag and what to do instead. */
const inapplicable = {
  inputs: ["--input", inFile("files")],
  inputOptions: ["The options for reading input"],
  files: ["--file", inFile("files")],
  tables: ["--table", inFile("files")],
  partitionBy: ["--partition-by"],
  outputFormat: ["--output-format"],
  containers: ["--containers", inFile("instances")],
  minContainers: ["--min-containers", inFile("instances")],
  threads: ["--threads", inFile("cores")],
  memoryBytes: ["--memory", inFile("memory")],
  partitions: ["--partitions"],
  params: ["--param", " Use --env."],
  interceptors: ["--interceptor", " It has no supersteps, and runs no JavaScript of its own."],
  seed: ["--seed"],
  maxSupersteps: ["--max-supersteps"],
  superstepTimeoutMs: ["--superstep-timeout", " Use --timeout."],
  quorum: ["--quorum"],
  graceMs: ["--grace", inFile("stopGrace")],
  chaos: ["--chaos"],
  externals: ["--external"],
} satisfies { [Key in keyof JobOptions]: [flag: string, advice?: string] };

const isGiven = (value: unknown): boolean =>
  typeof value === "object" && value !== null ? Object.values(value).some(isGiven) : value !== undefined;

function refuseInapplicable(options: JobOptions): void {
  if (options.rows)
    throw new LockstepError("invalid", `rows cannot be used with a job of command groups.${inFile("files")}`);
  for (const [key, [flag, advice = ""]] of Object.entries(inapplicable)) {
    if (isGiven(options[key as keyof JobOptions]))
      throw new LockstepError("invalid", `${flag} cannot be used with a job of command groups.${advice}`);
  }
}

async function packSource({ path, shouldUnpack, line }: FileSource, folder: string): Promise<Packed> {
  const absolute = resolve(folder, path);
  try {
    return await pack(absolute, shouldUnpack);
  } catch (error) {
    const cannot = `Cannot use ${quote(path)}.`;
    if (error instanceof LockstepError) throw new YamlError(line, `${cannot} ${error.message}`, error.code);
    const isMissing = (error as NodeJS.ErrnoException).code === "ENOENT";
    throw new YamlError(line, `${cannot} ${isMissing ? `There is no ${absolute}` : messageOf(error)}.`);
  }
}

/** The options override the file, and `--env` also overrides a group's own variables. */
async function toPrepared(file: JobFile, path: string, given: JobSpecInit): Promise<PreparedJob> {
  const env = given.env ?? [];
  const overridden = new Set([...env.map(({ name }) => name), ...(given.secrets ?? [])]);
  const isKept = ({ name = "" }): boolean => !overridden.has(name);
  if (given.output) {
    const files = file.commands.groups.flatMap((group) => group.files);
    const sources = [...new Set(files.map((source) => resolve(dirname(path), source.path)))];
    await checkOutputExcludes(given.output, "the input", sources);
    await checkOutsideInputs(given.output, sources);
  }
  const packed = new Map<string, Packed & { upload: string }>();

  async function toFile(source: FileSource): Promise<CommandFile> {
    const key = `${source.shouldUnpack}:${source.path}`;
    if (!packed.has(key)) {
      const content = await packSource(source, dirname(path));
      packed.set(key, { ...content, upload: await sha256(content.bytes) });
    }
    const { upload, isArchive, isExecutable } = packed.get(key)!;
    if (source.name === "." && !isArchive) throw new YamlError(source.line, 'Only a folder or an archive can be ".".');
    return { name: source.name, upload, isArchive, isExecutable };
  }

  const groups = [];
  for (const group of file.commands.groups) {
    const files: CommandFile[] = [];
    for (const source of group.files) files.push(await toFile(source));
    groups.push({ ...group, env: group.env.filter(isKept), files });
  }
  const spec = {
    ...given,
    name: given.name ?? file.name ?? basename(path, extname(path)),
    timeoutMs: given.timeoutMs ?? file.timeoutMs,
    priority: given.priority ?? file.priority,
    env: [...file.env.filter(isKept), ...env],
    secrets: [...new Set([...file.secrets, ...(given.secrets ?? [])])],
    commands: { ...file.commands, groups },
  };
  return { spec, uploads: [...packed.values()].map(({ bytes }) => bytes) };
}

/** Reads a YAML job file, and the files that it names. `spec` is made from `options`. */
export async function prepareCommands(path: string, options: JobOptions, spec: JobSpecInit): Promise<PreparedJob> {
  refuseInapplicable(options);
  // One byte more than is allowed shows that the file is too large.
  const bytes = await buffer(createReadStream(path, { end: limits.jobFileBytes })).catch((error: unknown) => {
    throw new LockstepError("invalid", `Cannot read ${path}: ${messageOf(error)}.`);
  });
  try {
    return await toPrepared(parseJobFile(bytes), path, spec);
  } catch (error) {
    throw error instanceof YamlError ? error.inFile(path) : error;
  }
}
