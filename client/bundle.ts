// Bundles a job file and its imports into one ES module, and checks that on the client, so that a mistake in it is
// reported before the job is submitted.
import type * as Esbuild from "esbuild";
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdtemp, readFile, realpath, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { LockstepError } from "../base/errors.js";
import { programPath, version } from "../base/package-files.js";
import { bundleFile, checkBundleSize, findPackage, layOutBundles } from "../cluster/bundle-folder.js";
import { findInstallation } from "./installation.js";
import type { JobOptions, PreparedInterceptor, SpecParams } from "./job-options.js";
import { locationDefines, locationMarker, splitModules, withLocations } from "./module-locations.js";

/**
 * Defines the names that CommonJS dependencies expect. As globals, they cannot clash with a name that the job declares.
 * Every version's bundles begin with this text, by which `isBundle` recognises them.
 */
const prelude =
  'globalThis.require ??= process.getBuiltinModule("node:module").createRequire(import.meta.url); ' +
  "globalThis.__filename ??= import.meta.filename; globalThis.__dirname ??= import.meta.dirname;";

const longestHashbangBytes = 1_024;

/** True for a file that `bundleJob` has made. */
export async function isBundle(path: string): Promise<boolean> {
  if (!(await stat(path)).isFile()) return false;
  const head = await readText(createReadStream(path, { end: longestHashbangBytes + prelude.length }));
  return head.replace(/^#!.*\n/, "").startsWith(prelude);
}

/** A job may import these two packages without installing them. If it has its own copy, that one is used. */
const providedPackages = (lockstepFolder: string): Esbuild.Plugin => ({
  name: "provided-packages",
  setup(bundler) {
    const filter = /^(zod|@opentelemetry\/api)(\/|$)/;
    bundler.onResolve({ filter }, async ({ path, kind, resolveDir, pluginData }) => {
      if (pluginData === providedPackages) return undefined;
      const options = { kind, resolveDir, pluginData: providedPackages };
      const own = await bundler.resolve(path, options);
      return own.errors.length === 0 ? own : bundler.resolve(path, { ...options, resolveDir: lockstepFolder });
    });
  },
});

function describeBuildError({ text, location }: Esbuild.Message, folder: string): string {
  const isPackage = /^Could not resolve "[^./]|"\.(node|wasm)" files/.test(text);
  const hint = isPackage ? ". Install the package, or pass --external PACKAGE if the workers have it." : "";
  return location ? `${folder}/${location.file}:${location.line}:${location.column + 1}: ${text}${hint}` : text + hint;
}

/**
 * Makes one ES module of a job or an interceptor and all that it imports, except `lockstep` and `externals`. `path` is
 * absolute, and `subject` is what an error calls it. `withSources` is for a debugger, which may be unable to read the files.
 */
export async function bundleJob(
  path: string,
  externals: readonly string[],
  { subject = "The job file", withSources = false } = {},
): Promise<Uint8Array> {
  if (await isBundle(path)) {
    checkBundleSize((await stat(path)).size);
    return readFile(path);
  }
  const folder = dirname(path);
  const installation = findInstallation(folder);
  if (!installation) {
    throw new LockstepError(
      "invalid",
      `${path} must be compiled, and no installed lockstep package is found from its folder or the current one. ` +
        "Install lockstep in either, or compile the job beforehand with `lockstep bundle` and submit the file that it writes.",
    );
  }
  const { build } = installation.require("esbuild") as typeof Esbuild;
  // esbuild follows links, and names each file by its way from here.
  const realFolder = await realpath(folder);
  try {
    const { outputFiles, metafile } = await build({
      entryPoints: [path],
      absWorkingDir: folder,
      outfile: bundleFile,
      write: false,
      bundle: true,
      format: "esm",
      platform: "node",
      target: "node20",
      external: ["lockstep", ...externals],
      banner: { js: prelude },
      define: locationDefines,
      metafile: true,
      sourcemap: "inline",
      sourcesContent: withSources,
      sourceRoot: pathToFileURL(`${realFolder}/`).href,
      plugins: [providedPackages(installation.folder)],
      logLevel: "silent",
    });
    const output = outputFiles[0]!;
    checkBundleSize(output.contents.length);
    if (![locationMarker, "__require("].some((mark) => output.text.includes(mark))) return output.contents;
    const inputs = new Set(Object.keys(metafile.inputs));
    return await withLocations(splitModules(output.text, inputs, realFolder), externals, prelude);
  } catch (error) {
    const { errors } = error as Partial<Esbuild.BuildFailure>;
    if (!errors) throw error;
    const reasons = errors.slice(0, 5).map((each) => describeBuildError(each, folder));
    throw new LockstepError("invalid", [`${subject} does not compile.`, ...reasons].join("\n"));
  }
}

const checkTimeoutMs = 30_000;
const maxPassed = 256;

/** The hashes of recent checks that passed. A thread takes 0.1 s to start, and services often submit one job again. */
const passed = new Set<string>();

/**
 * Imports a bundle on a thread of its own, and refuses a job that has the wrong shape, parameters or options. One that needs
 * what only the workers have, or a Node with options of its own, is left for its master to check. So is every job of a
 * client that has no installed package of its own version to check with. Interceptors are checked with their job, which
 * may be a built-in's name.
 */
export async function checkBundle(
  job: Uint8Array | string,
  { paramsJson, paramTexts }: SpecParams,
  options: JobOptions,
  jobFolder: string,
  interceptors: readonly PreparedInterceptor[] = [],
): Promise<void> {
  const installation = findInstallation(jobFolder);
  if (installation?.version !== version) return;
  const { secrets = [], externals = [], env, quorum, maxSupersteps, superstepTimeoutMs, partitionBy } = options;
  const folders = [jobFolder, process.cwd()];
  const packages = new Map(externals.map((name) => [name, findPackage(name, folders, installation.folder) ?? ""]));
  if (secrets.length > 0 || env?.NODE_OPTIONS || [...packages.values()].includes("")) return;

  const isBuiltin = typeof job === "string";
  const bundles = { job: isBuiltin ? undefined : job, interceptors: interceptors.map(({ bundle }) => bundle) };
  const checked = {
    builtin: isBuiltin ? job : undefined,
    paramsJson,
    paramTexts,
    kindOptions: { quorum, maxSupersteps, superstepTimeoutMs, partitionBy },
    interceptors: interceptors.map((each) => ({ ...each, bundle: undefined })),
  };
  const hash = createHash("sha256").update(JSON.stringify([checked, env, [...packages]]));
  for (const code of [job, ...bundles.interceptors]) hash.update(code);
  const key = hash.digest("hex");
  if (passed.has(key)) return;

  const folder = await mkdtemp(join(tmpdir(), "lockstep-check-"));
  try {
    await layOutBundles(folder, bundles, packages, installation.folder);
    const thread = new Worker(programPath("check-bundle", installation.folder), {
      workerData: { folder, ...checked },
      // A thread refuses some options that a process takes. Containers have none of the client's anyway.
      env: { ...process.env, ...env, NODE_OPTIONS: "" },
      execArgv: [],
      stdout: true,
      stderr: true,
    });
    const refusal = await new Promise<string>((resolve) => {
      thread.on("message", resolve);
      for (const ending of ["error", "exit"]) thread.on(ending, () => resolve(""));
      setTimeout(resolve, checkTimeoutMs, "").unref();
    });
    await thread.terminate();
    if (refusal !== "") throw new LockstepError("invalid", refusal);
    passed.add(key);
    if (passed.size > maxPassed) passed.delete(passed.values().next().value!);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
