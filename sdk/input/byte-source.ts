import { isS3Url } from "../s3/url.js";
import { checkSame, type ByteSource, type Entry, type FileSystem, type PinnedFile } from "./file-system.js";
import { localFiles } from "./local-files.js";
import { s3Files } from "./s3-files.js";

export type { ByteSource, PinnedFile };

const chunkBytes = 2 ** 20;

export const fileSystemOf = (path: string): FileSystem => (isS3Url(path) ? s3Files : localFiles);

export const lookUp = (path: string): Promise<Entry | undefined> => fileSystemOf(path).lookUp(path);

export const checkPin = async (file: PinnedFile): Promise<void> => checkSame(file, await lookUp(file.path));

export const openSource = (file: PinnedFile): Promise<ByteSource> => fileSystemOf(file.path).open(file);

export async function withSource<T>(file: PinnedFile, use: (source: ByteSource) => Promise<T>): Promise<T> {
  const source = await openSource(file);
  try {
    return await use(source);
  } finally {
    await source.close();
  }
}

/** The bytes from `start` up to `end` or the end of the file, in a buffer of their own. */
export async function readRange(source: ByteSource, start: number, end: number): Promise<Buffer<ArrayBuffer>> {
  const bytes = Buffer.allocUnsafeSlow(end - start);
  return bytes.subarray(0, await source.read(bytes, start));
}

export async function* chunksOf(file: PinnedFile): AsyncGenerator<Buffer> {
  const source = await openSource(file);
  try {
    for (let start = 0; start < file.sizeBytes; start += chunkBytes) {
      yield await readRange(source, start, Math.min(start + chunkBytes, file.sizeBytes));
    }
  } finally {
    await source.close();
  }
}
