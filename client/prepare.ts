// Turns a built-in's name or a job file into a spec and its code, with every check that needs no cluster.
import { stat } from "node:fs/promises";
import { basename, dirname, extname, resolve } from "node:path";
import { LockstepError } from "../base/errors.js";
import { checkOutputExcludes } from "../io/output/overlap.js";
import { builtinNames } from "../library/registry.js";
import { toSpec, toSpecParams, type JobOptions, type PreparedInterceptor, type PreparedJob } from "./job-options.js";

const isFile = async (path: string): Promise<boolean> => (await stat(path).catch(() => undefined))?.isFile() === true;

export const isCommandsFile = (path: string): boolean => /\.ya?ml$/i.test(path);

async function prepareInterceptors(
  options: JobOptions,
  output: string | undefined,
  withSources: boolean,
): Promise<PreparedInterceptor[]> {
  const prepared: PreparedInterceptor[] = [];
  for (const given of options.interceptors ?? []) {
    const { file: name, params = {} } = typeof given === "string" ? { file: given } : given;
    const file = resolve(name);
    if (!(await isFile(file))) throw new LockstepError("invalid", `The interceptor ${name} is not a file.`);
    if (output) await checkOutputExcludes(output, "the interceptor", [file]);
    const { bundleJob } = await import("./bundle.js");
    const bundle = await bundleJob(file, options.externals ?? [], { subject: "The interceptor", withSources });
    prepared.push({ file, bundle, ...toSpecParams(params) });
  }
  return prepared;
}

/** `job` is a built-in's name or the path of a file. `withSources` puts the text of its files into the bundles. */
export async function prepareJob(job: string, options: JobOptions, { withSources = false } = {}): Promise<PreparedJob> {
  const spec = toSpec(options);
  if (spec.output) await checkOutputExcludes(spec.output, "the current folder", [process.cwd()]);
  if (builtinNames.includes(job)) {
    const interceptors = await prepareInterceptors(options, spec.output, withSources);
    if (interceptors.length > 0) {
      const { checkBundle } = await import("./bundle.js");
      await checkBundle(job, spec, options, dirname(interceptors[0]!.file), interceptors);
    }
    return { spec: { ...spec, builtin: job }, interceptors };
  }

  const path = resolve(job);
  if (!(await isFile(path))) {
    throw new LockstepError(
      "invalid",
      `${job} is neither a file nor a built-in job. The built-ins are ${builtinNames.join(", ")}.`,
    );
  }
  if (spec.output) await checkOutputExcludes(spec.output, "the job file", [path]);
  const ofFile = { ...spec, jobFile: path };
  if (isCommandsFile(path)) return (await import("./job-file.js")).prepareCommands(job, options, ofFile);
  const { bundleJob, checkBundle } = await import("./bundle.js");
  const bundle = await bundleJob(path, options.externals ?? [], { withSources });
  const interceptors = await prepareInterceptors(options, spec.output, withSources);
  await checkBundle(bundle, spec, options, dirname(path), interceptors);
  return { spec: { ...ofFile, name: spec.name ?? basename(path, extname(path)) }, bundle, interceptors };
}
