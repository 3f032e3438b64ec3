import type { JobSpec, PinnedFile } from "../../proto/generated/index.js";
import { loadBuiltin } from "../../sdk/builtins/registry.js";
import { checkParams } from "../../sdk/engine/params.js";
import { hasCode, LockstepError } from "../../sdk/errors.js";
import { checkInputOptions } from "../../sdk/input/options.js";
import { checkUnchanged, pinFile, pinInputs } from "../../sdk/input/pin.js";
import { defaultPartitionCount } from "../../sdk/input/split.js";
import { canonical, checkOutputSpares, holds } from "../../sdk/output/folder.js";
import { stagingFolder } from "../../sdk/output/names.js";
import { openOutput, openStorage } from "../../sdk/storage/open-storage.js";
import { entriesOf } from "../common/named.js";
import { keys } from "../common/paths.js";
import type { Submission } from "../common/records.js";
import { someOf } from "../common/wording.js";

/** A spec that can run, with the files that it will read. */
export interface Admitted {
  readonly spec: JobSpec;
  readonly inputs: PinnedFile[];
  readonly files: PinnedFile[];
}

/** Checks a new job against the files that it names, so that a mistake is refused before anything starts. */
export async function admit(spec: JobSpec, jobId: string, storage: string): Promise<Admitted> {
  const options = checkInputOptions(Object.fromEntries(entriesOf(spec.inputOptions)));
  const inputs = spec.inputs.length > 0 ? await pinInputs(spec.inputs) : [];
  const files = await Promise.all(spec.files.map(({ value }) => pinFile(value)));
  if (spec.builtin) {
    const builtin = await loadBuiltin(spec.builtin);
    const params = await checkParams(builtin.job.params, spec.paramsJson);
    if (builtin.needsOutput && !spec.output) throw new LockstepError("invalid", `${spec.builtin} needs --output DIR.`);
    await builtin.check(params, { input: { files: inputs, options }, files: new Map(entriesOf(spec.files)) });
  } else if (!(await openStorage(storage).has(keys.upload(spec.bundle!)))) {
    throw new LockstepError("invalid", `There is no bundle ${spec.bundle}. Upload it first.`);
  }
  return withOutput(
    { spec: { ...spec, partitions: spec.partitions || defaultPartitionCount(inputs) }, inputs, files },
    jobId,
    storage,
  );
}

/** A resumed job goes on from a commit, which is worth nothing if its files have changed. */
export async function admitResumed(spec: JobSpec, old: Submission, jobId: string, storage: string): Promise<Admitted> {
  await checkUnchanged([...old.inputs, ...old.files]);
  return withOutput({ spec, inputs: old.inputs, files: old.files }, jobId, storage);
}

async function withOutput(admitted: Admitted, jobId: string, storage: string): Promise<Admitted> {
  const { spec, inputs, files } = admitted;
  if (spec.output === "") return admitted;
  await checkOutputSpares(
    spec.output,
    "the input",
    [...inputs, ...files].map(({ path }) => path),
  );
  await checkOutputSpares(spec.output, "the cluster's storage", [storage]);
  const output = await canonical(spec.output);
  if (holds(await canonical(storage), output)) {
    throw new LockstepError("invalid", `--output ${spec.output} lies in the cluster's storage. Choose another folder.`);
  }
  try {
    const folder = openOutput(output);
    const names = (await folder.list("")).filter((name) => !name.startsWith(stagingFolder("")));
    if (names.length > 0 && !spec.overwrite) {
      throw new LockstepError(
        "invalid",
        `--output ${spec.output} is not empty: it holds ${someOf(names, 3)}. Pass --overwrite to replace its files.`,
      );
    }
    await folder.write(`${stagingFolder(jobId)}/writable`, "");
    await folder.remove(stagingFolder(jobId));
  } catch (error) {
    throw hasCode(error, "unavailable")
      ? new LockstepError("invalid", `Cannot write to --output. ${error.message}`)
      : error;
  }
  return { ...admitted, spec: { ...spec, output } };
}
