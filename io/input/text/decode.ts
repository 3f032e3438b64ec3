// Turns text in any encoding into valid UTF-8, and finds the line at which that fails.
import { isAscii, isUtf8 } from "node:buffer";
import { RecordError } from "../records/record-error.js";
import { strictDecoder } from "./encodings.js";
import { afterBreak, nextBreak } from "./grammar.js";

/** In these encodings a byte below 128 is always that ASCII character, so records can be found before decoding. */
export const keepsAscii = (encoding: string): boolean => /^(utf-8|windows-|iso-8859-|koi8-|macintosh)/.test(encoding);

export const notTextError = (encoding: string): RecordError =>
  new RecordError(
    `this is not ${encoding} text. Name the file's encoding with --encoding, such as windows-1252 or utf-16le.`,
  );

/** Gives a function from successive chunks to their text, or to undefined at invalid bytes. No chunk means the end. */
function decoderFor(encoding: string): (chunk?: Buffer) => string | undefined {
  const decoder = strictDecoder(encoding);
  return (chunk) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      return undefined;
    }
  };
}

function decodeWhole(bytes: Buffer, encoding: string): string | undefined {
  const decode = decoderFor(encoding);
  const text = decode(bytes);
  return decode() === undefined ? undefined : text;
}

/** Converts whole lines, in an encoding that keeps ASCII, to valid UTF-8. */
export function toUtf8(lines: Buffer, encoding: string): Buffer {
  if (encoding === "utf-8" ? isUtf8(lines) : isAscii(lines)) return lines;
  const text = decodeWhole(lines, encoding);
  if (text !== undefined) return Buffer.from(text);
  for (let start = 0; ;) {
    const end = afterBreak(lines, nextBreak(lines, start));
    if (decodeWhole(lines.subarray(start, end), encoding) === undefined) throw notTextError(encoding).atOffset(start);
    start = end;
  }
}

/** Converts a stream in any encoding to UTF-8. */
export async function* transcode(chunks: AsyncIterable<Buffer>, encoding: string): AsyncGenerator<Buffer> {
  const decode = decoderFor(encoding);
  // A decoder that has failed has lost its state, so a second one stays a chunk behind to find the valid part.
  const trailing = decoderFor(encoding);
  for await (const chunk of chunks) {
    const text = decode(chunk);
    if (text === undefined) {
      yield Buffer.from(validStart(chunk, trailing));
      throw notTextError(encoding);
    }
    trailing(chunk);
    yield Buffer.from(text);
  }
  if (decode() === undefined) throw notTextError(encoding);
}

function validStart(chunk: Buffer, decode: (chunk: Buffer) => string | undefined): string {
  let text = "";
  for (let at = 0; at < chunk.length; at++) {
    const more = decode(chunk.subarray(at, at + 1));
    if (more === undefined) break;
    text += more;
  }
  return text;
}
