// A value in a page, as its encoding. Its typed arrays lie there as they are.
import type { Allocate, Region } from "../kernels/arena.js";
import { discard, encodedSize } from "../values/buffers.js";
import { decodeCopy, decodeValue } from "../values/decode.js";
import { encodeInPlace } from "../values/encode.js";

export class StoredValue<Value> {
  private readonly region: Region;
  private readonly sizeBytes: number;

  constructor(value: Value, allocate: Allocate) {
    const encoded = encodeInPlace(value, "batch");
    this.sizeBytes = encodedSize(encoded);
    this.region = allocate(this.sizeBytes, false);
    const { bytes } = this;
    let offset = 0;
    for (const piece of encoded instanceof Uint8Array ? [encoded] : encoded) {
      bytes.set(piece, offset);
      offset += piece.length;
    }
    if (encoded instanceof Uint8Array) discard(encoded);
  }

  /** Its typed arrays are views of the page. They must not be changed, and end with the visit. */
  view(): Value {
    return decodeValue(this.bytes, { share: true }) as Value;
  }

  copy(): Value {
    return decodeCopy(this.bytes) as Value;
  }

  private get bytes(): Uint8Array {
    return this.region.arena.bytes(this.region.address, this.sizeBytes);
  }
}
