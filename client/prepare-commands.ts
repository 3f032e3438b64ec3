// Prepares a job of command groups: reads its YAML file, and packs the files that it names.
import { createReadStream } from "node:fs";
import { basename, dirname, extname, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { LockstepError, messageOf } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { quote } from "../base/wording.js";
import { pack, type Packed } from "../io/archive.js";
import { checkOutputExcludes, checkOutsideInputs } from "../io/output/overlap.js";
import { sha256 } from "../io/storage/storage.js";
import type { CommandFile, JobSpecInit } from "../proto/generated/index.js";
import { parseJobFile, type FileSource, type JobFile } from "./job-file.js";
import type { JobOptions, PreparedJob } from "./job-options.js";
import { JobFileError } from "./yaml.js";

const inFile = (key: string): string => ` Set ${key} in the file.`;

/** The options of the other kinds of job, each with its flag and what to do instead. */
const inapplicable = {
  inputs: ["--input", inFile("files")],
  inputOptions: ["The options for reading input"],
  files: ["--file", inFile("files")],
  outputFormat: ["--output-format"],
  containers: ["--containers", inFile("instances")],
  minContainers: ["--min-containers", inFile("instances")],
  threads: ["--threads", inFile("cores")],
  memoryBytes: ["--memory", inFile("memory")],
  partitions: ["--partitions"],
  params: ["--param", " Use --env."],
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
    if (error instanceof LockstepError) throw new JobFileError(line, `${cannot} ${error.message}`, error.code);
    const isMissing = (error as NodeJS.ErrnoException).code === "ENOENT";
    throw new JobFileError(line, `${cannot} ${isMissing ? `There is no ${absolute}` : messageOf(error)}.`);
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
    if (source.name === "." && !isArchive)
      throw new JobFileError(source.line, 'Only a folder or an archive can be ".".');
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
    throw error instanceof JobFileError
      ? new LockstepError(error.code, `${path} line ${error.line}: ${error.message}`)
      : error;
  }
}
