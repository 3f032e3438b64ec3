import { copyFile, mkdir, open, rm, symlink, type FileHandle } from "node:fs/promises";
import { dirname, join } from "node:path";
import { LockstepError, messageOf } from "../errors.js";
import { limits } from "../limits.js";
import { formatSize } from "../quantities.js";
import { piecesOf, type ArchiveEntry, type Piece } from "./archive-formats.js";
import { quoted } from "./check.js";

const maxPathBytes = 1_024;

const refusal = (what: string): LockstepError => new LockstepError("invalid", `It ${what}.`);

const stepsOf = (path: string): string[] => path.split("/").filter((step) => step !== "" && step !== ".");

function inside(path: string): string {
  if (Buffer.byteLength(path) > maxPathBytes)
    throw refusal(`holds ${quoted(path)}, which is over ${maxPathBytes} bytes`);
  if (stepsOf(path).some((step) => Buffer.byteLength(step) > limits.fileNameBytes))
    throw refusal(`holds ${quoted(path)}, in which a name is over ${limits.fileNameBytes} bytes`);
  if (path.startsWith("/") || path.includes("\0") || stepsOf(path).includes(".."))
    throw refusal(`holds ${quoted(path)}, which leads out of its folder`);
  return stepsOf(path).join("/");
}

/**
 * A target may only go up first and then down. No link lies within another, so the way up is through real folders,
 * and the way down meets only links that have passed this same check.
 */
function checkLink(path: string, target: string): void {
  if (Buffer.byteLength(target) > maxPathBytes)
    throw refusal(`holds the link ${quoted(path)}, whose target is over ${maxPathBytes} bytes`);
  const steps = stepsOf(target);
  const ups = steps.lastIndexOf("..") + 1;
  const staysInside = ups < stepsOf(path).length && steps.slice(0, ups).every((step) => step === "..");
  if (staysInside && /^[^/]/.test(target) && !target.includes("\0")) return;
  throw refusal(`holds the link ${quoted(path)}, whose target ${quoted(target)} leads out of its folder`);
}

/** Returns a function that checks an archive's entries in turn, and gives each with its path in plain form. */
function entryChecker(): (entry: ArchiveEntry) => ArchiveEntry {
  const kinds = new Map<string, ArchiveEntry["kind"]>([["", "folder"]]);
  let entries = 0;
  function note(path: string, kind: ArchiveEntry["kind"]): void {
    const known = kinds.get(path);
    // A later file replaces an earlier one, as it does in tar.
    if (known && (known !== kind || kind === "link"))
      throw refusal(`holds ${quoted(path)} as a ${known} and a ${kind}`);
    if (!known) note(path.slice(0, Math.max(0, path.lastIndexOf("/"))), "folder");
    kinds.set(path, kind);
  }
  return (entry) => {
    const path = inside(entry.path);
    if (entry.kind === "other") throw refusal(`holds ${quoted(path)}, which is not a file, a folder or a link`);
    if (entry.kind === "link") checkLink(path, entry.target);
    if (entry.kind === "copy" && kinds.get(inside(entry.target)) !== "file")
      throw refusal(`holds ${quoted(path)}, a hard link to none of its files`);
    note(path, entry.kind === "copy" ? "file" : entry.kind);
    if (Math.max(++entries, kinds.size - 1) > limits.archiveEntries)
      throw new LockstepError("too-large", `It holds more than the ${limits.archiveEntries} entries that are allowed.`);
    return entry.kind === "copy" ? { ...entry, path, target: inside(entry.target) } : { ...entry, path };
  };
}

async function* checkedPieces(bytes: Buffer): AsyncGenerator<Piece> {
  const check = entryChecker();
  const sizes = new Map<string, number>();
  let [latest, totalBytes] = ["", 0];
  try {
    for await (const piece of piecesOf(bytes)) {
      const checked = Buffer.isBuffer(piece) ? piece : check(piece);
      const addedBytes = Buffer.isBuffer(checked)
        ? checked.length
        : checked.kind === "copy"
          ? sizes.get(checked.target)!
          : 0;
      if (!Buffer.isBuffer(checked)) sizes.set((latest = checked.path), 0);
      sizes.set(latest, sizes.get(latest)! + addedBytes);
      if ((totalBytes += addedBytes) > limits.unpackedBytes)
        throw new LockstepError(
          "too-large",
          `It holds more than the ${formatSize(limits.unpackedBytes)} that are allowed.`,
        );
      yield checked;
    }
  } catch (error) {
    if (error instanceof LockstepError) throw error;
    throw refusal(`is not a sound tar, tar.gz or zip archive (${messageOf(error).slice(0, 200)})`);
  }
}

/** Rejects if `unpack` would. The message begins with "It", and the caller says what that is. */
export async function checkArchive(bytes: Buffer): Promise<void> {
  for await (const piece of checkedPieces(bytes)) void piece;
}

/** Unpacks into a new folder, outside of which nothing is written and no link leads. Owners and times are not kept. */
export async function unpack(bytes: Buffer, folder: string): Promise<void> {
  await mkdir(folder);
  const links: { path: string; target: string }[] = [];
  let file: FileHandle | undefined;
  try {
    for await (const piece of checkedPieces(bytes)) {
      if (Buffer.isBuffer(piece)) {
        await file?.writeFile(piece);
        continue;
      }
      await file?.close();
      file = undefined;
      const path = join(folder, piece.path);
      await mkdir(piece.kind === "folder" ? path : dirname(path), { recursive: true });
      if (piece.kind === "link") links.push({ path, target: piece.target });
      if (piece.kind === "copy") await copyFile(join(folder, piece.target), path);
      if (piece.kind !== "file") continue;
      await rm(path, { force: true });
      file = await open(path, "wx", piece.isExecutable ? 0o755 : 0o644);
    }
  } finally {
    await file?.close();
  }
  // Last, so that nothing is written through one where the file system takes two names for the same.
  for (const { path, target } of links) await symlink(target, path);
}
