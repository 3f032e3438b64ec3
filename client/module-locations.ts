// A bundle is one file in another folder, so a module in it that looks for files beside itself would find none.
// The bundler replaces each way of asking for a module's location by a marker. This module finds the markers that are
// left after tree shaking. A package gets a copy of its files to look at, and other code is refused.
import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, readFile, realpath, rm, symlink } from "node:fs/promises";
import { createRequire, isBuiltin } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { LockstepError, messageOf } from "../base/errors.js";
import { checkBundleSize, copiesFolder, withCopies } from "../cluster/bundle-folder.js";

/** Its digits are replaced by a module's number, which keeps the columns of the source map right. */
export const locationMarker = "__lockstep_location_00000";

const fields = { "import.meta": "meta", __dirname: "dirname", __filename: "filename", "require.resolve": "resolve" };

/** For esbuild's `define`, which leaves alone any name that a module declares itself. */
export const locationDefines = Object.fromEntries(
  Object.entries(fields).map(([name, field]) => [name, `${locationMarker}.${field}`]),
);

/** The part of a bundle that comes from one source file. `path` is undefined for the bundler's own code. */
interface BundledModule {
  readonly path: string | undefined;
  readonly code: string;
}

/** esbuild begins each file's code with a comment that holds its path from `folder`, which is one of `inputs`. */
export function splitModules(bundle: string, inputs: ReadonlySet<string>, folder: string): BundledModule[] {
  const starts = [...bundle.matchAll(/^\/\/ (.+)$/gm)].filter(([, input]) => inputs.has(input!));
  return [
    { path: undefined, code: bundle.slice(0, starts[0]?.index) },
    ...starts.map((start, at) => ({
      path: resolve(folder, start[1]!),
      code: bundle.slice(start.index, starts[at + 1]?.index),
    })),
  ];
}

/** esbuild leaves `require(name)` for run time, when it would start from the bundle's folder and not the module's. */
const markComputedRequires = (code: string): string =>
  code.replace(/(?<![\w$.])__require\((?!"[^"]*"\))/g, `${locationMarker}.require(`);

/** The source of a function that runs in the bundle, and gives what Node would give the module at `url`. */
const locateSource = `(url) => {
  const { fileURLToPath, pathToFileURL } = process.getBuiltinModule("node:url");
  const { createRequire, isBuiltin } = process.getBuiltinModule("node:module");
  const filename = fileURLToPath(url);
  const dirname = process.getBuiltinModule("node:path").dirname(filename);
  const require = createRequire(url);
  const { resolve } = require;
  const resolveUrl = (name) => {
    if (isBuiltin(name)) return name.replace(/^(node:)?/, "node:");
    return /^([./]|\\w+:)/.test(name) ? new URL(name, url).href : pathToFileURL(resolve(name)).href;
  };
  return { filename, dirname, require, resolve, meta: { url: url.href, filename, dirname, resolve: resolveUrl } };
}`.replace(/\n */g, " ");

/** Uses of a location that reach no file. They match esbuild's output, which has one statement on a line. */
const harmless = {
  /** `var here = dirname(fileURLToPath(import.meta.url));` is as harmless as the uses of `here` are. */
  alias:
    /^\s*(?:var|let|const) ([\w$]+) = (?:(?:\(0, )?(?:[\w$]+\.)*(?:dirname|fileURLToPath|createRequire)\d*\)?\()*@\)*;$/,
  /** A check of whether the module is the program that was started. */
  mainCheck:
    /@\)*(?:\.href)? [!=]==? .*process\.argv|process\.argv.* [!=]==? (?:[\w$.]+\()*@|\b(?:isMain|esMain)\w*\(@\)/,
  /** A call that loads or finds a package by its name. */
  packageCall: /(?:createRequire\d*\)?\(@\)|@)(?:\.resolve)?\("([^"]*)"\)/g,
};

const markerUse = `${locationMarker}\\.(?:meta\\??\\.(?:url|dirname|filename|resolve)\\b|meta\\b(?!\\??\\.)|dirname|filename|require|resolve)`;

/** The first line of `modules` that may use a module's location to reach a file, and the file that it comes from. */
function findFileAccess(modules: readonly BundledModule[], externals: readonly string[]): BundledModule | undefined {
  const isOnWorkers = (name: string): boolean =>
    isBuiltin(name) || ["lockstep", ...externals].some((external) => `${name}/`.startsWith(`${external}/`));
  // The list grows as aliases are found. The bundler has made names at the top level unique, also across modules.
  const patterns = [markerUse];
  for (const pattern of patterns) {
    const use = new RegExp(`(?<![\\w$])(?<!(?<!\\.\\.)\\.)(?<!(?:var|let|const|typeof) )(?:${pattern})(?![\\w$])`, "g");
    for (const { path, code } of modules) {
      for (const line of code.split("\n").filter((each) => each.search(use) >= 0 && !/^\s*\/\//.test(each))) {
        const shape = line
          .replaceAll("@", "\0")
          .replace(use, "@")
          .replace(harmless.packageCall, (call, name: string) => (isOnWorkers(name.replaceAll("\0", "@")) ? "" : call));
        const alias = harmless.alias.exec(shape)?.[1]?.replaceAll("$", "\\$");
        if (alias && !patterns.includes(alias)) patterns.push(alias);
        const usesLeft = shape.split("@").length - 1;
        const isHarmless = alias !== undefined || usesLeft === 0 || (usesLeft === 1 && harmless.mainCheck.test(shape));
        if (!isHarmless) return { path, code: line };
      }
    }
  }
  return undefined;
}

/** Refuses code outside node_modules that looks for files: nothing says which files are its own, to be copied. */
function refuseFileAccess(modules: readonly BundledModule[], externals: readonly string[]): void {
  const found = findFileAccess(modules, externals);
  if (!found) return;
  const line = Object.entries(fields).reduce(
    (text, [name, field]) => text.replaceAll(`${locationMarker}.${field}`, name),
    found.code.trim(),
  );
  throw new LockstepError(
    "invalid",
    `${found.path} looks for files beside itself, and they will not be there on the workers:\n  ${line.slice(0, 200)}\n` +
      "Import the file if it is code, JSON or text. Otherwise pass it with --file NAME=PATH and read ctx.file(NAME). " +
      "If this code is a package, you can also install it on the workers and pass --external PACKAGE.",
  );
}

/** The folder of the installed package that holds `path`. Undefined outside node_modules. */
function packageFolderOf(path: string): string | undefined {
  return [...path.matchAll(/\/node_modules\/(@[^/]+\/)?[^/]+/g)]
    .map((match) => path.slice(0, match.index + match[0].length))
    .findLast((folder) => existsSync(join(folder, "package.json")));
}

const packageNameOf = (folder: string): string => folder.split("/node_modules/").at(-1)!;

/** The folders of a package's installed dependencies, by the names under which it asks for them. */
async function dependenciesOf(folder: string, externals: readonly string[]): Promise<Map<string, string>> {
  const manifestPath = join(folder, "package.json");
  const manifest = JSON.parse(await readFile(manifestPath, "utf8")) as Record<string, object | undefined>;
  const declared = { ...manifest.dependencies, ...manifest.optionalDependencies, ...manifest.peerDependencies };
  const found = new Map<string, string>();
  for (const name of Object.keys(declared)) {
    if (name === "lockstep" || name.startsWith("@types/") || externals.includes(name)) continue;
    const candidates = createRequire(manifestPath).resolve.paths(`${name}/package.json`) ?? [];
    const link = candidates.map((modules) => join(modules, name)).find((path) => existsSync(path));
    const target = link && (await realpath(link));
    if (target && packageFolderOf(target) === target) found.set(name, target);
  }
  return found;
}

interface CopiedPackages {
  readonly archive: Buffer;
  /** Each package's folder in the archive, by its folder here. */
  readonly places: ReadonlyMap<string, string>;
}

/**
 * Packs packages into an archive that goes inside a bundle. A package may load its other files as code, on a thread for
 * example, so its dependencies come too. As with pnpm, each has a node_modules of its own, with links to the very versions
 * that it has here.
 */
async function copyPackages(folders: readonly string[], externals: readonly string[]): Promise<CopiedPackages> {
  const places = new Map<string, string>();
  function placeOf(folder: string): string {
    if (!places.has(folder)) places.set(folder, `${places.size}/node_modules/${packageNameOf(folder)}`);
    return places.get(folder)!;
  }
  folders.forEach(placeOf);

  const { pack } = await import("../io/archive.js");
  const staging = await mkdtemp(join(tmpdir(), "lockstep-packages-"));
  try {
    // The map grows as dependencies are found.
    for (const [folder, place] of places) {
      const filter = (path: string): boolean => path !== join(folder, "node_modules");
      await cp(folder, join(staging, place), { recursive: true, dereference: true, filter });
      for (const [name, target] of await dependenciesOf(folder, externals)) {
        if (name === packageNameOf(folder)) continue;
        const link = join(staging, place.split("/")[0]!, "node_modules", name);
        await mkdir(dirname(link), { recursive: true });
        await symlink(relative(dirname(link), join(staging, placeOf(target))), link);
      }
    }
    return { archive: (await pack(staging, true)).bytes, places };
  } catch (error) {
    throw cannotCopy(folders, error);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

function cannotCopy(folders: readonly string[], cause: unknown): LockstepError {
  const names = folders.map(packageNameOf);
  const flags = names.map((name) => `--external ${name}`).join(" ");
  return new LockstepError(
    cause instanceof LockstepError ? cause.code : "invalid",
    `The job needs a copy of the files of ${names.join(", ")}, and the bundle cannot hold it (${messageOf(cause).replace(/\.$/, "")}). ` +
      `Install that on the workers, and pass ${flags}.`,
    { cause },
  );
}

/**
 * Makes the modules that ask for their own location behave as under plain Node, or refuses them. Each gets a marker of
 * its own, which is declared on the line of the bundle's `prelude`.
 */
export async function withLocations(
  split: readonly BundledModule[],
  externals: readonly string[],
  prelude: string,
): Promise<Uint8Array> {
  // Where esbuild has defined this name, it has renamed any other that a package declares.
  const hasRequire = split[0]!.code.includes("var __require =");
  const modules = split.map(({ path, code }) => {
    const folder = path && packageFolderOf(path);
    return { path, folder, code: folder && hasRequire ? markComputedRequires(code) : code };
  });
  const modulesIn = (folder?: string): BundledModule[] => modules.filter((each) => each.path && each.folder === folder);
  refuseFileAccess(modulesIn(undefined), externals);

  const locating = modules.flatMap(({ code, folder }) => (folder && code.includes(locationMarker) ? folder : []));
  const folders = [...new Set(locating)].filter((folder) => findFileAccess(modulesIn(folder), externals));
  const copied = folders.length > 0 ? await copyPackages(folders, externals) : undefined;

  const declarations = [`var __lockstep_locate = ${locateSource};`];
  const pieces = modules.map(({ path, folder, code }) => {
    if (!code.includes(locationMarker)) return code;
    const name = locationMarker.replace(/0+$/, (zeros) => String(declarations.length).padStart(zeros.length, "0"));
    const place = folder && copied?.places.get(folder);
    // A module without a copy is told the bundle's own location.
    const fromBundle = place ? join(copiesFolder, place, relative(folder, path!)) : "";
    const url = fromBundle.split("/").map(encodeURIComponent).join("/");
    declarations.push(`var ${name} = __lockstep_locate(new URL(${JSON.stringify(url)}, import.meta.url));`);
    return code.replaceAll(locationMarker, name);
  });
  if (declarations.length === 1) return Buffer.from(pieces.join(""));
  const code = pieces.join("").replace(prelude, () => [prelude, ...declarations].join(" "));
  if (!copied) return Buffer.from(code);
  const bundle = withCopies(code, copied.archive);
  try {
    checkBundleSize(bundle.length);
  } catch (error) {
    throw cannotCopy(folders, error);
  }
  return bundle;
}
