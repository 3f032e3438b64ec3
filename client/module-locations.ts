// A bundle is one file in another folder, so a module in it that looks for files beside itself would find none.
// The bundler replaces each way of asking for a module's location by a marker. This module finds the markers that are
// left after tree shaking. A package gets a copy of its files to look at, and other code is refused.
import { isBuiltin } from "node:module";
import { resolve } from "node:path";
import { LockstepError } from "../base/errors.js";

/** Its digits are replaced by a module's number, which keeps the columns of the source map right. */
export const locationMarker = "__lockstep_location_00000";

const fields = { "import.meta": "meta", __dirname: "dirname", __filename: "filename", "require.resolve": "resolve" };

/** For esbuild's `define`, which leaves alone any name that a module declares itself. */
export const locationDefines = Object.fromEntries(
  Object.entries(fields).map(([name, field]) => [name, `${locationMarker}.${field}`]),
);

/** The part of a bundle that comes from one source file. `path` is undefined for the bundler's own code. */
export interface BundledModule {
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
export function markComputedRequires({ path, code }: BundledModule): BundledModule {
  return { path, code: code.replace(/(?<![\w$.])__require\((?!"[^"]*"\))/g, `${locationMarker}.require(`) };
}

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

/**
 * Gives each module a marker of its own, and returns one line of code that defines them all, if there are any. `copyOf`
 * gives the path from the bundle to a file's copy. A module without one is told the bundle's location.
 */
export function bindLocations(
  modules: readonly BundledModule[],
  copyOf: (path: string) => string | undefined,
): { code: string; declarations: string } {
  const declarations = [`var __lockstep_locate = ${locateSource};`];
  const pieces = modules.map(({ path, code }) => {
    if (!code.includes(locationMarker)) return code;
    const name = locationMarker.replace(/0+$/, (zeros) => String(declarations.length).padStart(zeros.length, "0"));
    const relativeUrl = ((path && copyOf(path)) ?? "").split("/").map(encodeURIComponent).join("/");
    declarations.push(`var ${name} = __lockstep_locate(new URL(${JSON.stringify(relativeUrl)}, import.meta.url));`);
    return code.replaceAll(locationMarker, name);
  });
  return { code: pieces.join(""), declarations: declarations.length > 1 ? declarations.join(" ") : "" };
}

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
export function findFileAccess(
  modules: readonly BundledModule[],
  externals: readonly string[],
): { path: string; line: string } | undefined {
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
        if (!isHarmless) return { path: path!, line };
      }
    }
  }
  return undefined;
}

/** Refuses code outside node_modules that looks for files: nothing says which files are its own, to be copied. */
export function refuseFileAccess(modules: readonly BundledModule[], externals: readonly string[]): void {
  const found = findFileAccess(modules, externals);
  if (!found) return;
  const line = Object.entries(fields).reduce(
    (text, [name, field]) => text.replaceAll(`${locationMarker}.${field}`, name),
    found.line.trim(),
  );
  throw new LockstepError(
    "invalid",
    `${found.path} looks for files beside itself, and they will not be there on the workers:\n  ${line.slice(0, 200)}\n` +
      "Import the file if it is code, JSON or text. Otherwise pass it with --file NAME=PATH and read ctx.file(NAME). " +
      "If this code is a package, you can also install it on the workers and pass --external PACKAGE.",
  );
}
