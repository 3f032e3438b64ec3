// Bundles a job file and its imports into one ES module, with esbuild.
import { build, type BuildFailure, type Message, type Plugin } from "esbuild";
import { createReadStream } from "node:fs";
import { readFile, realpath, stat } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { text as readText } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { LockstepError } from "../base/errors.js";
import { packageRoot } from "../base/package-files.js";
import { bundleFile, checkBundleSize, copiesFolder, withCopies } from "../cluster/bundle-folder.js";
import { cannotCopy, copyPackages, packageFolderOf } from "./copy-packages.js";
import {
  bindLocations,
  findFileAccess,
  locationDefines,
  locationMarker,
  markComputedRequires,
  refuseFileAccess,
  splitModules,
  type BundledModule,
} from "./module-locations.js";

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
const providedPackages: Plugin = {
  name: "provided-packages",
  setup(bundler) {
    bundler.onResolve(
      { filter: /^(zod|@opentelemetry\/api)(\/|$)/ },
      async ({ path, kind, resolveDir, pluginData }) => {
        if (pluginData === providedPackages) return undefined;
        const own = await bundler.resolve(path, { kind, resolveDir, pluginData: providedPackages });
        return own.errors.length === 0
          ? own
          : bundler.resolve(path, { kind, resolveDir: packageRoot, pluginData: providedPackages });
      },
    );
  },
};

function describeBuildError({ text, location }: Message, folder: string): string {
  const isPackage = /^Could not resolve "[^./]|"\.(node|wasm)" files/.test(text);
  const hint = isPackage ? ". Install the package, or pass --external PACKAGE if the workers have it." : "";
  return location ? `${folder}/${location.file}:${location.line}:${location.column + 1}: ${text}${hint}` : text + hint;
}

/** Makes the modules that ask for their own location behave as under plain Node, or refuses them. */
async function withLocations(split: readonly BundledModule[], externals: readonly string[]): Promise<Uint8Array> {
  // Where esbuild has defined this name, it has renamed any other that a package declares.
  const hasRequire = split[0]!.code.includes("var __require =");
  const owned = split.map((module) => {
    const folder = module.path && packageFolderOf(module.path);
    return { ...(folder && hasRequire ? markComputedRequires(module) : module), folder };
  });
  refuseFileAccess(
    owned.filter(({ path, folder }) => path && !folder),
    externals,
  );

  const locatingFolders = new Set(
    owned.flatMap(({ code, folder }) => (folder && code.includes(locationMarker) ? folder : [])),
  );
  const folders = [...locatingFolders].filter((each) =>
    findFileAccess(
      owned.filter(({ folder }) => folder === each),
      externals,
    ),
  );
  const copied = folders.length > 0 ? await copyPackages(folders, externals) : undefined;
  const { code, declarations } = bindLocations(owned, (path) => {
    const folder = packageFolderOf(path) ?? "";
    const place = copied?.places.get(folder);
    return place && join(copiesFolder, place, relative(folder, path));
  });
  if (declarations === "") return Buffer.from(code);
  const bound = code.replace(prelude, () => `${prelude} ${declarations}`);
  if (!copied) return Buffer.from(bound);
  const bundle = withCopies(bound, copied.archive);
  try {
    checkBundleSize(bundle.length);
  } catch (error) {
    throw cannotCopy(folders, error);
  }
  return bundle;
}

/** Makes one ES module of a job and all that it imports, except `lockstep` and `externals`. `path` is absolute. */
export async function bundleJob(path: string, externals: readonly string[]): Promise<Uint8Array> {
  if (await isBundle(path)) {
    checkBundleSize((await stat(path)).size);
    return readFile(path);
  }
  const folder = dirname(path);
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
      sourcesContent: false,
      sourceRoot: pathToFileURL(`${folder}/`).href,
      plugins: [providedPackages],
      logLevel: "silent",
    });
    const output = outputFiles[0]!;
    checkBundleSize(output.contents.length);
    if (![locationMarker, "__require("].some((mark) => output.text.includes(mark))) return output.contents;
    const inputs = new Set(Object.keys(metafile.inputs));
    return await withLocations(splitModules(output.text, inputs, await realpath(folder)), externals);
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    throw new LockstepError(
      "invalid",
      ["The job file does not compile.", ...errors.slice(0, 5).map((each) => describeBuildError(each, folder))].join(
        "\n",
      ),
    );
  }
}
