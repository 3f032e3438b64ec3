import type { JobSpec, PinnedFile } from "../../proto/generated/index.js";
import { loadBuiltin } from "../../sdk/builtins/registry.js";
import { checkParams } from "../../sdk/engine/params.js";
import { hasCode, LockstepError } from "../../sdk/errors.js";
import { checkInputOptions } from "../../sdk/input/options.js";
import { checkUnchanged, pinFile, pinInputs } from "../../sdk/input/pin.js";
import { defaultPartitionCount } from "../../sdk/input/split.js";
import { locate } from "../../sdk/location.js";
import { stagingFolder } from "../../sdk/output/names.js";
import { checkEmpty } from "../../sdk/output/publish.js";
import { parseUploadUrl } from "../../sdk/upload-url.js";
import { isKept } from "../common/job-output.js";
import { entriesOf } from "../common/named.js";
import { keys } from "../common/paths.js";
import type { Submission } from "../common/records.js";
import { admitCommands } from "./command-admission.js";
import type { Storage } from "../../sdk/storage/storage.js";
import type { World } from "../common/world.js";
import type { Machine } from "./machine.js";

export interface AdmissionContext {
  readonly world: World;
  readonly machine: Machine;
  readonly storage: Storage;
  readonly storageLocation: string;
}

/** A spec that can run, with the files that it will read. */
export interface Admitted {
  readonly spec: JobSpec;
  readonly inputs: PinnedFile[];
  readonly files: PinnedFile[];
}

/** The same paths, with each uploaded file given a place of its own among the job's files. */
async function placeUploads(paths: readonly string[], jobId: string, context: AdmissionContext): Promise<string[]> {
  const placed: string[] = [];
  for (const path of paths) {
    const upload = parseUploadUrl(path);
    const key = upload && `${keys.inputs(jobId)}/${placed.length}-${upload.id.slice(0, 12)}/${upload.name}`;
    if (key) await context.storage.copy(keys.upload(upload.id), key);
    placed.push(key ? locate(context.storageLocation, key) : path);
  }
  return placed;
}

/** Checks a new job against the files that it names, so that a mistake is refused before anything starts. */
export async function admit(spec: JobSpec, jobId: string, context: AdmissionContext): Promise<Admitted> {
  if (spec.commands)
    return withOutput({ spec: admitCommands(spec, spec.commands), inputs: [], files: [] }, jobId, context);
  const options = checkInputOptions(Object.fromEntries(entriesOf(spec.inputOptions)));
  const paths = await placeUploads([...spec.inputs, ...spec.files.map(({ value }) => value)], jobId, context);
  const inputs = await pinInputs(paths.slice(0, spec.inputs.length));
  const files = await Promise.all(paths.slice(spec.inputs.length).map(pinFile));
  if (spec.builtin) {
    const builtin = await loadBuiltin(spec.builtin);
    const params = await checkParams(builtin.job.params, spec.paramsJson, spec.paramTexts);
    const named = new Map(spec.files.map(({ name }, at) => [name, files[at]!.path]));
    await builtin.check(params, { input: { files: inputs, options }, files: named });
  }
  return withOutput(
    { spec: { ...spec, partitions: spec.partitions || defaultPartitionCount(inputs) }, inputs, files },
    jobId,
    context,
    spec.inputs.filter((input) => !parseUploadUrl(input)),
  );
}

/** A resumed job goes on from a commit, which is worth nothing if its files have changed. */
export async function admitResumed(
  spec: JobSpec,
  old: Submission,
  jobId: string,
  context: AdmissionContext,
): Promise<Admitted> {
  await checkUnchanged([...old.inputs, ...old.files]);
  return withOutput({ spec, inputs: old.inputs, files: old.files }, jobId, context);
}

/** Gives every job an output. `searched` are the inputs that a next run would look through again. */
async function withOutput(
  admitted: Admitted,
  jobId: string,
  context: AdmissionContext,
  searched: readonly string[] = [],
): Promise<Admitted> {
  const { spec, inputs, files } = admitted;
  if (isKept(spec)) return { ...admitted, spec: { ...spec, keepOutput: true, output: "" } };
  const output = await context.machine.resolveOutput(spec.output, {
    storage: context.storageLocation,
    files: [...inputs, ...files].map(({ path }) => path),
    inputs: searched,
  });
  try {
    const folder = context.world.openOutput(output);
    if (!spec.overwrite) await checkEmpty(folder, spec.output);
    await folder.write(`${stagingFolder(jobId)}/writable`, "");
    await folder.remove(stagingFolder(jobId));
  } catch (error) {
    throw hasCode(error, "unavailable")
      ? new LockstepError("invalid", `Cannot write to --output. ${error.message}`)
      : error;
  }
  return { ...admitted, spec: { ...spec, output } };
}
