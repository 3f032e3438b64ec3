// The encodings of the WHATWG standard. Node's own decoders depart from it, as for euc-kr, big5, gbk and iso-8859-16.
import { createRequire } from "node:module";
import type * as Encoding from "@exodus/bytes/encoding.js";

/** The library takes 30 ms to load, which input in valid UTF-8 never pays. */
const library = (): typeof Encoding => createRequire(import.meta.url)("@exodus/bytes/encoding.js") as typeof Encoding;

/** A decoder that throws at invalid bytes, and leaves a byte-order mark in the text. */
export const strictDecoder = (label: string): InstanceType<typeof Encoding.TextDecoder> =>
  new (library().TextDecoder)(label, { fatal: true, ignoreBOM: true });

/** The name of the encoding that a label stands for, if there is one. */
export function encodingOf(label: string): string | undefined {
  if (label === "utf-8") return label;
  const name = library().normalizeEncoding(label);
  return name === null || name === "replacement" ? undefined : name;
}
