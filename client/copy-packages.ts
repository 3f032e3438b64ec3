// Packs the packages that look for files beside themselves into an archive that goes inside a bundle.
import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, readFile, realpath, rm, symlink } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { LockstepError, messageOf } from "../base/errors.js";

/** The folder of the installed package that holds `path`. Undefined outside node_modules. */
export function packageFolderOf(path: string): string | undefined {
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
 * A package may load its other files as code, on a thread for example, so its dependencies come too. As with pnpm, each
 * has a node_modules of its own, with links to the very versions that it has here.
 */
export async function copyPackages(folders: readonly string[], externals: readonly string[]): Promise<CopiedPackages> {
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

export function cannotCopy(folders: readonly string[], cause: unknown): LockstepError {
  const names = folders.map(packageNameOf);
  const flags = names.map((name) => `--external ${name}`).join(" ");
  return new LockstepError(
    cause instanceof LockstepError ? cause.code : "invalid",
    `The job needs a copy of the files of ${names.join(", ")}, and the bundle cannot hold it (${messageOf(cause).replace(/\.$/, "")}). ` +
      `Install that on the workers, and pass ${flags}.`,
    { cause },
  );
}
