// Turns a built-in's name or a job file into a spec and its code, with every check that needs no cluster.
import { stat } from "node:fs/promises";
import { basename, dirname, extname, resolve } from "node:path";
import { LockstepError } from "../base/errors.js";
import { checkOutputExcludes } from "../io/output/overlap.js";
import { builtinNames } from "../library/registry.js";
import { toSpec, type JobOptions, type PreparedJob } from "./job-options.js";

/** `job` is a built-in's name or the path of a file. */
export async function prepareJob(job: string, options: JobOptions): Promise<PreparedJob> {
  const spec = toSpec(options);
  if (spec.output) await checkOutputExcludes(spec.output, "the current folder", [process.cwd()]);
  if (builtinNames.includes(job)) return { spec: { ...spec, builtin: job } };

  const path = resolve(job);
  if (!(await stat(path).catch(() => undefined))?.isFile()) {
    throw new LockstepError(
      "invalid",
      `${job} is neither a file nor a built-in job. The built-ins are ${builtinNames.join(", ")}.`,
    );
  }
  if (spec.output) await checkOutputExcludes(spec.output, "the job file", [path]);
  if (/\.ya?ml$/i.test(path)) return (await import("./job-file.js")).prepareCommands(job, options, spec);
  const { bundleJob, checkBundle } = await import("./bundle.js");
  const bundle = await bundleJob(path, options.externals ?? []);
  await checkBundle(bundle, spec, options, dirname(path));
  return { spec: { ...spec, name: spec.name ?? basename(path, extname(path)) }, bundle };
}
