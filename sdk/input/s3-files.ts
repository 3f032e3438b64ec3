import { LockstepError } from "../errors.js";
import { whileUnavailable } from "../rpc/retry.js";
import * as s3 from "../s3/client.js";
import { formatS3Url, parseS3Url } from "../s3/url.js";
import { changed, type ByteSource, type Entry, type FileSystem, type Listing, type PinnedFile } from "./file-system.js";

/** Each request costs tens of milliseconds, so a reader that keeps going gets ever more at a time, up to this. */
const longestAheadBytes = 8 * 2 ** 20;
/** A read happens inside the job's own code, where nobody else can try it again. */
const patienceMs = 60_000;

const refusalsAreFinal = <Value>(work: Promise<Value>): Promise<Value> =>
  work.catch((cause: unknown) => {
    throw cause instanceof s3.S3Refusal ? new LockstepError("invalid", cause.message, { cause }) : cause;
  });

const entryOf = (object: s3.S3Object): Entry => ({
  kind: "file",
  file: { path: formatS3Url(object), sizeBytes: object.sizeBytes, version: object.etag },
});

async function lookUp(url: string): Promise<Entry | undefined> {
  const place = parseS3Url(url);
  const object = place.key === "" ? undefined : await s3.headObject(place);
  if (object) return entryOf(object);
  for await (const { objects, folders } of s3.listPages(place)) {
    if (objects.length + folders.length > 0) return { kind: "folder" };
  }
  return undefined;
}

/** With `isMatch`, the files at any depth whose paths from the folder pass it. */
async function list(url: string, isMatch?: (path: string) => boolean): Promise<Listing> {
  const place = parseS3Url(url);
  const listing: Listing = new Map();
  for await (const { objects, folders } of s3.listPages(place, { isDeep: isMatch !== undefined })) {
    for (const key of folders) listing.set(formatS3Url({ ...place, key }), { kind: "folder" });
    for (const object of objects) {
      const path = object.key.slice(place.key ? place.key.length + 1 : 0);
      if (!s3.isFolderMark(object) && (isMatch?.(path) ?? true)) listing.set(formatS3Url(object), entryOf(object));
    }
  }
  return listing;
}

/** Every read names the pinned ETag, so none can return bytes of another version. */
function open(file: PinnedFile): ByteSource {
  const object = { ...parseS3Url(file.path), sizeBytes: file.sizeBytes, etag: file.version };
  let held: { start: number; bytes: Buffer } = { start: 0, bytes: Buffer.alloc(0) };
  return {
    async read(target, start) {
      const end = Math.min(start + target.length, file.sizeBytes);
      if (end <= start) return 0;
      const heldEnd = held.start + held.bytes.length;
      if (start < held.start || end > heldEnd) {
        const aheadBytes = start >= held.start && start <= heldEnd ? 2 * held.bytes.length : 0;
        const until = Math.min(end + Math.min(aheadBytes, longestAheadBytes), file.sizeBytes);
        const fetch = (): Promise<Buffer | undefined> => refusalsAreFinal(s3.getRange(object, start, until));
        const bytes = await whileUnavailable(fetch, { forMs: patienceMs });
        if (bytes?.length !== until - start) throw changed(file);
        held = { start, bytes };
      }
      return held.bytes.copy(target, 0, start - held.start, end - held.start);
    },
    close: () => Promise.resolve(),
  };
}

export const s3Files: FileSystem = {
  lookUp: (url) => refusalsAreFinal(lookUp(url)),
  list: (url) => refusalsAreFinal(list(url)),
  async match(url, pattern) {
    const { default: picomatch } = await import("picomatch");
    return refusalsAreFinal(list(url, picomatch(pattern)));
  },
  open: (file) => Promise.resolve(open(file)),
};
