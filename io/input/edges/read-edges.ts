// Reads a partition's share of an edge list or of a list of vertices.
import { hasCode, LockstepError } from "../../../base/errors.js";
import { checkHasInput, fillFromSlices, indexOf, planSlots } from "../data-set.js";
import { pinFile } from "../files/pin.js";
import { splitInput } from "../files/split.js";
import type { Input, PartitionInput } from "../records/file-reader.js";
import { checkInputOptions, missingWordsOf } from "../records/options.js";
import type { EdgeColumns, EdgeTable, IdList } from "../records/partition.js";
import { EdgeBuilder } from "./builder.js";
import { chooseColumns, matchColumns, type Choice, type ChosenColumns } from "./columns.js";
import type { Declaration } from "./declaration.js";
import { candidatesOf, openEdgeFile, type EdgeFile } from "./edge-file.js";
import type { Purpose } from "./header.js";
import { idStyleOf, type IdStyle } from "./ids.js";
import { isTypeName, vertexNames } from "./names.js";
import { EdgeOptionError } from "./option-error.js";

const purposeOf = ({ from, to, weight }: EdgeColumns): Purpose => ({
  wanted: [from, to, weight].filter((column) => typeof column === "string"),
});

/** What a file says of its graph, and the job in its place. */
function graphOf({ declaration = {}, columns }: EdgeFile, { from }: ChosenColumns, asked: EdgeColumns): Declaration {
  const { isUndirected = false, isBipartite = false, matrix } = declaration;
  const isTransposed = from !== columns[0];
  return {
    ...declaration,
    isUndirected: asked.directed === undefined ? isUndirected : !asked.directed,
    isBipartite: asked.bipartite ?? isBipartite,
    matrix: matrix && isTransposed ? { ...matrix, size: [matrix.size[1], matrix.size[0]] } : matrix,
  };
}

function checkSameGraph(path: string, graph: Declaration, first: Declaration): void {
  const parameter = graph.isUndirected === first.isUndirected ? "bipartite" : "directed";
  if (parameter === "bipartite" && graph.isBipartite === first.isBipartite) return;
  const problem = `${path} and the input's first file differ in whether they say that the graph is ${parameter}`;
  throw new EdgeOptionError(`${problem}. Set "${parameter}" to true or false.`, { [parameter]: true });
}

function checkWeights(path: string, { matrix }: Declaration, { weight }: ChosenColumns, asked: EdgeColumns): void {
  if (matrix?.weightProblem === undefined || weight === undefined || asked.weight !== undefined) return;
  const problem = `The matrix in ${path} is ${matrix.weightProblem}, so its values are no weights`;
  throw new EdgeOptionError(`${problem}. Set "weight" to false, or to 3 to read them as they stand.`, {
    weight: false,
  });
}

/** Undefined where ids have types, or were written by Lockstep. */
function idStyleIn(
  { options }: Input,
  { format, file, sample = [] }: EdgeFile,
  ends: readonly string[],
): IdStyle | undefined {
  if (format !== "csv" || file.isOutput) return undefined;
  const ids = sample.flatMap((row) => ends.map((end) => row[end])).filter((id) => typeof id === "string");
  return idStyleOf(ids, missingWordsOf(options), ends);
}

/** What the input's first file settles for all. */
interface FirstFile extends Choice {
  readonly graph: Declaration;
  readonly idStyle: IdStyle | undefined;
}

/** Chooses the columns from the head of the first file that has any, and refuses a choice that cannot work. */
export async function chooseEdgeColumns(input: Input, asked: EdgeColumns): Promise<FirstFile | undefined> {
  checkHasInput(input);
  for (const pinned of input.files) {
    const opened = await openEdgeFile(pinned, input.options, purposeOf(asked));
    if (opened === undefined) continue;
    const file = candidatesOf(input, opened);
    const columns = chooseColumns(file, asked);
    return {
      file,
      columns,
      graph: graphOf(opened, columns, asked),
      idStyle: idStyleIn(input, opened, [columns.from, columns.to]),
    };
  }
  return undefined;
}

export async function readEdges(spec: PartitionInput, asked: EdgeColumns): Promise<EdgeTable> {
  const first = await chooseEdgeColumns(spec, asked);
  const builder = new EdgeBuilder(first?.columns.weight !== undefined, asked.allowNegative ?? true, spec.options);
  await fillFromSlices(spec, builder, async (file, slice) => {
    const opened = await openEdgeFile(file, spec.options, purposeOf(asked));
    if (opened === undefined) return undefined;
    const candidates = candidatesOf(spec, opened);
    const columns = matchColumns(candidates, asked, first!);
    const { from, to, weight } = columns;
    const graph = graphOf(opened, columns, asked);
    checkSameGraph(file.path, graph, first!.graph);
    checkWeights(file.path, graph, columns, asked);
    const own = idStyleIn(spec, opened, [from, to]);
    // One id must be the same vertex in every file.
    builder.startFile(graph, own && { ...own, readsDoubles: (first!.idStyle ?? own).readsDoubles });
    builder.addDeclared(slice.start / file.sizeBytes, slice.end / file.sizeBytes);
    const type =
      asked.directed === undefined ? [...opened.columns, ...candidates.fromFolders].find(isTypeName) : undefined;
    return {
      reader: opened,
      plan: planSlots(spec, opened, [...(weight === undefined ? [] : [weight]), from, to, type]),
    };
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
    const { columns } = opened;
    const [byName] = vertexNames.flatMap((isName) => columns.filter(isName));
    const column = byName ?? columns.find((name) => !indexOf(opened).includes(name)) ?? columns[0]!;
    builder.startFile({}, idStyleIn(spec, opened, [column]));
    // Each line is read as an edge from its vertex to itself.
    return { reader: opened, plan: planSlots(spec, opened, [column, column, undefined]) };
  }).catch((error: unknown) => {
    if (!hasCode(error, "invalid") || !error.message.includes(" --")) throw error;
    const remedy = "No flag applies to a list of vertices, though: change the file, or save it as Parquet.";
    throw new LockstepError("invalid", `${error.message} ${remedy}`);
  });
  return builder.ids.list();
}
