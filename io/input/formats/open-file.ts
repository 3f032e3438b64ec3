// Opens an input file: detects its format, and hands it to that format's reader.
import { LockstepError } from "../../../base/errors.js";
import { readRange, withSource, type ByteSource, type PinnedFile } from "../files/pinned-file.js";
import type { FileReader } from "../records/file-reader.js";
import { linesAboveHeader, type CheckedOptions, type Format } from "../records/options.js";
import { lineGrammar } from "../text/grammar.js";
import type { TextLayout } from "../text/read-slice.js";
import { RecordFinder } from "../text/record-finder.js";
import { openText, readHead, textStart, type Head, type TextFile } from "../text/text-file.js";
import { isJsonLines, openJsonLines } from "./jsonl.js";
import { isLibsvm, openLibsvm } from "./libsvm.js";

/** A format that is not text. It is recognised by its extension, or by the bytes that its files begin with. */
interface BinaryFormat {
  readonly name: string;
  readonly extensions: readonly string[];
  readonly magic: string;
  open(file: PinnedFile, source: ByteSource): Promise<FileReader>;
}

/** A format of text, which may be gzipped and in any encoding. It is recognised by its extension, or else its head. */
interface TextFormat {
  readonly extensions: readonly string[];
  readonly matches?: (head: string) => boolean;
  open(file: PinnedFile, options: CheckedOptions, head: Head): Promise<FileReader | undefined> | FileReader;
}

// These two readers need libraries that are slow to load.
const openCsv: TextFormat["open"] = async (...args) => (await import("./csv/reader.js")).openCsv(...args);
const openParquet: BinaryFormat["open"] = async (...args) => (await import("./parquet.js")).openParquet(...args);

/** The reader of each format. Text that matches none of the others is CSV. */
const readers: Record<Format, BinaryFormat | TextFormat> = {
  csv: { extensions: ["csv", "tsv"], open: openCsv },
  jsonl: { extensions: ["jsonl", "ndjson", "json"], matches: isJsonLines, open: openJsonLines },
  libsvm: { extensions: ["libsvm", "svm", "svmlight"], matches: isLibsvm, open: openLibsvm },
  // The byte after PAR1 tells Parquet from a CSV header whose first name is PAR1.
  parquet: { name: "Parquet", extensions: ["parquet"], magic: "PAR1\x15", open: openParquet },
};

const binaryFormats = Object.values(readers).filter((reader) => "magic" in reader);
const textFormats = Object.values(readers).filter((reader): reader is TextFormat => !("magic" in reader));

const longestMagicBytes = Math.max(...binaryFormats.map(({ magic }) => magic.length));
const zipMagic = "PK\x03\x04";

/** The reader that `--input-format` names, if it names one. */
const givenReader = ({ format }: CheckedOptions): BinaryFormat | TextFormat | undefined =>
  format === "auto" ? undefined : readers[format === "tsv" ? "csv" : (format as Format)];

const readMagic = async (source: ByteSource): Promise<string> =>
  (await readRange(source, 0, longestMagicBytes)).toString("latin1");

function binaryFormatOf({ path }: PinnedFile, start: string, options: CheckedOptions): BinaryFormat | undefined {
  const given = givenReader(options);
  if (given) return binaryFormats.find((reader) => reader === given);
  const extension = /\.(\w+)$/.exec(path.toLowerCase())?.[1] ?? "";
  return binaryFormats.find(({ extensions, magic }) => extensions.includes(extension) || start.startsWith(magic));
}

function textFormatOf({ path, bytes }: Head, options: CheckedOptions): TextFormat | undefined {
  const extension = /\.(\w+)(\.gz)?$/.exec(path.toLowerCase())?.[1] ?? "";
  return (
    textFormats.find((reader) => reader === givenReader(options)) ??
    textFormats.find(({ extensions }) => extensions.includes(extension)) ??
    textFormats.find(({ matches }) => matches?.(bytes.toString()))
  );
}

/** Opens a file by its format, and leaves CSV to `openDelimited`. Undefined for a file with nothing in it. */
export async function openByFormat<Reader>(
  source: ByteSource,
  file: PinnedFile,
  options: CheckedOptions,
  openDelimited: (head: Head, text: TextFile) => Promise<Reader | undefined>,
): Promise<FileReader | Reader | undefined> {
  if (file.sizeBytes === 0) return undefined;
  const start = await readMagic(source);
  const binary = binaryFormatOf(file, start, options);
  if (binary) return binary.open(file, source);
  if (start.startsWith(zipMagic)) {
    throw new LockstepError("invalid", `${file.path} is a zip archive or a workbook. Unpack it, or save it as CSV.`);
  }
  const text = await openText(source, file, options);
  const head = await readHead(text, linesAboveHeader(options));
  if (head.bytes.toString().trim() === "") return undefined;
  const format = textFormatOf(head, options);
  return format && format !== readers.csv ? format.open(file, options, head) : openDelimited(head, text);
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
  cache.get(file, options, (source) =>
    openByFormat(source, file, options, async (head) => openCsv(file, options, head)),
  );

/** Opens a file as plain lines, whatever they hold. */
export function openLines(file: PinnedFile, options: CheckedOptions): Promise<TextLayout> {
  return withSource(file, async (source) => {
    const binary = binaryFormatOf(file, await readMagic(source), options);
    if (binary) {
      throw new LockstepError("invalid", `${file.path} is ${binary.name}, which has no lines. Read it with rows().`);
    }
    const dataStart = await textStart(await openText(source, file, options));
    return { file, options, finder: new RecordFinder(lineGrammar, dataStart) };
  });
}

export interface InputDescription {
  readonly format: Format;
  /** LIBSVM has no column names, so for it the list is empty. */
  readonly columns: readonly string[];
}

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
