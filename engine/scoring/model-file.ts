// The format of model.json: its schema, and how it is written, read and checked.
import { json as readJson } from "node:stream/consumers";
import * as z from "zod";
import { LockstepError, messageOf } from "../../base/errors.js";
import { pinFile } from "../../io/input/files/pin.js";
import { chunksOf, lookUp } from "../../io/input/files/pinned-file.js";
import { joinLocation } from "../../io/storage/location.js";
import { featureCount, type Inputs } from "./inputs.js";

export const modelFileName = "model.json";
const format = "lockstep-model";
const formatVersion = 1;

const isAscending = (keys: (string | number)[]): boolean => keys.every((key, at) => at === 0 || keys[at - 1]! < key);
const ascending = <Key extends string | number>(key: z.ZodType<Key>): z.ZodType<Key[]> =>
  z.array(key).refine(isAscending, "must be in ascending order");

const vector = z.array(z.number());
const matrix = z.array(vector).min(1);
const classes = z.array(z.union([z.number(), z.boolean(), z.string()])).min(2);
const inputs: z.ZodType<Inputs> = z
  .object({
    numeric: z.array(z.string()),
    categorical: z.array(z.object({ name: z.string(), levels: ascending(z.string()) })),
    sparse: ascending(z.int().min(0)).optional(),
  })
  .refine((read) => !read.sparse || read.numeric.length + read.categorical.length === 0, "has columns and sparse both");

const modelSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("logistic-regression"), inputs, classes, coefficients: matrix, intercepts: vector }),
  z.object({ kind: z.literal("linear-regression"), inputs, coefficients: vector, intercept: z.number() }),
  z.object({ kind: z.literal("k-means"), inputs, centers: matrix }),
  z.object({
    kind: z.literal("neural-network"),
    inputs,
    classes: classes.optional(),
    means: vector,
    scales: z.array(z.number().positive()),
    layers: z.array(z.object({ weights: matrix, biases: vector })).min(1),
  }),
]);

export type SavedModel = z.infer<typeof modelSchema>;

const hasShape = (rows: number[][], height: number, width: number): boolean =>
  rows.length === height && rows.every((row) => row.length === width);

function sizesAgree(model: SavedModel): boolean {
  const width = featureCount(model.inputs);
  switch (model.kind) {
    case "logistic-regression": {
      const outputs = model.classes.length === 2 ? 1 : model.classes.length;
      return hasShape(model.coefficients, outputs, width) && model.intercepts.length === outputs;
    }
    case "linear-regression":
      return model.coefficients.length === width;
    case "k-means":
      return hasShape(model.centers, model.centers.length, width);
    case "neural-network": {
      const sizes = [width, ...model.layers.map(({ biases }) => biases.length)];
      return (
        hasShape([model.means, model.scales], 2, width) &&
        model.layers.every(({ weights }, at) => hasShape(weights, sizes[at + 1]!, sizes[at]!)) &&
        sizes.at(-1) === (model.classes?.length ?? 1)
      );
    }
  }
}

export function formatModel(model: SavedModel): string {
  const { sparse } = model.inputs;
  const plainInputs = { ...model.inputs, sparse: sparse && Array.from(sparse) };
  return `${JSON.stringify({ format, formatVersion, ...model, inputs: plainInputs })}\n`;
}

/** Checks a model file's parsed JSON. `source` names it in errors. */
export function checkModel(json: unknown, source: string): SavedModel {
  const refusal = (why: string): LockstepError => new LockstepError("invalid", `${source} ${why}`);
  const header = z.object({ format: z.literal(format), formatVersion: z.int().min(1) }).safeParse(json);
  if (!header.success)
    throw refusal(`is not a Lockstep model. Use the ${modelFileName} from a training job's --output.`);
  if (header.data.formatVersion > formatVersion) {
    throw refusal(
      `has format version ${header.data.formatVersion}, and this Lockstep reads up to ${formatVersion}. Upgrade Lockstep.`,
    );
  }
  const { data, error } = modelSchema.safeParse(json);
  if (error) throw refusal(`is damaged at "${error.issues[0]!.path.join(".")}": ${error.issues[0]!.message}.`);
  if (!sizesAgree(data)) throw refusal("is damaged: the sizes of its arrays do not agree with its inputs and classes.");
  return data;
}

/** `path` is a model file, or the output folder that holds one. */
export async function readModel(path: string): Promise<SavedModel> {
  let json: unknown;
  try {
    const isFolder = (await lookUp(path))?.kind === "folder";
    json = await readJson(chunksOf(await pinFile(isFolder ? joinLocation(path, modelFileName) : path)));
  } catch (cause) {
    throw new LockstepError("invalid", `Cannot read a model from ${path}: ${messageOf(cause)}`, { cause });
  }
  return checkModel(json, path);
}
