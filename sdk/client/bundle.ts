import { build, type BuildFailure, type Message, type Plugin } from "esbuild";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { bundleFile, checkBundleSize } from "../bundle-folder.js";
import { LockstepError } from "../errors.js";
import { packageRoot } from "../package-files.js";

/** CommonJS dependencies expect these. As globals, they cannot clash with a name that the job declares. */
const prelude =
  'globalThis.require ??= process.getBuiltinModule("node:module").createRequire(import.meta.url); ' +
  "globalThis.__filename ??= import.meta.filename; globalThis.__dirname ??= import.meta.dirname;";

/** A job may import these two without installing them. Its own copy goes first. */
const lentPackages: Plugin = {
  name: "lent-packages",
  setup(bundler) {
    bundler.onResolve(
      { filter: /^(zod|@opentelemetry\/api)(\/|$)/ },
      async ({ path, kind, resolveDir, pluginData }) => {
        if (pluginData === lentPackages) return undefined;
        const own = await bundler.resolve(path, { kind, resolveDir, pluginData: lentPackages });
        return own.errors.length === 0
          ? own
          : bundler.resolve(path, { kind, resolveDir: packageRoot, pluginData: lentPackages });
      },
    );
  },
};

function describe({ text, location }: Message, folder: string): string {
  const isPackage = /^Could not resolve "[^./]|"\.node" files/.test(text);
  const hint = isPackage ? ". Install the package, or pass --external PACKAGE if the workers have it." : "";
  return location ? `${folder}/${location.file}:${location.line}:${location.column + 1}: ${text}${hint}` : text + hint;
}

/** One ES module that holds a job and all that it imports, except `lockstep` and `externals`. `path` is absolute. */
export async function bundleJob(path: string, externals: readonly string[]): Promise<Uint8Array> {
  const folder = dirname(path);
  try {
    const { outputFiles } = await build({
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
      sourcemap: "inline",
      sourcesContent: false,
      sourceRoot: pathToFileURL(`${folder}/`).href,
      plugins: [lentPackages],
      logLevel: "silent",
    });
    checkBundleSize(outputFiles[0]!.contents.length);
    return outputFiles[0]!.contents;
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    throw new LockstepError(
      "invalid",
      ["The job file does not compile.", ...errors.slice(0, 5).map((each) => describe(each, folder))].join("\n"),
    );
  }
}
