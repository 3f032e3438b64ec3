// Turns a JSON array into JSON Lines as it streams by, so that an array of any length is read in little memory.
import { RecordError } from "../records/record-error.js";
import { CR, isBlank, LF, QUOTE } from "./grammar.js";

const SPACE = 0x20;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
/** With this bit cleared, a brace is a bracket. */
const BRACE_BIT = 0x20;

/**
 * The array's own brackets and all line breaks become spaces, and the commas between its items become line breaks. The
 * items themselves are left for a parser to check. The chunks are changed in place.
 */
export async function* arrayToLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let depth = 0;
  let isClosed = false;
  let isInString = false;
  let isEscaped = false;
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at]!;
      if (isInString) {
        isInString = isEscaped || byte !== QUOTE;
        isEscaped = !isEscaped && byte === BACKSLASH;
      } else if (byte === LF || byte === CR || isBlank(byte)) chunk[at] = SPACE;
      else if (isClosed) {
        yield chunk.subarray(0, at);
        throw new RecordError("more follows the end of the JSON array. A file holds one array, or an object a line.");
      } else if (byte === QUOTE) isInString = true;
      else if (byte === COMMA && depth === 1) chunk[at] = LF;
      else if ((byte & ~BRACE_BIT) === OPEN_BRACKET) {
        if (depth === 0) chunk[at] = SPACE;
        depth++;
      } else if ((byte & ~BRACE_BIT) === CLOSE_BRACKET) {
        depth--;
        isClosed = depth === 0;
        if (isClosed) chunk[at] = SPACE;
      }
    }
    yield chunk;
  }
  if (!isClosed) throw new RecordError("the JSON array is not closed. The file may be cut off.");
}
