// Turns text in any encoding into valid UTF-8, and finds the line at which that fails.
import { isAscii, isUtf8 } from "node:buffer";
import { RecordError } from "../records/record-error.js";
import { afterBreak, nextBreak } from "./grammar.js";

/** In these encodings a byte below 128 is always that ASCII character, so records can be found before decoding. */
export const keepsAscii = (encoding: string): boolean => /^(utf-8|windows-|iso-8859-|koi8-|macintosh)/.test(encoding);

export const notTextError = (encoding: string): RecordError =>
  new RecordError(
    `this is not ${encoding} text. Name the file's encoding with --encoding, such as windows-1252 or utf-16le.`,
  );

/** Takes successive chunks, and gives their text, or undefined at invalid bytes. No chunk means the end. */
type Decode = (chunk?: Buffer) => string | undefined;

/**
 * Node's own decoders depart from the WHATWG standard, as for euc-kr, big5 and gbk. The library takes 30 ms to load,
 * which input in valid UTF-8 never pays.
 */
async function decoderFor(encoding: string): Promise<Decode> {
  const { TextDecoder } = await import("@exodus/bytes/encoding.js");
  const decoder = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  return (chunk) => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      return undefined;
    }
  };
}

/** Converts whole lines, in an encoding that keeps ASCII, to valid UTF-8. */
export async function toUtf8(lines: Buffer, encoding: string): Promise<Buffer> {
  if (encoding === "utf-8" ? isUtf8(lines) : isAscii(lines)) return lines;
  const whole = await decoderFor(encoding);
  const text = whole(lines);
  if (text !== undefined && whole() !== undefined) return Buffer.from(text);
  const byLine = await decoderFor(encoding);
  for (let start = 0; ;) {
    const end = afterBreak(lines, nextBreak(lines, start));
    const isValid = byLine(lines.subarray(start, end)) !== undefined && byLine() !== undefined;
    if (!isValid) throw notTextError(encoding).atOffset(start);
    start = end;
  }
}

/** Converts a stream in any encoding to UTF-8. */
export async function* transcode(chunks: AsyncIterable<Buffer>, encoding: string): AsyncGenerator<Buffer> {
  const decode = await decoderFor(encoding);
  // A decoder that has failed has lost its state, so a second one stays a chunk behind to find the valid part.
  const trailing = await decoderFor(encoding);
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

function validStart(chunk: Buffer, decode: Decode): string {
  let text = "";
  for (let at = 0; at < chunk.length; at++) {
    const more = decode(chunk.subarray(at, at + 1));
    if (more === undefined) break;
    text += more;
  }
  return text;
}
