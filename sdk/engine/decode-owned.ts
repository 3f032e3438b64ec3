// How a value reaches a job's function. What the function sees, down to each typed array's `buffer` and `byteOffset`,
// must follow from the encoded bytes alone, and not from the path by which they came.
import { decodeValue } from "../values/decode.js";
import { joined, ownsBuffer } from "../values/pieces.js";

/** From this size, a value's typed arrays are views of one buffer that holds its encoding. Below it each has its own. */
export const minSharedBytes = 64 * 1024;

/** Decodes bytes that nothing else will read. */
export function decodeOwned(bytes: Uint8Array): unknown {
  return bytes.length >= minSharedBytes && ownsBuffer(bytes) ? decodeValue(bytes, { share: true }) : decodeCopy(bytes);
}

/** The same value as `decodeOwned` gives, sharing no memory with `bytes`. */
export function decodeCopy(bytes: Uint8Array): unknown {
  return bytes.length >= minSharedBytes ? decodeValue(joined([bytes]), { share: true }) : decodeValue(bytes);
}
