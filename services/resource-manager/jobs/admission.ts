// Checks a job against the files and the output folder that it names, so that a mistake is refused before anything starts.
import { hasCode, LockstepError } from "../../../base/errors.js";
import { entriesOf, pinnedFilesOf, type Submission } from "../../../cluster/records.js";
import { isKept, keys } from "../../../cluster/storage-layout.js";
import { checkTableSize, parseUploadUrl, pathsOf, tablesOf, type Upload } from "../../../cluster/submission.js";
import { modelFileAt, modelSideFile } from "../../../engine/scoring/model-location.js";
import { checkParams } from "../../../engine/runtime/params.js";
import { checkUnchanged, pinFile, pinInputs } from "../../../io/input/files/pin.js";
import type { PinnedFile } from "../../../io/input/files/pinned-file.js";
import { defaultPartitionCount } from "../../../io/input/files/split.js";
import { checkInputOptions } from "../../../io/input/records/options.js";
import { stagingFolder } from "../../../io/output/listing.js";
import { checkEmpty } from "../../../io/output/publish.js";
import { joinLocation } from "../../../io/storage/location.js";
import { loadBuiltin } from "../../../library/registry.js";
import type { CommandGroups, JobSpec } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";

/** A spec that can run, with the files that it will read. */
export type Admitted = Pick<Submission, "spec" | "inputs" | "files" | "tables" | "resumes">;

type StoredFile = Submission["inputs"][number];

/** A path of a spec, as the cluster will read it. */
interface Placed {
  readonly path: string;
  readonly upload: Upload | undefined;
}

/** A file as a submission holds it. An upload has left its place behind, and its URL says what that told of it. */
function asStored(file: PinnedFile, upload?: Upload): StoredFile {
  const { folders = [], isOutput = false } = upload ?? file;
  return { ...file, folders: [...folders], isOutput };
}

/** The files of the input, or of one table. */
async function pinDataSet(placed: readonly Placed[]): Promise<StoredFile[]> {
  const uploads = new Map(placed.map(({ path, upload }) => [path, upload]));
  return (await pinInputs([...uploads.keys()])).map((file) => asStored(file, uploads.get(file.path)));
}

/** Checks a new job against the files that it names. Its spec has passed `checkSpec`, and its uploads exist. */
export async function admit(context: ReplicaContext, jobId: string, spec: JobSpec): Promise<Admitted> {
  if (spec.commands) return withOutput(context, jobId, admitCommands(spec, spec.commands));
  const options = checkInputOptions(Object.fromEntries(entriesOf(spec.inputOptions)));
  const placed = await placeUploads(context, jobId, pathsOf(spec));
  // Each list takes its own paths off the front, in the order of `pathsOf`.
  const [inputPaths, filePaths] = [placed.splice(0, spec.inputs.length), placed.splice(0, spec.files.length)];
  const inputs = await pinDataSet(inputPaths);
  async function pinSideFile({ path }: Placed, at: number): Promise<StoredFile> {
    const isModel = spec.builtin !== "" && spec.files[at]!.name === modelSideFile;
    return asStored(await pinFile(isModel ? await modelFileAt(path) : path));
  }
  const files = await Promise.all(filePaths.map(pinSideFile));
  const tables = [];
  for (const name of tablesOf(spec).keys()) {
    const own = placed.filter((_, at) => spec.tables[at]!.name === name);
    const tableFiles = await pinDataSet(own);
    checkTableSize(name, tableFiles);
    tables.push({ name, files: tableFiles });
  }
  if (spec.builtin) {
    const builtin = await loadBuiltin(spec.builtin);
    const params = await checkParams(builtin.job.params, spec.paramsJson, spec.paramTexts);
    const named = new Map(spec.files.map(({ name }, at) => [name, files[at]!.path]));
    await builtin.check(params, { input: { files: inputs, options }, files: named });
  }
  const partitions = spec.partitions || defaultPartitionCount(inputs);
  const searched = [...spec.inputs, ...spec.tables.map(({ value }) => value)].filter((path) => !parseUploadUrl(path));
  return withOutput(context, jobId, { spec: { ...spec, partitions }, inputs, files, tables, resumes: [] }, searched);
}

/** A resumed job goes on from a commit of `old`, which is worth nothing if its files have changed. */
export async function admitResumed(
  context: ReplicaContext,
  jobId: string,
  spec: JobSpec,
  old: Submission,
): Promise<Admitted> {
  const { inputs, files, tables } = old;
  await checkUnchanged(pinnedFilesOf(old));
  return withOutput(context, jobId, { spec, inputs, files, tables, resumes: [old.jobId, ...old.resumes] });
}

/** A job of command groups is scheduled as a whole, with its own priority plus the highest of its groups. */
function admitCommands(spec: JobSpec, { groups }: CommandGroups): Admitted {
  const priority = spec.priority + Math.max(...groups.map((group) => group.priority));
  return { spec: { ...spec, priority }, inputs: [], files: [], tables: [], resumes: [] };
}

/** Copies each uploaded file into the job's folder in storage, and returns `paths` with the copies in their place. */
async function placeUploads(context: ReplicaContext, jobId: string, paths: readonly string[]): Promise<Placed[]> {
  const placed: Placed[] = [];
  for (const path of paths) {
    const upload = parseUploadUrl(path);
    const key = upload && `${keys.inputs(jobId)}/${placed.length}-${upload.id.slice(0, 12)}/${upload.name}`;
    if (key) await context.storage.copy(keys.upload(upload.id), key);
    placed.push({ path: key ? joinLocation(context.storageLocation, key) : path, upload });
  }
  return placed;
}

/**
 * Gives the job an output: the folder that it names, if that is safe and writable, or else one that the cluster keeps.
 */
async function withOutput(
  { world, machine, storageLocation }: ReplicaContext,
  jobId: string,
  admitted: Admitted,
  searchedInputs: readonly string[] = [],
): Promise<Admitted> {
  const { spec } = admitted;
  if (isKept(spec)) return { ...admitted, spec: { ...spec, keepOutput: true, output: "" } };
  const files = pinnedFilesOf(admitted).map(({ path }) => path);
  const output = await machine.resolveOutput(spec.output, { storage: storageLocation, files, inputs: searchedInputs });
  try {
    const folder = world.openOutput(output);
    if (!spec.overwrite) await checkEmpty(folder, spec.output);
    await folder.write(`${stagingFolder(jobId)}/writable`, "");
    await folder.remove(stagingFolder(jobId));
  } catch (error) {
    if (hasCode(error, "unavailable")) throw new LockstepError("invalid", `Cannot write to --output. ${error.message}`);
    throw error;
  }
  return { ...admitted, spec: { ...spec, output } };
}
