// Packs folders into archives, and checks and unpacks tar and zip archives. No entry may lead out of the folder that it
// is unpacked into, and the limits bound the entries and their size.
import { copyFile, mkdir, open, readdir, readFile, rm, stat, symlink, type FileHandle } from "node:fs/promises";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { create, Parser, type ReadEntry } from "tar";
import { fromBufferPromise } from "yauzl";
import { LockstepError, messageOf } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { formatSize } from "../base/quantities.js";
import { quote } from "../base/wording.js";
import { hiddenPrefix } from "./output/listing.js";

type ArchiveEntry = { readonly path: string } & (
  | { readonly kind: "folder" | "other" }
  | { readonly kind: "file"; readonly isExecutable: boolean }
  /** A symbolic link's target starts at the link's folder, and a hard link's at the archive's root. */
  | { readonly kind: "link" | "hard-link"; readonly target: string }
);

/** An entry, or a chunk of the content of the last file entry. */
type ArchiveItem = ArchiveEntry | Buffer;

const maxLinkBytes = 4096;
/** The room that a tar header, its padding and a long name take. */
const tarEntryBytes = 2048;

const isExecutable = (mode: number): boolean => (mode & 0o100) !== 0;

function fromTar({ path, type, mode = 0, linkpath: target = "" }: ReadEntry): ArchiveEntry {
  if (type === "Directory") return { path, kind: "folder" };
  if (type === "SymbolicLink") return { path, kind: "link", target };
  if (type === "Link") return { path, kind: "hard-link", target };
  return type.endsWith("File") ? { path, kind: "file", isExecutable: isExecutable(mode) } : { path, kind: "other" };
}

async function* tarItems(bytes: Buffer): AsyncGenerator<ArchiveItem> {
  const found: ArchiveItem[] = [];
  let failure: Error | undefined;
  const parser = new Parser({ strict: true, brotli: false, zstd: false })
    .on("entry", (entry: ReadEntry) => {
      found.push(fromTar(entry));
      entry.on("data", (chunk) => found.push(chunk));
    })
    .on("ignoredEntry", ({ path }: ReadEntry) => found.push({ path, kind: "other" }))
    .on("error", (error: Error) => {
      failure ??= error;
    });
  // The parser could inflate too, but on this thread, which may have heartbeats to send.
  const isGzip = bytes[0] === 0x1f && bytes[1] === 0x8b;
  const chunks: AsyncIterable<Buffer> | Buffer[] = isGzip ? createGunzip({ chunkSize: 2 ** 18 }).end(bytes) : [bytes];
  let leftBytes = limits.unpackedBytes + limits.archiveEntries * tarEntryBytes;
  for await (const chunk of chunks) {
    leftBytes -= chunk.length;
    if (leftBytes < 0) throw new Error("it inflates to far more than its files hold");
    parser.write(chunk);
    if (failure) throw failure;
    yield* found.splice(0);
  }
  parser.end();
  if (failure) throw failure;
  yield* found;
}

async function* zipItems(bytes: Buffer): AsyncGenerator<ArchiveItem> {
  const zip = await fromBufferPromise(bytes, { validateEntrySizes: true, strictFileNames: false });
  for await (const entry of zip.eachEntry()) {
    const { fileName: path, uncompressedSize } = entry;
    const mode = entry.externalFileAttributes >>> 16;
    if (path.endsWith("/")) yield { path, kind: "folder" };
    else if ((mode & 0o170000) !== 0o120000) {
      yield { path, kind: "file", isExecutable: isExecutable(mode) };
      yield* (await zip.openReadStreamPromise(entry)) as AsyncIterable<Buffer>;
    } else if (uncompressedSize > maxLinkBytes) yield { path, kind: "other" };
    else yield { path, kind: "link", target: (await buffer(await zip.openReadStreamPromise(entry))).toString() };
  }
}

/** How a zip archive begins: with an entry or, if it has none, with its end. */
const zipSignatures = ["504b0304", "504b0506"];

const maxPathBytes = 1_024;

const invalidArchive = (what: string): LockstepError => new LockstepError("invalid", `It ${what}.`);

const overLimit = (limit: string): LockstepError =>
  new LockstepError("too-large", `It holds more than the ${limit} that are allowed.`);

function checkEntryCount(count: number): void {
  if (count > limits.archiveEntries) throw overLimit(`${limits.archiveEntries} entries`);
}

const stepsOf = (path: string): string[] => path.split("/").filter((step) => step !== "" && step !== ".");

/** Returns the path in plain form, and refuses one that is too long or leads out of the folder. */
function checkedPath(path: string): string {
  if (Buffer.byteLength(path) > maxPathBytes)
    throw invalidArchive(`holds ${quote(path)}, which is over ${maxPathBytes} bytes`);
  if (stepsOf(path).some((step) => Buffer.byteLength(step) > limits.fileNameBytes))
    throw invalidArchive(`holds ${quote(path)}, in which a name is over ${limits.fileNameBytes} bytes`);
  if (path.startsWith("/") || path.includes("\0") || stepsOf(path).includes(".."))
    throw invalidArchive(`holds ${quote(path)}, which leads out of its folder`);
  return stepsOf(path).join("/");
}

/**
 * A target may only go up first and then down. No link lies within another, so the way up is through real folders,
 * and the way down meets only links that have passed this same check.
 */
function checkLink(path: string, target: string): void {
  if (Buffer.byteLength(target) > maxPathBytes)
    throw invalidArchive(`holds the link ${quote(path)}, whose target is over ${maxPathBytes} bytes`);
  const steps = stepsOf(target);
  const ups = steps.lastIndexOf("..") + 1;
  const staysInside = ups < stepsOf(path).length && steps.slice(0, ups).every((step) => step === "..");
  if (staysInside && /^[^/]/.test(target) && !target.includes("\0")) return;
  throw invalidArchive(`holds the link ${quote(path)}, whose target ${quote(target)} leads out of its folder`);
}

/** Returns a function that checks an archive's entries in turn, and gives each with its path in plain form. */
function entryChecker(): (entry: ArchiveEntry) => ArchiveEntry {
  const kinds = new Map<string, ArchiveEntry["kind"]>([["", "folder"]]);
  let entries = 0;
  function register(path: string, kind: ArchiveEntry["kind"]): void {
    const known = kinds.get(path);
    // A later file replaces an earlier one, as it does in tar.
    if (known && (known !== kind || kind === "link"))
      throw invalidArchive(`holds ${quote(path)} as a ${known} and a ${kind}`);
    if (!known) register(path.slice(0, Math.max(0, path.lastIndexOf("/"))), "folder");
    kinds.set(path, kind);
  }
  return (entry) => {
    const path = checkedPath(entry.path);
    if (entry.kind === "other") throw invalidArchive(`holds ${quote(path)}, which is not a file, a folder or a link`);
    if (entry.kind === "link") checkLink(path, entry.target);
    if (entry.kind === "hard-link" && kinds.get(checkedPath(entry.target)) !== "file")
      throw invalidArchive(`holds ${quote(path)}, a hard link to none of its files`);
    register(path, entry.kind === "hard-link" ? "file" : entry.kind);
    entries++;
    checkEntryCount(Math.max(entries, kinds.size - 1));
    return entry.kind === "hard-link" ? { ...entry, path, target: checkedPath(entry.target) } : { ...entry, path };
  };
}

async function* checkedItems(bytes: Buffer): AsyncGenerator<ArchiveItem> {
  const isZip = zipSignatures.includes(bytes.toString("hex", 0, 4));
  const check = entryChecker();
  const sizes = new Map<string, number>();
  let currentPath = "";
  let totalBytes = 0;
  function addBytes(count: number): void {
    sizes.set(currentPath, sizes.get(currentPath)! + count);
    totalBytes += count;
    if (totalBytes > limits.unpackedBytes) throw overLimit(formatSize(limits.unpackedBytes));
  }
  try {
    for await (const item of isZip ? zipItems(bytes) : tarItems(bytes)) {
      if (Buffer.isBuffer(item)) {
        addBytes(item.length);
        yield item;
        continue;
      }
      const entry = check(item);
      // A hard link is unpacked as a copy, so its target counts again.
      const copiedBytes = entry.kind === "hard-link" ? sizes.get(entry.target)! : 0;
      currentPath = entry.path;
      sizes.set(currentPath, 0);
      addBytes(copiedBytes);
      yield entry;
    }
  } catch (error) {
    if (error instanceof LockstepError) throw error;
    throw invalidArchive(`is not a sound tar, tar.gz or zip archive (${messageOf(error).slice(0, 200)})`);
  }
}

/** Rejects if `unpack` would. The message begins with "It", and the caller says what that is. */
export async function checkArchive(bytes: Buffer): Promise<void> {
  for await (const item of checkedItems(bytes)) void item;
}

/** Unpacks into a new folder, outside of which nothing is written and no link leads. Owners and times are not kept. */
export async function unpack(bytes: Buffer, folder: string): Promise<void> {
  await mkdir(folder);
  const links: { path: string; target: string }[] = [];
  let file: FileHandle | undefined;
  try {
    for await (const item of checkedItems(bytes)) {
      if (Buffer.isBuffer(item)) {
        await file?.writeFile(item);
        continue;
      }
      await file?.close();
      file = undefined;
      const path = join(folder, item.path);
      await mkdir(item.kind === "folder" ? path : dirname(path), { recursive: true });
      if (item.kind === "link") links.push({ path, target: item.target });
      if (item.kind === "hard-link") await copyFile(join(folder, item.target), path);
      if (item.kind !== "file") continue;
      await rm(path, { force: true });
      file = await open(path, "wx", item.isExecutable ? 0o755 : 0o644);
    }
  } finally {
    await file?.close();
  }
  // Links come last, so that nothing is written through one on a file system that ignores letter case.
  for (const { path, target } of links) await symlink(target, path);
}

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
    checkEntryCount(paths.length);
  }
  return paths.sort();
}

/** The same names, contents and modes give the same bytes, so that a repeated request is recognised. */
async function packFolder(cwd: string): Promise<Buffer> {
  const options = { cwd, gzip: true, portable: true, noMtime: true, noDirRecurse: true, strict: true, jobs: 1 };
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  for await (const chunk of create(options, await pathsIn(cwd))) {
    sizeBytes += chunk.length;
    checkSize(sizeBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Reads a file or packs a folder. Rejects with a message that begins with "It", or with a system error. */
export async function pack(path: string, shouldUnpack: boolean): Promise<Packed> {
  const found = await stat(path);
  if (!found.isFile() && !found.isDirectory()) throw new LockstepError("invalid", "It is not a file or a folder.");
  if (found.isFile()) checkSize(found.size);
  const bytes = await (found.isFile() ? readFile(path) : packFolder(path));
  const isArchive = shouldUnpack || found.isDirectory();
  if (isArchive) await checkArchive(bytes);
  return { bytes, isArchive, isExecutable: !isArchive && isExecutable(found.mode) };
}
