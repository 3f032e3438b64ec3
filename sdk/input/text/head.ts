import { Fault } from "../fault.js";
import { longestRecord } from "./blocks.js";
import { notText, toUtf8 } from "./decode.js";
import { countBreaks, lastBreak } from "./line-breaks.js";
import { peek, textStart, type TextFile } from "./text-file.js";

/** The first lines of a file, from which its format and dialect are settled. */
export interface Head {
  readonly path: string;
  /** Whole lines, as valid UTF-8. */
  readonly bytes: Buffer;
  /** The same lines as they are in the file, from offset `start` on. */
  readonly raw: Buffer;
  readonly start: number;
}

const headBytes = 64 * 1024;
const fewestLines = 8;

/** Reads enough to hold a few lines that are not blank after the first `skippedLines`. */
export async function readHead(text: TextFile, skippedLines: number): Promise<Head> {
  const { path, encoding } = text;
  const start = await textStart(text);
  let raw: Buffer;
  for (let size = headBytes; ; size *= 4) {
    raw = await peek(text, start, size);
    if (raw.length < size) break;
    // A final CR may be half of a CRLF.
    raw = raw.subarray(0, lastBreak(raw.subarray(0, -1)) + 1);
    const filled = Buffer.from(raw.toString("latin1").trim(), "latin1");
    if (countBreaks(filled) >= skippedLines + fewestLines) break;
    if (size <= 2 * longestRecord(text)) continue;
    if (filled.length > 0) break;
    const problem = `no record ends within ${text.maxRecordBytes} bytes. Raise --max-record-size.`;
    throw new Fault(problem).in(`${path} line ${countBreaks(raw) + 1}`);
  }
  try {
    if (raw.subarray(0, 4).includes(0)) throw notText(encoding);
    return { path, bytes: toUtf8(raw, encoding), raw, start };
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    throw error.in(`${path} line ${countBreaks(raw.subarray(0, error.position)) + 1}`);
  }
}
