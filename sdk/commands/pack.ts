import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { create } from "tar";
import { LockstepError } from "../errors.js";
import { limits } from "../limits.js";
import { hiddenPrefix } from "../output/names.js";
import { formatSize } from "../quantities.js";
import { checkArchive } from "./archive.js";

/** A file or a folder, as it is uploaded. */
export interface Packed {
  readonly bytes: Buffer;
  readonly isArchive: boolean;
  readonly isExecutable: boolean;
}

function checkSize(sizeBytes: number): void {
  if (sizeBytes <= limits.bundleBytes) return;
  const limit = formatSize(limits.bundleBytes);
  throw new LockstepError("too-large", `It is over the ${limit} of an upload. Put it where the workers can read it.`);
}

/** Each path begins with "./", since tar takes one that begins with "@" for an archive to copy from. */
async function pathsIn(folder: string): Promise<string[]> {
  const paths = ["."];
  const folders = ["."];
  for (const parent of folders) {
    for (const entry of await readdir(join(folder, parent), { withFileTypes: true })) {
      if (entry.name.startsWith(hiddenPrefix)) continue;
      const path = `${parent}/${entry.name}`;
      if (entry.isDirectory()) folders.push(path);
      if (entry.isDirectory() || entry.isFile() || entry.isSymbolicLink()) paths.push(path);
    }
    if (paths.length > limits.archiveEntries)
      throw new LockstepError("too-large", `It holds more than the ${limits.archiveEntries} entries that are allowed.`);
  }
  return paths.sort();
}

/** The same names, contents and modes give the same bytes, so that a repeated request is known for one. */
async function packFolder(cwd: string): Promise<Buffer> {
  const options = { cwd, gzip: true, portable: true, noMtime: true, noDirRecurse: true, strict: true, jobs: 1 };
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  for await (const chunk of create(options, await pathsIn(cwd))) {
    checkSize((sizeBytes += chunk.length));
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Rejects with a message that begins with "It", or with the file system's own error. */
export async function pack(path: string, shouldUnpack: boolean): Promise<Packed> {
  const found = await stat(path);
  if (!found.isFile() && !found.isDirectory()) throw new LockstepError("invalid", "It is not a file or a folder.");
  if (found.isFile()) checkSize(found.size);
  const bytes = await (found.isFile() ? readFile(path) : packFolder(path));
  const isArchive = shouldUnpack || found.isDirectory();
  if (isArchive) await checkArchive(bytes);
  return { bytes, isArchive, isExecutable: !isArchive && (found.mode & 0o100) !== 0 };
}
