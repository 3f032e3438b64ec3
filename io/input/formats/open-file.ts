// Opens an input file: detects its format, and hands it to that format's reader.
import { LockstepError } from "../../../base/errors.js";
import { readRange, withSource, type ByteSource, type PinnedFile } from "../files/pinned-file.js";
import type { FileReader } from "../records/file-reader.js";
import { linesAboveHeader, type CheckedOptions, type Format } from "../records/options.js";
import { layoutOf, type TextLayout } from "../text/read-slice.js";
import { openText, readHead, textStart, type Head, type InputFile, type TextFile } from "../text/text-file.js";
import { isJsonLines, openJsonLines } from "./jsonl.js";
import { isLibsvm, openLibsvm } from "./libsvm.js";

/** A format of text, which may be gzipped and in any encoding. It is recognised by its extension, or else its head. */
interface TextFormat {
  readonly extensions: readonly string[];
  readonly matches?: (head: string) => boolean;
  open(head: Head): Promise<FileReader | undefined> | FileReader;
}

/** The readers of CSV and Parquet are imported on first use, since their libraries are slow to load. */
const openCsv = async (head: Head): Promise<FileReader | undefined> => (await import("./csv/reader.js")).openCsv(head);

/** The reader of each format of text. Text that matches none of the others is CSV. */
const readers: Record<Exclude<Format, "parquet">, TextFormat> = {
  csv: { extensions: ["csv", "tsv"], open: openCsv },
  jsonl: { extensions: ["jsonl", "ndjson", "json"], matches: isJsonLines, open: openJsonLines },
  libsvm: { extensions: ["libsvm", "svm", "svmlight"], matches: isLibsvm, open: openLibsvm },
};

/** The byte after PAR1 tells Parquet from a CSV header whose first name is PAR1. */
const parquetMagic = "PAR1\x15";
const zipMagic = "PK\x03\x04";

const readMagic = async (source: ByteSource): Promise<string> =>
  (await readRange(source, 0, parquetMagic.length)).toString("latin1");

const isParquet = ({ file, options: { format } }: InputFile, magic: string): boolean =>
  format === "auto" ? /\.parquet$/i.test(file.path) || magic === parquetMagic : format === "parquet";

function textFormatOf({ file, options: { format }, bytes }: Head): TextFormat {
  if (format !== "auto") return readers[format === "tsv" ? "csv" : (format as keyof typeof readers)];
  const extension = /\.(\w+)(\.gz)?$/.exec(file.path.toLowerCase())?.[1] ?? "";
  const formats = Object.values(readers);
  const byExtension = formats.find(({ extensions }) => extensions.includes(extension));
  return byExtension ?? formats.find(({ matches }) => matches?.(bytes.toString())) ?? readers.csv;
}

/** Opens a file by its format, and leaves CSV to `openDelimited`. Undefined for a file with nothing in it. */
export async function openByFormat<Reader>(
  source: ByteSource,
  input: InputFile,
  openDelimited: (head: Head, text: TextFile) => Promise<Reader | undefined>,
): Promise<FileReader | Reader | undefined> {
  const { file, options } = input;
  if (file.sizeBytes === 0) return undefined;
  const magic = await readMagic(source);
  if (isParquet(input, magic)) return (await import("./parquet.js")).openParquet(file, source);
  if (magic.startsWith(zipMagic)) {
    throw new LockstepError("invalid", `${file.path} is a zip archive or a workbook. Unpack it, or save it as CSV.`);
  }
  const text = await openText(source, input);
  const head = await readHead(text, linesAboveHeader(options));
  if (head.bytes.toString().trim() === "") return undefined;
  const format = textFormatOf(head);
  return format === readers.csv ? openDelimited(head, text) : format.open(head);
}

const maxCachedFiles = 64;

/**
 * Keeps the files that were opened last, so that a head is not read again for each slice. An entry serves only the very
 * `file` object that it was made for: a file that is pinned anew may have other content under the same size and time.
 */
export class OpenFileCache<Opened> {
  private readonly entries = new Map<string, { file: PinnedFile; opened: Opened }>();

  /** `settings` is JSON, and holds all else that `open` depends on. */
  async get(file: PinnedFile, settings: unknown, open: (source: ByteSource) => Promise<Opened>): Promise<Opened> {
    const { entries } = this;
    const key = JSON.stringify([file.path, settings]);
    const cached = entries.get(key);
    const opened = cached?.file === file ? cached.opened : await withSource(file, open);
    entries.delete(key);
    entries.set(key, { file, opened });
    if (entries.size > maxCachedFiles) entries.delete(entries.keys().next().value!);
    return opened;
  }
}

const cache = new OpenFileCache<FileReader | undefined>();

/**
 * Detects how a file is written, from its head and the options alone, so that every partition on every thread comes to
 * the same answer. Undefined for a file with nothing in it.
 */
export const openFile = (file: PinnedFile, options: CheckedOptions): Promise<FileReader | undefined> =>
  cache.get(file, options, (source) => openByFormat(source, { file, options }, openCsv));

/** Opens a file as plain lines, whatever they hold. */
export function openLines(file: PinnedFile, options: CheckedOptions): Promise<TextLayout> {
  return withSource(file, async (source) => {
    if (isParquet({ file, options }, await readMagic(source))) {
      throw new LockstepError("invalid", `${file.path} is Parquet, which has no lines. Read it with rows().`);
    }
    const text = await openText(source, { file, options });
    return layoutOf(text, await textStart(text));
  });
}

export type InputDescription = Pick<FileReader, "format" | "columns">;

export function checkHasInput(files: readonly PinnedFile[]): void {
  if (files.length === 0) throw new LockstepError("invalid", "The job reads input, and has none. Give --input.");
}

/** Opens the first file with anything in it, which decides the input's format and columns. */
export async function firstNonEmptyFile(files: readonly PinnedFile[], options: CheckedOptions): Promise<FileReader> {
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
  const { format, columns } = await firstNonEmptyFile(files, options);
  return { format, columns };
}
