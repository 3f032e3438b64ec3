// Reads a partition's share of an edge list or of a list of vertices, in any format that has columns.
import { LockstepError } from "../../../base/errors.js";
import { checkHasInput, fillFromSlices, folderValues, indexOf, planSlots, type FileToFill } from "../data-set.js";
import { pinFile } from "../files/pin.js";
import type { PinnedFile } from "../files/pinned-file.js";
import { splitInput } from "../files/split.js";
import { cellConverter, indexColumns } from "../formats/csv/dialect.js";
import { openCsv } from "../formats/csv/reader.js";
import { openByFormat, OpenFileCache } from "../formats/open-file.js";
import { looksNumeric } from "../records/decimal-mark.js";
import { rowMaker, type FillableFile, type Input, type PartitionInput } from "../records/file-reader.js";
import { checkInputOptions, missingWordsOf, type CheckedOptions } from "../records/options.js";
import type { EdgeColumns, EdgeTable, IdList } from "../records/partition.js";
import { countBreaks, lineGrammar } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import { readHead, type Head, type TextFile } from "../text/text-file.js";
import { openWithAttributes } from "./attributes.js";
import { EdgeBuilder } from "./builder.js";
import {
  chooseColumns,
  isTypeName,
  isVertexName,
  matchColumns,
  type Candidates,
  type ChosenColumns,
} from "./columns.js";
import { declarationIn, type Declaration } from "./declaration.js";
import { detectEdgeDialect, type EdgeDialect, type Purpose } from "./dialect.js";
import { EdgeScanner } from "./scanner.js";

/** One file of edges whose format and dialect are known. The sink that it fills is an `EdgeBuilder`. */
interface EdgeFile extends FillableFile, Partial<Pick<Candidates, "isInOrder">> {
  readonly declaration?: Declaration;
}

function delimitedFile(head: Head, dialect: EdgeDialect, declaration: Declaration): EdgeFile {
  const { syntax, names, dataStart, hasNames } = dialect;
  // Comments may hold any quotes, so between spaces no quote reaches past its line.
  const layout = layoutOf(head, dataStart, syntax.dropsEmptyCells ? lineGrammar : syntax.grammar);
  const columns = names.filter((name) => name !== undefined);
  const makeRow = rowMaker(columns);
  const convert = cellConverter(dialect);
  const records = dialect.sample.filter((cells) => !dialect.repeats?.isSame(cells));
  const sample = records.map((cells) => makeRow((column) => convert(cells[names.indexOf(columns[column])] ?? "")));
  const missingWords = missingWordsOf(head.options);
  const isWeight = (cell: string): boolean => looksNumeric(cell) || missingWords.has(cell.toLowerCase());
  const endsWithWeights = columns.length === 3 && sample.every((row) => isWeight(row[columns[2]!] as string));
  return {
    file: head.file,
    format: "csv",
    columns,
    index: hasNames ? indexColumns(dialect) : [],
    sample,
    declaration,
    isInOrder: !hasNames && (declaration.hasFixedColumns === true || endsWithWeights),
    fill(slice, builder, progress) {
      const scanner = new EdgeScanner(dialect, builder as EdgeBuilder, head.options);
      return drain(readSlice(layout, slice, (block) => scanner.scan(block), progress));
    },
  };
}

/** Undefined for a file with nothing in it but comments. */
async function openDelimited(text: TextFile, head: Head, purpose: Purpose): Promise<EdgeFile | undefined> {
  if (head.file.isOutput) return openCsv(head);
  const lines = head.bytes.toString().split(/\r\n?|\n/);
  const declaration = declarationIn(head, lines);
  lines.fill("", 0, declaration.sizeLine ?? 0);
  const withAttributes = openWithAttributes(head, lines);
  if (withAttributes) return { ...withAttributes, declaration };
  const dialect = detectEdgeDialect(head, lines, purpose);
  if (dialect) return delimitedFile(head, dialect, declaration);
  // The opening comments may be longer than the head.
  const longer = await readHead(text, countBreaks(head.raw));
  if (longer.raw.length > head.raw.length) return openDelimited(text, longer, purpose);
  if (declaration.size === undefined) return undefined;
  return { file: head.file, format: "csv", columns: ["from", "to"], declaration, fill: () => Promise.resolve() };
}

const scannedJsonBytes = 4 * 2 ** 20;

const cache = new OpenFileCache<EdgeFile | undefined>();

const openEdgeFile = (file: PinnedFile, options: CheckedOptions, purpose: Purpose): Promise<EdgeFile | undefined> =>
  cache.get(file, [options, purpose], async (source) => {
    const opened = await openByFormat(source, { file, options }, (head, text) => openDelimited(text, head, purpose));
    // A weight may first appear far down in JSON.
    const scanned = await opened?.scanColumns?.(scannedJsonBytes);
    return scanned ? { ...opened!, columns: scanned.columns } : opened;
  });

const purposeOf = ({ from, to, weight }: EdgeColumns): Purpose => ({
  wanted: [from, to, weight].filter((column) => typeof column === "string"),
});

function holdsWords({ sample = [] }: EdgeFile, column: string, options: CheckedOptions): boolean {
  const missingWords = missingWordsOf(options);
  const values = sample.map((row) => row[column] ?? "");
  const isMissing = (value: unknown): boolean => typeof value === "string" && missingWords.has(value.toLowerCase());
  return !values.every(isMissing) && values.every((value) => typeof value === "string" && !/\d/.test(value));
}

const candidatesOf = (input: Input, opened: EdgeFile): Candidates => ({
  path: opened.file.path,
  columns: opened.columns,
  index: indexOf(opened),
  fromFolders: [...folderValues(input, opened).keys()],
  ofWords: opened.columns.filter((name) => holdsWords(opened, name, input.options)),
  isInOrder: opened.isInOrder ?? false,
});

/** What a file says of its graph, and the job in its place. */
function graphOf({ declaration = {} }: EdgeFile, { directed, bipartite }: EdgeColumns): Declaration {
  const { isUndirected = false, isBipartite = false } = declaration;
  return {
    ...declaration,
    isUndirected: directed === undefined ? isUndirected : !directed,
    isBipartite: bipartite ?? isBipartite,
  };
}

function checkSameGraph(path: string, graph: Declaration, first: Declaration): void {
  const parameter = graph.isUndirected === first.isUndirected ? "bipartite" : "directed";
  if (parameter === "bipartite" && graph.isBipartite === first.isBipartite) return;
  const problem = `${path} and the input's first file differ in whether they say that the graph is ${parameter}`;
  throw new LockstepError("invalid", `${problem}. Set "${parameter}" to true or false.`);
}

function checkWeights(
  path: string,
  { weightProblem }: Declaration,
  { weight }: ChosenColumns,
  asked: EdgeColumns,
): void {
  if (weightProblem === undefined || weight === undefined || asked.weight !== undefined) return;
  const remedy = 'Set "weight" to false, or to 3 to read them as they stand.';
  throw new LockstepError(
    "invalid",
    `The matrix in ${path} is ${weightProblem}, so its values are no weights. ${remedy}`,
  );
}

/** Chooses the columns from the head of the first file that has any, and refuses a choice that cannot work. */
export async function chooseEdgeColumns(
  input: Input,
  asked: EdgeColumns,
): Promise<{ columns: ChosenColumns; graph: Declaration } | undefined> {
  checkHasInput(input);
  for (const file of input.files) {
    const opened = await openEdgeFile(file, input.options, purposeOf(asked));
    if (opened) return { columns: chooseColumns(candidatesOf(input, opened), asked), graph: graphOf(opened, asked) };
  }
  return undefined;
}

/** Gets the builder ready for a file. */
function start(
  input: Input,
  builder: EdgeBuilder,
  opened: EdgeFile,
  columns: ChosenColumns,
  graph: Declaration,
  type?: string,
): FileToFill {
  const { from, to, weight } = columns;
  const isText = opened.format === "csv";
  const firstIds = (opened.sample ?? []).flatMap((row) => [row[from], row[to]]).filter((id) => typeof id === "string");
  builder.startFile(graph, isText && !opened.file.isOutput ? firstIds : undefined);
  return {
    reader: opened,
    plan: planSlots(input, opened, [...(weight === undefined ? [] : [weight]), from, to, type]),
  };
}

export async function readEdges(spec: PartitionInput, asked: EdgeColumns): Promise<EdgeTable> {
  const first = await chooseEdgeColumns(spec, asked);
  const builder = new EdgeBuilder(first?.columns.weight !== undefined, asked.allowNegative ?? true, spec.options);
  await fillFromSlices(spec, builder, async (file, slice) => {
    const opened = await openEdgeFile(file, spec.options, purposeOf(asked));
    if (opened === undefined) return undefined;
    const columns = matchColumns(candidatesOf(spec, opened), asked, first!.columns);
    const graph = graphOf(opened, asked);
    checkSameGraph(file.path, graph, first!.graph);
    checkWeights(file.path, graph, columns, asked);
    const type = asked.directed === undefined ? opened.columns.find(isTypeName) : undefined;
    const started = start(spec, builder, opened, columns, graph, type);
    builder.addDeclared(slice.start / file.sizeBytes, slice.end / file.sizeBytes);
    return started;
  });
  return builder.finish();
}

/** Reads the distinct ids of a list of vertices, for partition `index` of `count`. */
export async function readIds(path: string, index: number, count: number): Promise<IdList> {
  const files = [await pinFile(path)];
  const options = checkInputOptions({ missingValues: "" });
  const ignore = (): void => undefined;
  const spec = { files, options, slices: splitInput(files, count)[index]!, countRows: ignore, warn: ignore };
  const builder = new EdgeBuilder(false, true, options);
  await fillFromSlices(spec, builder, async (file) => {
    const opened = await openEdgeFile(file, options, { wanted: [], isVertexList: true });
    if (opened === undefined) return undefined;
    const own = opened.columns.filter((name) => !indexOf(opened).includes(name));
    const column = indexOf(opened).find(isVertexName) ?? own[0] ?? opened.columns[0]!;
    // Each line is read as an edge from its vertex to itself.
    return start(spec, builder, opened, { from: column, to: column, weight: undefined }, {});
  });
  return builder.ids.list();
}
