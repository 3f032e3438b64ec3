import { existsSync } from "node:fs";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { LockstepError } from "./errors.js";
import { limits } from "./limits.js";
import { packageRoot } from "./package-files.js";
import { formatSize } from "./quantities.js";

export const bundleFile = "job.mjs";

/** A package's folder, as Node would find it from any of `folders` or from beside Lockstep. */
export function findPackage(name: string, folders: readonly string[]): string | undefined {
  return [...folders, packageRoot]
    .flatMap((folder) => createRequire(join(folder, bundleFile)).resolve.paths(`${name}/package.json`) ?? [])
    .map((modules) => join(modules, name))
    .find((path) => existsSync(join(path, "package.json")));
}

/** Writes a bundle into `folder`, with links through which it finds `lockstep` and its external packages. */
export async function layOutBundle(
  folder: string,
  bundle: Uint8Array,
  externals: ReadonlyMap<string, string>,
): Promise<void> {
  for (const [name, target] of new Map([...externals, ["lockstep", packageRoot]])) {
    const link = join(folder, "node_modules", name);
    await mkdir(dirname(link), { recursive: true });
    await symlink(target, link);
  }
  await writeFile(join(folder, bundleFile), bundle);
}

export function checkBundleSize(sizeBytes: number): void {
  if (sizeBytes <= limits.bundleBytes) return;
  throw new LockstepError(
    "too-large",
    `A bundle may be at most ${formatSize(limits.bundleBytes)}. Pass data with --input or --file.`,
  );
}
