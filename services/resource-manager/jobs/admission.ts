// Checks a job against the files and the output folder that it names, so that a mistake is refused before anything
// starts. A job that waits for others is checked as far as can be at its submission, and fully when its wait is over.
import { hasCode, LockstepError } from "../../../base/errors.js";
import { entriesOf, pinnedFilesOf, type Submission } from "../../../cluster/records.js";
import { isKept } from "../../../cluster/storage-layout.js";
import { isPlainPath, pathsOf } from "../../../cluster/submission.js";
import { checkParams } from "../../../engine/runtime/params.js";
import { checkSame } from "../../../io/input/files/pinned-file.js";
import { defaultPartitionCount } from "../../../io/input/files/split.js";
import { checkInputOptions, type CheckedOptions } from "../../../io/input/records/options.js";
import { stagingFolder } from "../../../io/output/listing.js";
import { checkEmpty } from "../../../io/output/publish.js";
import { loadBuiltin } from "../../../library/registry.js";
import type { JobSpec, NamedText } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import { Permissions } from "../teams/permissions.js";
import { pinFiles, plainFilesOf, type Owner, type PinnedFiles } from "./pinning.js";

/** A spec that can run, with the files that it will read. */
export type Admitted = Pick<Submission, "spec"> & PinnedFiles;

/** Checks a new job that waits for no other. Its spec has passed `checkSpec`, and its uploads exist. */
export async function admit(context: ReplicaContext, owner: Owner, given: JobSpec): Promise<Admitted> {
  const permissions = new Permissions(context, owner.team);
  const spec = withPriority(given);
  permissions.checkSpec(spec);
  const admitted = await withFiles(context, owner, spec);
  permissions.checkSize(admitted.spec);
  return { ...admitted, spec: await withOutput(context, owner, admitted.spec, pathsIn(admitted)) };
}

/** As `admit`, for a job that must wait. `sourceFolders` are the output folders of the jobs that it will read. */
export async function admitWaiting(
  context: ReplicaContext,
  owner: Owner,
  spec: JobSpec,
  sourceFolders: readonly string[],
): Promise<Admitted> {
  const permissions = new Permissions(context, owner.team);
  permissions.checkSpec(withPriority(spec));
  permissions.checkSize(spec);
  await permissions.checkReading(pathsOf(spec).filter(isPlainPath));
  inputOptionsOf(spec);
  if (spec.builtin) await checkParams((await loadBuiltin(spec.builtin)).job.params, spec.paramsJson, spec.paramTexts);
  // A job that is named in `after` may be the one that makes these files.
  const present = spec.after.length > 0 ? [] : pathsIn(await pinFiles(context, owner, withPlainPathsOnly(spec)));
  return {
    spec: await withOutput(context, owner, withPriority(spec), [...present, ...sourceFolders]),
    inputs: [],
    files: [],
    tables: [],
  };
}

/**
 * The rest of the checks, once all that a job has waited for has succeeded. A leader that has been replaced may get here
 * while the job runs, so this writes nothing to its output folder.
 */
export async function admitAfterWait(context: ReplicaContext, submission: Submission): Promise<Admitted> {
  const { team, spec } = submission;
  const admitted = await withFiles(context, submission, spec);
  new Permissions(context, team).checkSize(admitted.spec);
  if (isKept(spec)) return admitted;
  await resolveOutput(context, spec, pathsIn(admitted), searchedPathsOf(spec));
  if (!spec.overwrite) await checkEmpty(context.world.openOutput(spec.output), spec.output);
  return admitted;
}

/** A resumed job goes on from a commit of `old`, which is worth nothing if its files have changed. */
export async function admitResumed(
  context: ReplicaContext,
  owner: Owner,
  spec: JobSpec,
  old: Submission,
): Promise<Admitted> {
  const { inputs, files, tables } = old;
  // The team may have lost rights since the old job was accepted.
  const permissions = new Permissions(context, owner.team);
  permissions.checkSpec(spec);
  permissions.checkSize(spec);
  await permissions.checkReading(plainFilesOf(context, old, [old.jobId, ...old.resumes]));
  for (const file of pinnedFilesOf(old)) checkSame(file, await context.machine.lookUp(file.path));
  return { spec: await withOutput(context, owner, spec, pathsIn(old), []), inputs, files, tables };
}

const inputOptionsOf = (spec: JobSpec): CheckedOptions =>
  checkInputOptions(Object.fromEntries(entriesOf(spec.inputOptions)));

const pathsIn = (pinned: PinnedFiles): string[] => pinnedFilesOf(pinned).map(({ path }) => path);

/** The paths that a next run of the job would look through again. */
const searchedPathsOf = ({ inputs, tables }: JobSpec): string[] =>
  [...inputs, ...tables.map(({ value }) => value)].filter(isPlainPath);

function withPlainPathsOnly(spec: JobSpec): JobSpec {
  const plain = (entries: NamedText[]): NamedText[] => entries.filter(({ value }) => isPlainPath(value));
  return { ...spec, inputs: spec.inputs.filter(isPlainPath), files: plain(spec.files), tables: plain(spec.tables) };
}

/** A job of command groups is scheduled as a whole, with its own priority plus the highest of its groups. */
function withPriority(spec: JobSpec): JobSpec {
  if (!spec.commands) return spec;
  return { ...spec, priority: spec.priority + Math.max(...spec.commands.groups.map((group) => group.priority)) };
}

/** Pins the job's files, has a built-in check them, and fills in the count of partitions. */
async function withFiles(context: ReplicaContext, owner: Owner, spec: JobSpec): Promise<Admitted> {
  if (spec.commands) return { spec, inputs: [], files: [], tables: [] };
  const options = inputOptionsOf(spec);
  const pinned = await pinFiles(context, owner, spec);
  const { inputs, files } = pinned;
  if (spec.builtin) {
    const builtin = await loadBuiltin(spec.builtin);
    const params = await checkParams(builtin.job.params, spec.paramsJson, spec.paramTexts);
    const named = new Map(spec.files.map(({ name }, at) => [name, files[at]!.path]));
    await builtin.check(params, { input: { files: inputs, options }, files: named });
  }
  if (spec.partitionBy) await context.machine.findKeyColumn({ files: inputs, options }, spec.partitionBy);
  return { ...pinned, spec: { ...spec, partitions: spec.partitions || defaultPartitionCount(inputs) } };
}

function resolveOutput(
  { machine, storageLocation }: ReplicaContext,
  spec: JobSpec,
  files: readonly string[],
  inputs: readonly string[],
): Promise<string> {
  return machine.resolveOutput(spec.output, { storage: storageLocation, files, inputs });
}

/**
 * Gives the job an output: the folder that it names, if that is writable and clear of the `files` that it reads, or else
 * one that the cluster keeps.
 */
async function withOutput(
  context: ReplicaContext,
  owner: Owner,
  spec: JobSpec,
  files: readonly string[],
  searchedPaths = searchedPathsOf(spec),
): Promise<JobSpec> {
  if (isKept(spec)) return { ...spec, keepOutput: true, output: "" };
  await new Permissions(context, owner.team).checkWriting(spec.output);
  const output = await resolveOutput(context, spec, files, searchedPaths);
  try {
    const folder = context.world.openOutput(output);
    if (!spec.overwrite) await checkEmpty(folder, spec.output);
    await folder.write(`${stagingFolder(owner.jobId)}/writable`, "");
    await folder.remove(stagingFolder(owner.jobId));
  } catch (error) {
    if (hasCode(error, "unavailable")) throw new LockstepError("invalid", `Cannot write to --output. ${error.message}`);
    throw error;
  }
  return { ...spec, output };
}
