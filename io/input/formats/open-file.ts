// Opens an input file: detects its format, and hands it to that format's reader.
import { LockstepError } from "../../../base/errors.js";
import { withSource, type ByteSource, type PinnedFile } from "../files/pinned-file.js";
import type { Slice } from "../files/split.js";
import type { FileReader, Input } from "../records/file-reader.js";
import { linesAboveHeader, type CheckedOptions, type Format } from "../records/options.js";
import { layoutOf, type TextLayout } from "../text/read-slice.js";
import { openText, peek, readHead, textStart, type Head, type InputFile, type TextFile } from "../text/text-file.js";
import { isJsonLines, openJsonLines } from "./jsonl.js";
import { isLibsvm, openLibsvm } from "./libsvm.js";
import { checkIsTable, checkIsText, markBytes } from "./other-formats.js";
import { openVertexValues } from "./vertex-values.js";

/** A format is recognised by the extension of a file's name, or else by how the file starts. */
interface FormatMarks {
  readonly extensions: readonly string[];
  readonly matches?: (start: string) => boolean;
}

interface BinaryFormat extends FormatMarks {
  readonly title: string;
  open(file: PinnedFile, source: ByteSource): Promise<FileReader>;
}

/** The readers that need a library are imported on first use, since those are slow to load. */
const binaryFormats = {
  parquet: {
    title: "Parquet",
    extensions: ["parquet"],
    // The byte after PAR1 tells Parquet from a CSV header whose first name is PAR1.
    matches: (start) => start.startsWith("PAR1\x15"),
    open: async (file, source) => (await import("./parquet/reader.js")).openParquet(file, source),
  },
  arrow: {
    title: "Arrow",
    extensions: [],
    matches: (start) => start.startsWith("ARROW1\0") || start.startsWith("\xff\xff\xff\xff"),
    open: async (file, source) => (await import("./arrow/reader.js")).openArrow(file, source),
  },
} satisfies Partial<Record<Format, BinaryFormat>>;

/** Text may be compressed, and in any encoding. Text that matches none of the others is CSV. */
const textFormats = {
  csv: { extensions: ["csv", "tsv"] },
  jsonl: { extensions: ["jsonl", "ndjson", "json"], matches: isJsonLines },
  libsvm: { extensions: ["libsvm", "svm", "svmlight"], matches: isLibsvm },
} satisfies Record<Exclude<Format, keyof typeof binaryFormats>, FormatMarks>;

/** The one of `formats` that a file has, if any. */
function formatAmong<Name extends Format>(
  formats: Record<Name, FormatMarks>,
  { file, options: { format } }: InputFile,
  start: string,
): Name | undefined {
  const names = Object.keys(formats) as Name[];
  if (format !== "auto") return names.find((name) => name === (format === "tsv" ? "csv" : format));
  const extension = /\.(\w+?)(\.(gz|zstd?))?$/.exec(file.path.toLowerCase())?.[1] ?? "";
  const byExtension = names.find((name) => formats[name].extensions.includes(extension));
  return byExtension ?? names.find((name) => formats[name].matches?.(start));
}

/**
 * The options describe other people's files. They may still name a graph job's columns, or rename those of a header.
 */
function optionsForOutput({ file, options }: InputFile): CheckedOptions {
  const takesNames = options.headerLine !== "auto" || file.path.endsWith(".tsv");
  return {
    ...options,
    format: "auto",
    encoding: "utf-8",
    decimal: "auto",
    columnNames: takesNames ? options.columnNames : "",
  };
}

/** Opens a file as text, or gives its binary format. It refuses one that is neither. */
async function openTextOrFormat(source: ByteSource, given: InputFile): Promise<TextFile | BinaryFormat> {
  const input = given.file.isOutput ? { ...given, options: optionsForOutput(given) } : given;
  const bytes = await openText(source, { ...input, options: { ...input.options, encoding: "utf-8" } });
  const start = await peek(bytes, 0, markBytes);
  const binary = bytes.isSeekable ? formatAmong(binaryFormats, input, start.toString("latin1")) : undefined;
  if (binary !== undefined) return binaryFormats[binary];
  if (!input.file.isOutput) checkIsText(input.file.path, start, input.options.encoding);
  return input.options.encoding === "utf-8" ? bytes : openText(source, input);
}

/** Opens a file by its format, and leaves CSV to `openDelimited`. Undefined for a file with nothing in it. */
export async function openByFormat<Reader>(
  source: ByteSource,
  input: InputFile,
  openDelimited: (head: Head, text: TextFile) => Promise<Reader | undefined>,
): Promise<FileReader | Reader | undefined> {
  const { file } = input;
  if (file.sizeBytes === 0) return undefined;
  const opened = await openTextOrFormat(source, input);
  if ("open" in opened) return opened.open(file, source);

  const start = await peek(opened, await textStart(opened), markBytes);
  if (!file.isOutput && opened.options.format === "auto") checkIsTable(file.path, start);
  const named = formatAmong(textFormats, opened, "");
  const arrayStart = named === "jsonl" ? /^\s*\[/ : /^\s*\[\s*\{/;
  const isJsonArray = !file.isOutput && (named ?? "jsonl") === "jsonl" && arrayStart.test(start.toString());
  const text = isJsonArray ? await openText(source, { ...opened, isJsonArray }) : opened;
  const head = await readHead(text, linesAboveHeader(text.options));
  if (head.bytes.toString().trim() === "") return undefined;

  const format = isJsonArray ? "jsonl" : formatAmong(textFormats, head, head.bytes.toString());
  if (format === "jsonl") return openJsonLines(head);
  if (format === "libsvm") return openLibsvm(head);
  if (!file.isOutput || !file.path.endsWith(".tsv")) return openDelimited(head, text);
  return openVertexValues(head) ?? openDelimited({ ...head, file: { ...file, isOutput: false } }, text);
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

const openCsv = async (head: Head): Promise<FileReader | undefined> => (await import("./csv/reader.js")).openCsv(head);

/**
 * Detects how a file is written, from its head and the options alone, so that every partition on every thread comes to
 * the same answer. Undefined for a file with nothing in it.
 */
export const openFile = (file: PinnedFile, options: CheckedOptions): Promise<FileReader | undefined> =>
  cache.get(file, options, (source) => openByFormat(source, { file, options }, openCsv));

const heldReaders = new WeakMap<PinnedFile, FileReader | undefined>();

/** Under `--partition-by` every partition has records of every file, so the files stay open however many they are. */
export async function openSlice({ files, options }: Input, slice: Slice): Promise<FileReader | undefined> {
  const file = files[slice.file]!;
  if (!slice.copied) return openFile(file, options);
  if (!heldReaders.has(file)) heldReaders.set(file, await openFile(file, options));
  return heldReaders.get(file);
}

/** Opens a file as plain lines, whatever they hold. */
export function openLines(file: PinnedFile, options: CheckedOptions): Promise<TextLayout> {
  return withSource(file, async (source) => {
    const opened = await openTextOrFormat(source, { file, options });
    if (!("open" in opened)) return layoutOf(opened, await textStart(opened));
    throw new LockstepError("invalid", `${file.path} is ${opened.title}, which has no lines. Read it with rows().`);
  });
}
