// Decompresses zstd, as RFC 8878 defines it. The library decodes the blocks. They are handed to it one by one, since four
// bytes can stand for 128 KiB, and since it does not verify a frame's checksum.
import { Decompress } from "fzstd";
import xxhash from "xxhash-wasm";

const frameMagic = 0xfd2fb528;
/** The magic numbers of the frames that hold no data differ in their last four bits. */
const skippableMagic = 0x184d2a5;
const repeatBlock = 1;
const checksumBytes = 4;

/** It is awaited where it is used, since a caller's bundle in CommonJS cannot await at the top level. */
const hashes = xxhash();

/** Takes exact numbers of bytes from a stream. */
class ByteStream {
  private rest: Buffer = Buffer.alloc(0);

  constructor(private readonly chunks: AsyncIterator<Buffer>) {}

  /** False if the stream ends before so many bytes. */
  async has(count: number): Promise<boolean> {
    const parts = [this.rest];
    for (let length = this.rest.length; length < count;) {
      const next = await this.chunks.next();
      if (next.done === true) break;
      parts.push(next.value);
      length += next.value.length;
    }
    if (parts.length > 1) this.rest = Buffer.concat(parts);
    return this.rest.length >= count;
  }

  async take(count: number): Promise<Buffer> {
    if (!(await this.has(count))) throw new Error("it ends within a frame");
    const taken = this.rest.subarray(0, count);
    this.rest = this.rest.subarray(count);
    return taken;
  }
}

/** Yields the content of the frame whose `magic` has just been taken. */
async function* readFrame(input: ByteStream, magic: Buffer): AsyncGenerator<Buffer> {
  const descriptor = await input.take(1);
  const flags = descriptor[0]!;
  const isSingleSegment = (flags & 0x20) !== 0;
  const hasChecksum = (flags & 0x04) !== 0;
  const sizeFieldBytes = flags >> 6 === 0 ? Number(isSingleSegment) : 1 << (flags >> 6);
  const headerBytes = Number(!isSingleSegment) + [0, 1, 2, 4][flags & 3]! + sizeFieldBytes;

  const output: Buffer[] = [];
  const hash = (await hashes).create64();
  const decoder = new Decompress((bytes) => output.push(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)));
  decoder.push(Buffer.concat([magic, descriptor, await input.take(headerBytes)]));
  for (let isLast = false; !isLast;) {
    const header = await input.take(3);
    const fields = header.readUIntLE(0, 3);
    isLast = (fields & 1) === 1;
    const content = await input.take(((fields >> 1) & 3) === repeatBlock ? 1 : fields >> 3);
    const checksum = await input.take(isLast && hasChecksum ? checksumBytes : 0);
    // The library lets go of earlier input only when it has to join pieces. Given whole blocks, it would keep them all.
    decoder.push(header);
    decoder.push(isLast ? Buffer.concat([content, checksum]) : content, isLast);
    if (hasChecksum) for (const bytes of output) hash.update(bytes);
    if (checksum.length > 0 && checksum.readUInt32LE() !== Number(BigInt.asUintN(32, hash.digest()))) {
      throw new Error("its checksum is wrong");
    }
    yield* output.splice(0);
  }
}

export async function* readFrames(chunks: AsyncIterator<Buffer>): AsyncGenerator<Buffer> {
  const input = new ByteStream(chunks);
  while (await input.has(1)) {
    const magic = await input.take(4);
    if (magic.readUInt32LE() === frameMagic) yield* readFrame(input, magic);
    else if (magic.readUInt32LE() >>> 4 === skippableMagic) await input.take((await input.take(4)).readUInt32LE());
    else throw new Error("something else follows a frame");
  }
}
