import { decodeValue } from "../values/decode.js";

const minSharedBytes = 64 * 1024;

/** Decodes bytes that nothing else will read. Small typed arrays still get buffers of their own, as users expect. */
export const decodeOwned = (bytes: Uint8Array): unknown =>
  decodeValue(bytes, { share: bytes.length >= minSharedBytes });
