// Opens one file of edges or of vertices, in any format, and says what its columns hold.
import { numberLikeKind } from "../../types/scalars.js";
import { folderValues, indexOf, surveyedJsonBytes } from "../data-set.js";
import type { PinnedFile } from "../files/pinned-file.js";
import { openCsv, sampleRows } from "../formats/csv/reader.js";
import { openByFormat, OpenFileCache } from "../formats/open-file.js";
import { looksNumeric } from "../records/decimal-mark.js";
import type { FillableFile, Input } from "../records/file-reader.js";
import { missingWordsOf, type CheckedOptions } from "../records/options.js";
import { countBreaks, lineGrammar } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import { readHead, type Head, type TextFile } from "../text/text-file.js";
import { openWithAttributes } from "./attributes.js";
import type { EdgeBuilder } from "./builder.js";
import type { Candidates, WeightFit } from "./columns.js";
import { declarationIn, type Declaration } from "./declaration.js";
import { detectEdgeDialect, type EdgeDialect } from "./dialect.js";
import type { Purpose } from "./header.js";
import { isMeasureName } from "./names.js";
import { EdgeScanner } from "./scanner.js";

/** One file whose format and dialect are known. The sink that it fills is an `EdgeBuilder`. */
export interface EdgeFile extends FillableFile, Partial<Pick<Candidates, "hasNames" | "isInOrder" | "weightFit">> {
  readonly declaration?: Declaration;
}

/** True if three columns without names may be a row index and an edge, as pandas writes them without a header. */
function startsWithIndex({ sample, syntax }: EdgeDialect): boolean {
  const isIndexed = sample.every(([index, , last = ""], at) => index === String(at) && /^\d+$/.test(last));
  const targetsAreRows = sample.some(([, second]) => Number(second) < sample.length);
  const isPath = sample.every(([, second], at) => Number(second) <= at + 1);
  return (
    syntax.delimiter === "," && isIndexed && sample.length > 2 && (!targetsAreRows || (sample.length >= 20 && !isPath))
  );
}

function delimitedFile(head: Head, dialect: EdgeDialect, declaration: Declaration): EdgeFile {
  const { syntax, names, dataStart, hasNames } = dialect;
  // Comments may hold any quotes, so between spaces no quote reaches past its line.
  const layout = layoutOf(head, dataStart, syntax.dropsEmptyCells ? lineGrammar : syntax.grammar);
  const columns = names.filter((name) => name !== undefined);
  const sample = sampleRows(dialect, columns);
  const missingWords = missingWordsOf(head.options);
  const isWeight = (cell: string): boolean => looksNumeric(cell) || missingWords.has(cell.toLowerCase());
  const endsWithWeights =
    columns.length === 3 && 2 * sample.filter((row) => isWeight(row[columns[2]!] as string)).length > sample.length;
  return {
    file: head.file,
    format: "csv",
    columns,
    index: dialect.index,
    sample,
    declaration,
    hasNames,
    isInOrder: !hasNames && (declaration.hasFixedColumns === true || (endsWithWeights && !startsWithIndex(dialect))),
    fill(slice, builder, progress) {
      const scanner = new EdgeScanner(dialect, builder as EdgeBuilder, head.options);
      return drain(readSlice(layout, slice, (block) => scanner.scan(block), progress));
    },
  };
}

/** Undefined for a file with nothing in it but comments and a header. */
async function openDelimited(text: TextFile, head: Head, purpose: Purpose): Promise<EdgeFile | undefined> {
  if (head.file.isOutput) return openCsv(head);
  const lines = head.bytes.toString().split(/\r\n?|\n/);
  const declaration = declarationIn(head, lines);
  lines.fill("", 0, declaration.matrix?.sizeLine ?? 0);
  const withAttributes = openWithAttributes(head, lines);
  if (withAttributes) return { ...withAttributes, declaration };
  const dialect = detectEdgeDialect(head, lines, purpose);
  if (dialect)
    return dialect.sample.length === 0 && head.isWhole ? undefined : delimitedFile(head, dialect, declaration);
  // The opening comments may be longer than the head.
  const longer = await readHead(text, countBreaks(head.raw));
  if (longer.raw.length > head.raw.length) return openDelimited(text, longer, purpose);
  if (declaration.matrix === undefined) return undefined;
  return { file: head.file, format: "csv", columns: ["from", "to"], declaration, fill: () => Promise.resolve() };
}

const cache = new OpenFileCache<EdgeFile | undefined>();

export const openEdgeFile = (
  file: PinnedFile,
  options: CheckedOptions,
  purpose: Purpose,
): Promise<EdgeFile | undefined> =>
  cache.get(file, [options, purpose], async (source) => {
    const opened = await openByFormat(source, { file, options }, (head, text) => openDelimited(text, head, purpose));
    // A weight may first appear far down in JSON.
    const scanned = await opened?.scanColumns?.(surveyedJsonBytes);
    return scanned ? { ...opened!, columns: scanned.columns } : opened;
  });

/** Text such as `$5` fits: it is meant as a number, and reading it will say that it is none. */
function weightFitOf({ types, sample = [] }: EdgeFile, column: string, options: CheckedOptions): WeightFit {
  const kind = types?.get(column)?.kind;
  if (kind !== undefined) return kind === "integer" || kind === "float" || kind === "decimal" ? "yes" : "no";
  const missingWords = missingWordsOf(options);
  const values = sample
    .map((row) => row[column] ?? "")
    .filter((value) => typeof value !== "string" || !missingWords.has(value.toLowerCase()));
  if (values.length === 0) return isMeasureName(column) ? "yes" : "unsure";
  const isOther = (value: unknown): boolean =>
    typeof value === "object" ||
    numberLikeKind(value) !== undefined ||
    (typeof value === "string" && /^\P{N}*\p{L}/u.test(value));
  return values.every(isOther) ? "no" : "yes";
}

export const candidatesOf = (input: Input, opened: EdgeFile): Candidates => ({
  path: opened.file.path,
  columns: opened.columns,
  index: indexOf(opened),
  fromFolders: [...folderValues(input, opened).keys()],
  weightFit: opened.weightFit ?? ((column) => weightFitOf(opened, column, input.options)),
  hasNames: opened.hasNames ?? true,
  isInOrder: opened.isInOrder ?? false,
});
