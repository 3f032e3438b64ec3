// Storage in S3, where a folder is a prefix of keys and a move is a copy followed by a delete.
import { LockstepError } from "../../base/errors.js";
import { formatS3Url, joinS3Path, type S3Path } from "./location.js";
import * as s3 from "./s3-client.js";
import type { Content, Storage } from "./storage.js";

/** A stream is a series of ranged reads, so that a slow reader holds no connection open. */
const rangeBytes = 8 * 2 ** 20;
const chunkBytes = 2 ** 20;
/** S3 copies up to 5 GiB in one request, but a server may be silent for as long as that takes. */
const maxServerCopyBytes = 256 * 2 ** 20;
const requestsAtOnce = 16;

async function* chunksOf(object: s3.S3Object, offset = 0, until = Infinity): AsyncGenerator<Buffer> {
  const end = Math.min(until, object.sizeBytes);
  for (let start = offset; start < end; start += rangeBytes) {
    const bytes = await s3.getRange(object, start, Math.min(start + rangeBytes, end));
    if (!bytes) throw new LockstepError("not-found", `${formatS3Url(object)} was replaced or removed as it was read.`);
    for (let at = 0; at < bytes.length; at += chunkBytes) yield bytes.subarray(at, at + chunkBytes);
  }
}

const duplicate = (from: s3.S3Object, to: S3Path): Promise<boolean> =>
  from.sizeBytes <= maxServerCopyBytes ? s3.copyObject(from, to) : s3.putObject(to, chunksOf(from));

/** Acts on the object at `s3Path` and on all below it. Returns false if there are none. */
async function eachObject(s3Path: S3Path, act: (object: s3.S3Object) => Promise<unknown>): Promise<boolean> {
  const { default: pLimit } = await import("p-limit");
  const itself = s3Path.key === "" ? undefined : await s3.headObject(s3Path);
  let count = itself ? 1 : 0;
  for await (const { objects } of s3.listPages(s3Path, { isDeep: true })) {
    count += (await pLimit(requestsAtOnce).map(objects, act)).length;
  }
  if (itself) await act(itself);
  return count > 0;
}

export class S3Storage implements Storage {
  constructor(private readonly root: S3Path) {}

  read(key: string): Promise<Buffer | undefined> {
    return s3.getObject(joinS3Path(this.root, key));
  }

  async has(key: string): Promise<boolean> {
    return (await this.size(key)) !== undefined;
  }

  async size(key: string): Promise<number | undefined> {
    return (await s3.headObject(joinS3Path(this.root, key)))?.sizeBytes;
  }

  async *stream(key: string, offset = 0, end = Infinity): AsyncGenerator<Buffer> {
    const s3Path = joinS3Path(this.root, key);
    const object = await s3.headObject(s3Path);
    if (!object) throw new LockstepError("not-found", `${formatS3Url(s3Path)} is missing.`);
    yield* chunksOf(object, offset, end);
  }

  async write(key: string, content: Content): Promise<void> {
    await s3.putObject(joinS3Path(this.root, key), content);
  }

  create(key: string, content: Content): Promise<boolean> {
    return s3.putObject(joinS3Path(this.root, key), content, { ifAbsent: true });
  }

  move(from: string, to: string): Promise<boolean> {
    const source = joinS3Path(this.root, from);
    const target = joinS3Path(this.root, to);
    return eachObject(source, async (object) => {
      if (!s3.isFolderMark(object)) await duplicate(object, joinS3Path(target, object.key.slice(source.key.length)));
      await s3.deleteObject(object);
    });
  }

  async copy(from: string, to: string): Promise<boolean> {
    const object = await s3.headObject(joinS3Path(this.root, from));
    return object !== undefined && ((await this.has(to)) || duplicate(object, joinS3Path(this.root, to)));
  }

  async list(prefix: string): Promise<string[]> {
    const names = new Set<string>();
    for await (const { objects, folders } of s3.listPages(joinS3Path(this.root, prefix))) {
      for (const key of [...objects.map(({ key }) => key), ...folders]) names.add(key.slice(key.lastIndexOf("/") + 1));
    }
    names.delete("");
    return [...names].sort();
  }

  async remove(prefix: string): Promise<void> {
    await eachObject(joinS3Path(this.root, prefix), s3.deleteObject);
  }
}
