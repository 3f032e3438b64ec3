// Lays a job's bundle out in a folder from which Node can import it. Workers do so to run a job, and clients to check
// it.
import { existsSync } from "node:fs";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { LockstepError } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { packageRoot } from "../base/package-files.js";
import { formatSize } from "../base/quantities.js";

export const bundleFile = "job.mjs";

/** The folder of an interceptor's bundle, by its place among the job's. */
export const interceptorFolder = (jobFolder: string, index: number): string =>
  join(jobFolder, "interceptors", String(index));

/** A job's own bundle, unless it is a built-in, and those of its interceptors. */
export interface Bundles {
  readonly job: Uint8Array | undefined;
  readonly interceptors: readonly Uint8Array[];
}

/** Where the copies of packages that look for files beside themselves lie, from the bundle's folder. */
export const copiesFolder = "node_modules/.copies";

/** The copies are stored in a bundle's last line: this comment, and then an archive in base64. */
const copiesComment = "\n//# lockstepPackages=";

export const withCopies = (code: string, archive: Buffer): Buffer =>
  Buffer.from(`${code}${copiesComment}${archive.toString("base64")}`);

async function unpackCopies(base64: string, folder: string): Promise<void> {
  const { unpack } = await import("../io/archive.js");
  try {
    await unpack(Buffer.from(base64, "base64"), join(folder, copiesFolder));
  } catch (error) {
    if (!(error instanceof LockstepError)) throw error;
    throw new LockstepError("invalid", `the archive of packages in its bundle cannot be used. ${error.message}`);
  }
}

/** A package's folder, as Node would find it from any of `folders` or from beside Lockstep. */
export function findPackage(
  name: string,
  folders: readonly string[],
  lockstepFolder = packageRoot(),
): string | undefined {
  return [...folders, lockstepFolder]
    .flatMap((folder) => createRequire(join(folder, bundleFile)).resolve.paths(`${name}/package.json`) ?? [])
    .map((modules) => join(modules, name))
    .find((path) => existsSync(join(path, "package.json")));
}

/** Writes a bundle into `folder`, with links through which it finds `lockstep` and its external packages. */
export async function layOutBundle(
  folder: string,
  bundle: Uint8Array,
  externals: ReadonlyMap<string, string>,
  lockstepFolder = packageRoot(),
): Promise<void> {
  for (const [name, target] of new Map([...externals, ["lockstep", lockstepFolder]])) {
    const link = join(folder, "node_modules", name);
    await mkdir(dirname(link), { recursive: true });
    await symlink(target, link);
  }
  const bytes = Buffer.from(bundle.buffer, bundle.byteOffset, bundle.length);
  const lastLineAt = Math.max(0, bytes.lastIndexOf("\n"));
  const archiveAt = lastLineAt + copiesComment.length;
  const hasCopies = bytes.toString("latin1", lastLineAt, archiveAt) === copiesComment;
  if (hasCopies) await unpackCopies(bytes.toString("latin1", archiveAt), folder);
  await writeFile(join(folder, bundleFile), hasCopies ? bytes.subarray(0, lastLineAt) : bytes);
}

export async function layOutBundles(
  folder: string,
  { job, interceptors }: Bundles,
  externals: ReadonlyMap<string, string>,
  lockstepFolder?: string,
): Promise<void> {
  if (job) await layOutBundle(folder, job, externals, lockstepFolder);
  for (const [index, bundle] of interceptors.entries()) {
    await layOutBundle(interceptorFolder(folder, index), bundle, externals, lockstepFolder);
  }
}

export function checkBundleSize(sizeBytes: number): void {
  if (sizeBytes <= limits.bundleBytes) return;
  throw new LockstepError(
    "too-large",
    `A bundle may be at most ${formatSize(limits.bundleBytes)}. Pass data with --input or --file.`,
  );
}
