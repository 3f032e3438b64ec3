// Reads tar and zip archives into one form. Nothing that comes out of here has been checked.
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { Parser, type ReadEntry } from "tar";
import { fromBufferPromise } from "yauzl";
import { limits } from "../limits.js";

export type ArchiveEntry = { readonly path: string } & (
  | { readonly kind: "folder" | "other" }
  | { readonly kind: "file"; readonly isExecutable: boolean }
  /** A link's target starts at the link's folder, and a copy's at the archive's root. */
  | { readonly kind: "link" | "copy"; readonly target: string }
);

/** An entry, or more of the content of the file before. */
export type Piece = ArchiveEntry | Buffer;

const maxLinkBytes = 4096;
/** A tar header, its padding and a long name. */
const tarEntryBytes = 2048;

const isExecutable = (mode: number): boolean => (mode & 0o100) !== 0;

function fromTar({ path, type, mode = 0, linkpath: target = "" }: ReadEntry): ArchiveEntry {
  if (type === "Directory") return { path, kind: "folder" };
  if (type === "SymbolicLink") return { path, kind: "link", target };
  if (type === "Link") return { path, kind: "copy", target };
  return type.endsWith("File") ? { path, kind: "file", isExecutable: isExecutable(mode) } : { path, kind: "other" };
}

async function* tarPieces(bytes: Buffer): AsyncGenerator<Piece> {
  const found: Piece[] = [];
  let failure: Error | undefined;
  const parser = new Parser({ strict: true, brotli: false, zstd: false })
    .on("entry", (entry: ReadEntry) => {
      found.push(fromTar(entry));
      entry.on("data", (chunk) => found.push(chunk));
    })
    .on("ignoredEntry", ({ path }: ReadEntry) => found.push({ path, kind: "other" }))
    .on("error", (error: Error) => (failure ??= error));
  // The parser could inflate too, but on this thread, which may have heartbeats to send.
  const isGzip = bytes[0] === 0x1f && bytes[1] === 0x8b;
  const chunks: AsyncIterable<Buffer> | Buffer[] = isGzip ? createGunzip({ chunkSize: 2 ** 18 }).end(bytes) : [bytes];
  let leftBytes = limits.unpackedBytes + limits.archiveEntries * tarEntryBytes;
  for await (const chunk of chunks) {
    if ((leftBytes -= chunk.length) < 0) throw new Error("it inflates to far more than its files hold");
    parser.write(chunk);
    if (failure) throw failure;
    yield* found.splice(0);
  }
  parser.end();
  if (failure) throw failure;
  yield* found;
}

async function* zipPieces(bytes: Buffer): AsyncGenerator<Piece> {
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
const zipMarks = ["504b0304", "504b0506"];

export const piecesOf = (bytes: Buffer): AsyncGenerator<Piece> =>
  zipMarks.includes(bytes.toString("hex", 0, 4)) ? zipPieces(bytes) : tarPieces(bytes);
