import type { JobSpec, PinnedFile } from "../../proto/generated/index.js";
import { loadBuiltin } from "../../sdk/builtins/registry.js";
import { checkParams } from "../../sdk/engine/params.js";
import { hasCode, LockstepError } from "../../sdk/errors.js";
import { checkInputOptions } from "../../sdk/input/options.js";
import { checkUnchanged, pinFile, pinInputs } from "../../sdk/input/pin.js";
import { defaultPartitionCount } from "../../sdk/input/split.js";
import { locate } from "../../sdk/location.js";
import { canonical, checkOutputSpares, holds } from "../../sdk/output/folder.js";
import { stagingFolder } from "../../sdk/output/names.js";
import { checkOutsideInputs } from "../../sdk/output/outside-inputs.js";
import { checkEmpty } from "../../sdk/output/publish.js";
import { openOutput, openStorage } from "../../sdk/storage/open-storage.js";
import { parseUploadUrl } from "../../sdk/upload-url.js";
import { isKept } from "../common/job-output.js";
import { entriesOf } from "../common/named.js";
import { keys } from "../common/paths.js";
import type { Submission } from "../common/records.js";
import { admitCommands } from "./command-admission.js";

/** A spec that can run, with the files that it will read. */
export interface Admitted {
  readonly spec: JobSpec;
  readonly inputs: PinnedFile[];
  readonly files: PinnedFile[];
}

/** The same paths, with each uploaded file given a place of its own among the job's files. */
async function placeUploads(paths: readonly string[], jobId: string, storage: string): Promise<string[]> {
  const placed: string[] = [];
  for (const path of paths) {
    const upload = parseUploadUrl(path);
    const key = upload && `${keys.inputs(jobId)}/${placed.length}-${upload.id.slice(0, 12)}/${upload.name}`;
    if (key) await openStorage(storage).copy(keys.upload(upload.id), key);
    placed.push(key ? locate(storage, key) : path);
  }
  return placed;
}

/** Checks a new job against the files that it names, so that a mistake is refused before anything starts. */
export async function admit(spec: JobSpec, jobId: string, storage: string): Promise<Admitted> {
  if (spec.commands)
    return withOutput({ spec: admitCommands(spec, spec.commands), inputs: [], files: [] }, jobId, storage);
  const options = checkInputOptions(Object.fromEntries(entriesOf(spec.inputOptions)));
  const paths = await placeUploads([...spec.inputs, ...spec.files.map(({ value }) => value)], jobId, storage);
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
    storage,
    spec.inputs.filter((input) => !parseUploadUrl(input)),
  );
}

/** A resumed job goes on from a commit, which is worth nothing if its files have changed. */
export async function admitResumed(spec: JobSpec, old: Submission, jobId: string, storage: string): Promise<Admitted> {
  await checkUnchanged([...old.inputs, ...old.files]);
  return withOutput({ spec, inputs: old.inputs, files: old.files }, jobId, storage);
}

/** Gives every job an output. `searched` are the inputs that a next run would look through again. */
async function withOutput(
  admitted: Admitted,
  jobId: string,
  storage: string,
  searched: readonly string[] = [],
): Promise<Admitted> {
  const { spec, inputs, files } = admitted;
  if (isKept(spec)) return { ...admitted, spec: { ...spec, keepOutput: true, output: "" } };
  await checkOutputSpares(
    spec.output,
    "the input",
    [...inputs, ...files].map(({ path }) => path),
  );
  await checkOutsideInputs(spec.output, searched);
  await checkOutputSpares(spec.output, "the cluster's storage", [storage]);
  const output = await canonical(spec.output);
  if (holds(await canonical(storage), output)) {
    throw new LockstepError("invalid", `--output ${spec.output} lies in the cluster's storage. Choose another folder.`);
  }
  try {
    const folder = openOutput(output);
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
