import { LockstepError } from "../errors.js";
import { readRange, withSource, type ByteSource, type PinnedFile } from "./byte-source.js";
import { resolveColumns } from "./column-names.js";
import type { FileReader, Format } from "./file-reader.js";
import { openJsonLines } from "./jsonl-reader.js";
import { openLibsvm } from "./libsvm-reader.js";
import { linesAboveHeader, type CheckedOptions } from "./options.js";
import { lineGrammar } from "./text/grammar.js";
import type { TextLayout } from "./text/read-slice.js";
import { RecordFinder } from "./text/record-finder.js";
import { openText, readHead, textStart, type Head, type TextFile } from "./text/text-file.js";

const mostRemembered = 64;

/**
 * Gives a function that calls `settle` unless it has lately done so for these `settings`, which are JSON, and this very
 * `file` object. A file that is pinned anew may have other content under the same size and time.
 */
export function settledFiles<Settled>(): (
  file: PinnedFile,
  settings: unknown,
  settle: (source: ByteSource) => Promise<Settled>,
) => Promise<Settled> {
  const remembered = new Map<string, { file: PinnedFile; settled: Settled }>();
  return async (file, settings, settle) => {
    const key = JSON.stringify([file.path, settings]);
    const known = remembered.get(key);
    const settled = known?.file === file ? known.settled : await withSource(file, settle);
    remembered.delete(key);
    remembered.set(key, { file, settled });
    if (remembered.size > mostRemembered) remembered.delete(remembered.keys().next().value!);
    return settled;
  };
}

async function isParquet(source: ByteSource, file: PinnedFile, { format }: CheckedOptions): Promise<boolean> {
  if (format !== "auto") return format === "parquet";
  // The byte after the magic tells it from a header whose first name is PAR1.
  const first = await readRange(source, 0, 5);
  return /\.parquet$/i.test(file.path) || (first.toString("latin1", 0, 4) === "PAR1" && first[4] === 0x15);
}

function textFormat({ path, bytes }: Head, { format }: CheckedOptions): Format {
  if (format !== "auto") return format === "tsv" ? "csv" : (format as Format);
  const extension = /\.(\w+)(\.gz)?$/.exec(path.toLowerCase())?.[1] ?? "";
  if (["csv", "tsv"].includes(extension)) return "csv";
  if (["jsonl", "ndjson", "json"].includes(extension)) return "jsonl";
  if (["libsvm", "svm", "svmlight"].includes(extension)) return "libsvm";
  const text = bytes.toString();
  if (/^\s*\{/.test(text)) return "jsonl";
  // A row without features is a bare label, and says nothing.
  const telling = text.split(/[\r\n]+/).find((line) => !/^(#|[\d.eE+-]*$)/.test(line.trim())) ?? "";
  return /^[\d.eE+-]+\s+(qid|\d+):/.test(telling.trim()) ? "libsvm" : "csv";
}

/** Opens a file by its format. `openDelimited` gets the text that is none of the others. */
export async function openByFormat<Reader>(
  source: ByteSource,
  file: PinnedFile,
  options: CheckedOptions,
  openDelimited: (head: Head, text: TextFile) => Promise<Reader | undefined>,
): Promise<FileReader | Reader | undefined> {
  if (file.sizeBytes === 0) return undefined;
  if (await isParquet(source, file, options)) return (await import("./parquet-reader.js")).openParquet(file, source);
  if ((await readRange(source, 0, 4)).toString("hex") === "504b0304") {
    throw new LockstepError("invalid", `${file.path} is a zip archive or a workbook. Unpack it, or save it as CSV.`);
  }
  const text = await openText(source, file, options);
  const head = await readHead(text, linesAboveHeader(options));
  if (head.bytes.toString().trim() === "") return undefined;
  const format = textFormat(head, options);
  if (format === "jsonl") return openJsonLines(file, options, head);
  if (format === "libsvm") return openLibsvm(file, options, head);
  return openDelimited(head, text);
}

const settle = (source: ByteSource, file: PinnedFile, options: CheckedOptions): Promise<FileReader | undefined> =>
  openByFormat(source, file, options, async (head) =>
    (await import("./csv/csv-reader.js")).openCsv(file, options, head),
  );

const remembered = settledFiles<FileReader | undefined>();

/**
 * Settles how a file is written, from its head and the options alone, so that every partition on every thread comes
 * to the same answer. Undefined for a file with nothing in it.
 */
export const openFile = (file: PinnedFile, options: CheckedOptions): Promise<FileReader | undefined> =>
  remembered(file, options, (source) => settle(source, file, options));

/** A file as plain lines, whatever they hold. */
export function openLines(file: PinnedFile, options: CheckedOptions): Promise<TextLayout> {
  return withSource(file, async (source) => {
    if (await isParquet(source, file, options)) {
      throw new LockstepError("invalid", `${file.path} is Parquet, which has no lines. Read it with rows().`);
    }
    return {
      file,
      options,
      finder: new RecordFinder(lineGrammar, await textStart(await openText(source, file, options))),
    };
  });
}

export { resolveColumns };

export interface InputDescription {
  readonly format: Format;
  /** Empty for LIBSVM. */
  readonly columns: readonly string[];
}

export function checkHasInput(files: readonly PinnedFile[]): void {
  if (files.length === 0) throw new LockstepError("invalid", "The job reads input, and has none. Give --input.");
}

/** The first file with anything in it, which names the input's format and columns. */
export async function leadingFile(files: readonly PinnedFile[], options: CheckedOptions): Promise<FileReader> {
  checkHasInput(files);
  for (const file of files) {
    const reader = await openFile(file, options);
    if (reader !== undefined) return reader;
  }
  const which = files.length === 1 ? `${files[0]!.path} is` : `its ${files.length} files are`;
  throw new LockstepError("invalid", `The input has no rows: ${which} empty.`);
}

/** Reads only the head of the first file, and refuses one that is empty or ambiguous. */
export async function describeInput(files: readonly PinnedFile[], options: CheckedOptions): Promise<InputDescription> {
  const { format, columns } = await leadingFile(files, options);
  return { format, columns };
}
