import { lstat, stat, writeFile } from "node:fs/promises";
import { basename, extname, resolve } from "node:path";
import { LockstepError, messageOf } from "../../base/errors.js";
import { bundleJob, isBundle } from "../../client/bundle.js";
import { pinFile } from "../../io/input/files/pin.js";
import { canonicalPath } from "../../io/output/overlap.js";
import { sha256 } from "../../io/storage/storage.js";
import { print } from "../report.js";

export interface BundleFlags {
  output?: string;
  external?: string[];
  json?: boolean;
}

async function writeBundle(path: string, bytes: Uint8Array): Promise<void> {
  const exists = (await lstat(path).catch(() => undefined)) !== undefined;
  const found = exists ? await stat(path) : undefined;
  // A pipe, a terminal or an empty file has nothing to lose.
  const holdsData = found !== undefined && (found.size > 0 || found.isBlockDevice());
  if (holdsData && !(await isBundle(path))) {
    throw new LockstepError("invalid", `${path} exists and is not a bundle. Remove it, or choose another --output.`);
  }
  await writeFile(path, bytes, { flag: exists ? "w" : "wx" });
}

export async function bundle(job: string, { output, external = [], json }: BundleFlags): Promise<void> {
  const { path: source } = await pinFile(resolve(job));
  const path = resolve(output ?? `${basename(source, extname(source))}.bundle.mjs`);
  if ((await canonicalPath(path)) === (await canonicalPath(source))) {
    throw new LockstepError("invalid", "--output is the job's own file. Choose another.");
  }
  const bytes = await bundleJob(source, external);
  await writeBundle(path, bytes).catch((error: unknown) => {
    if (error instanceof LockstepError) throw error;
    throw new LockstepError("invalid", `The bundle cannot be written: ${messageOf(error)}`);
  });
  print(json ? JSON.stringify({ path, id: await sha256(bytes), sizeBytes: bytes.length }) : path);
}
