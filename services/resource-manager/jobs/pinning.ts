// Finds the files that a job's inputs, side files and tables stand for: paths, uploads and other jobs' output.
import { LockstepError } from "../../../base/errors.js";
import { someOf } from "../../../base/wording.js";
import { pinnedFilesOf, type Submission } from "../../../cluster/records.js";
import { keys, uploadName } from "../../../cluster/storage-layout.js";
import {
  checkTableSize,
  isPlainPath,
  parseJobPath,
  parseUploadUrl,
  pathsOf,
  tablesOf,
  type JobPath,
  type Upload,
} from "../../../cluster/submission.js";
import { modelFileAt, modelFileName, modelSideFile } from "../../../engine/scoring/model-location.js";
import { pinFile, pinInputs } from "../../../io/input/files/pin.js";
import type { PinnedFile } from "../../../io/input/files/pinned-file.js";
import { containsPath } from "../../../io/output/overlap.js";
import { joinLocation } from "../../../io/storage/location.js";
import type { JobSpec } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import { Permissions } from "../teams/permissions.js";
import { OutputFiles } from "./job-output.js";

export type PinnedFiles = Pick<Submission, "inputs" | "files" | "tables">;

/** The job that is being admitted, and its team. */
export type Owner = Pick<Submission, "jobId" | "team">;

type StoredFile = Submission["inputs"][number];

/** A path of a spec, with an upload's copy in place of its URL. */
interface Placed {
  readonly path: string;
  readonly upload: Upload | undefined;
}

/** A file as a submission holds it. An upload has left its place behind, and its URL says what that told of it. */
function asStored(file: PinnedFile, upload?: Upload): StoredFile {
  const { folders = [], isOutput = false } = upload ?? file;
  return { ...file, folders: [...folders], isOutput };
}

/** Copies each uploaded file into the job's folder in storage. */
async function placeUploads(
  context: ReplicaContext,
  { jobId, team }: Owner,
  paths: readonly string[],
): Promise<Placed[]> {
  const placed: Placed[] = [];
  for (const path of paths) {
    const upload = parseUploadUrl(path);
    const key = upload && `${keys.inputs(jobId)}/${placed.length}-${upload.id.slice(0, 12)}/${upload.name}`;
    if (key) await context.storage.copy(keys.upload(uploadName(team, upload.id)), key);
    placed.push({ path: key ? joinLocation(context.storageLocation, key) : path, upload });
  }
  return placed;
}

function unusableOutput({ jobId, files }: OutputFiles, problem: string): LockstepError {
  if (files.length === 0) return new LockstepError("invalid", `Job ${jobId} ${problem}: its output is empty.`);
  const names = someOf(files.map(({ name }) => name));
  return new LockstepError(
    "invalid",
    `Job ${jobId} ${problem}. Its output holds ${names}. Name a file as job:${jobId}/NAME.`,
  );
}

/** A name in an output is read as its path would be, so the folders below it give columns. */
async function pinNamedOutput(output: OutputFiles, name: string): Promise<PinnedFile[]> {
  const named = output.files.filter((file) => `${file.name}/`.startsWith(`${name}/`));
  if (named.length === 0) throw unusableOutput(output, `has no file ${name}`);
  const intact = new Map((await output.pin(named)).map((file) => [file.path, file]));
  const found = await pinInputs([joinLocation(output.location, name)]);
  return found.flatMap((file) => {
    const pin = intact.get(file.path);
    return pin ? { ...file, sizeBytes: pin.sizeBytes, version: pin.version } : [];
  });
}

async function pinOutputData(context: ReplicaContext, { jobId, name }: JobPath): Promise<StoredFile[]> {
  const output = await OutputFiles.open(context, jobId);
  if (name === undefined && output.recordsFiles.length === 0) throw unusableOutput(output, "wrote no records");
  const files = await (name === undefined ? output.pin(output.recordsFiles) : pinNamedOutput(output, name));
  return files.map((file) => ({ ...asStored(file), sourceJobId: jobId }));
}

/** Without a name it is the job's model, if that is what is wanted, or else its only file. */
async function pinOutputFile(context: ReplicaContext, { jobId, name }: JobPath, isModel: boolean): Promise<StoredFile> {
  const output = await OutputFiles.open(context, jobId);
  const { files } = output;
  const named = (wanted: string): typeof files => files.filter((file) => file.name === wanted);
  const models = isModel ? named(modelFileName) : [];
  const unnamed = models.length > 0 ? models : files;
  const chosen = name === undefined ? unnamed : named(name);
  if (chosen.length !== 1)
    throw unusableOutput(output, name === undefined ? "has no single file for --file" : `has no file ${name}`);
  return { ...asStored((await output.pin(chosen))[0]!), sourceJobId: jobId };
}

/** The files of the input, or of one table: in the order given, and each once. */
async function pinDataSet(context: ReplicaContext, placed: readonly Placed[]): Promise<StoredFile[]> {
  const uploads = new Map(placed.map(({ path, upload }) => [path, upload]));
  const found: StoredFile[][] = [];
  // Which folders give columns depends on the paths together.
  const paths: string[] = [];
  async function pinPaths(): Promise<void> {
    found.push((await pinInputs(paths.splice(0))).map((file) => asStored(file, uploads.get(file.path))));
  }
  for (const path of uploads.keys()) {
    const jobPath = parseJobPath(path);
    if (jobPath) {
      await pinPaths();
      found.push(await pinOutputData(context, jobPath));
    } else paths.push(path);
  }
  await pinPaths();
  return [...new Map(found.flat().map((file) => [file.path, file])).values()];
}

/** The paths of a job's files that are neither uploads nor named by a job's id. `jobIds` are the job and those that it resumes. */
export function plainFilesOf(
  { storageLocation }: ReplicaContext,
  pinned: PinnedFiles,
  jobIds: readonly string[],
): string[] {
  const uploads = jobIds.map((jobId) => joinLocation(storageLocation, keys.inputs(jobId)));
  const isPlain = ({ path, sourceJobId }: StoredFile): boolean =>
    !sourceJobId && !uploads.some((folder) => containsPath(folder, path));
  return pinnedFilesOf(pinned)
    .filter(isPlain)
    .map(({ path }) => path);
}

/** The jobs that the spec names must have succeeded. */
export async function pinFiles(context: ReplicaContext, owner: Owner, spec: JobSpec): Promise<PinnedFiles> {
  const permissions = new Permissions(context, owner.team);
  // Looking for the files would tell which exist.
  await permissions.checkReading(pathsOf(spec).filter(isPlainPath));
  const placed = await placeUploads(context, owner, pathsOf(spec));
  // Each list takes its own paths off the front, in the order of `pathsOf`.
  const [inputPaths, filePaths] = [placed.splice(0, spec.inputs.length), placed.splice(0, spec.files.length)];
  const inputs = await pinDataSet(context, inputPaths);
  async function pinSideFile({ path }: Placed, at: number): Promise<StoredFile> {
    const isModel = spec.files[at]!.name === modelSideFile;
    const jobPath = parseJobPath(path);
    if (jobPath) return pinOutputFile(context, jobPath, isModel);
    return asStored(await pinFile(isModel && spec.builtin !== "" ? await modelFileAt(path) : path));
  }
  const files = await Promise.all(filePaths.map(pinSideFile));
  const tables = [];
  for (const name of tablesOf(spec).keys()) {
    const tableFiles = await pinDataSet(
      context,
      placed.filter((_, at) => spec.tables[at]!.name === name),
    );
    checkTableSize(name, tableFiles);
    tables.push({ name, files: tableFiles });
  }
  // A folder, a glob or a link may lead further than its own path.
  await permissions.checkReading(plainFilesOf(context, { inputs, files, tables }, [owner.jobId]));
  return { inputs, files, tables };
}
