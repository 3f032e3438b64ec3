// The format of model.json: its schema, and how it is written and checked.
// The full zod would try to generate code, which a page's security policy may forbid and report.
import * as z from "zod/mini";
import english from "zod/v4/locales/en.js";
import { LockstepError } from "../../base/errors.js";
import { treeFault, type Tree } from "./forest.js";
import { columnCount, columnNames, featureCount, type Inputs, type Label } from "./inputs.js";

const format = "lockstep-model";
/** Version 2 adds trees and optional fields, so one schema reads both. */
const formatVersion = 2;

const isAscending = (keys: number[]): boolean => keys.every((key, at) => at === 0 || keys[at - 1]! < key);
const areDistinct = (keys: unknown[]): boolean => new Set(keys).size === keys.length;

const indices = z.array(z.int().check(z.gte(0)));
const ascending = indices.check(z.refine(isAscending, "must be in ascending order"));
const names = z.array(z.string());
const vector = z.array(z.number());
const matrix = z.array(vector).check(z.minLength(1));
const classes = z
  .array(z.union([z.number(), z.boolean(), z.string()]))
  .check(z.minLength(2))
  .check(z.refine(areDistinct, "has a class twice"));

const inputs: z.ZodMiniType<Inputs> = z
  .object({
    numeric: names,
    categorical: z.array(
      z.object({
        name: z.string(),
        levels: names.check(z.refine(areDistinct, "has a level twice")),
        fill: z.optional(z.string()),
      }),
    ),
    sparse: z.optional(ascending),
    fills: z.optional(vector),
    ranges: z.optional(z.object({ least: vector, greatest: vector })),
    missingValues: z.optional(names),
    dateOrder: z.optional(z.enum(["day-first", "month-first", "year-first"])),
    optional: z.optional(names),
  })
  .check(
    z.refine(
      (read) => !read.sparse || read.numeric.length + read.categorical.length === 0,
      "has columns and sparse both",
    ),
  );

const tree: z.ZodMiniType<Tree> = z.object({
  left: indices.check(z.minLength(1)),
  column: indices,
  value: vector,
  blankGoesRight: z.array(z.literal([0, 1])),
  levels: z.array(z.nullable(ascending)),
  gain: vector,
  cover: vector,
});

const common = { inputs, label: z.optional(z.string()), converged: z.optional(z.boolean()) };

const modelSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("logistic-regression"), ...common, classes, coefficients: matrix, intercepts: vector }),
  z.object({ kind: z.literal("linear-regression"), ...common, coefficients: vector, intercept: z.number() }),
  z.object({ kind: z.literal("k-means"), ...common, centers: matrix }),
  z.object({
    kind: z.literal("neural-network"),
    ...common,
    classes: z.optional(classes),
    means: vector,
    scales: z.array(z.number().check(z.positive())),
    layers: z.array(z.object({ weights: matrix, biases: vector })).check(z.minLength(1)),
  }),
  z.object({
    kind: z.literal("boosted-trees"),
    ...common,
    classes: z.optional(classes),
    /** The columns in the order of the table that was trained on. */
    features: names,
    base: vector,
    trees: z.array(tree),
  }),
]);

export type SavedModel = z.infer<typeof modelSchema>;
export type Saved<Kind extends SavedModel["kind"]> = Extract<SavedModel, { kind: Kind }>;

export const classesOf = (model: SavedModel): Label[] | undefined => ("classes" in model ? model.classes : undefined);

/** Two classes need only the log odds of the second. */
export const outputCount = (labels: readonly Label[] | undefined): number =>
  labels === undefined || labels.length === 2 ? 1 : labels.length;

const hasShape = (rows: (readonly number[])[], height: number, width: number): boolean =>
  rows.length === height && rows.every((row) => row.length === width);

function sizesAgree(model: SavedModel): boolean {
  const width = featureCount(model.inputs);
  const outputs = outputCount(classesOf(model));
  switch (model.kind) {
    case "logistic-regression":
      return hasShape(model.coefficients, outputs, width) && model.intercepts.length === outputs;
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
    case "boosted-trees": {
      const features = new Set(model.features);
      return (
        model.base.length === outputs &&
        model.trees.length % outputs === 0 &&
        model.features.length === columnCount(model.inputs) &&
        columnNames(model.inputs).every((name) => features.has(name))
      );
    }
  }
}

/** True if each column has what it needs for a blank, and a range if any has. */
function preparationAgrees({ kind, inputs: given }: SavedModel): boolean {
  const { numeric, categorical, sparse = numeric, fills, ranges, missingValues } = given;
  const needsFills = missingValues !== undefined && kind !== "boosted-trees";
  return (
    (fills ? fills.length === numeric.length : !needsFills) &&
    categorical.every(({ levels, fill }) => (fill === undefined ? !needsFills : levels.includes(fill))) &&
    (!ranges || hasShape([ranges.least, ranges.greatest], 2, sparse.length))
  );
}

export const formatModel = (model: SavedModel): string => `${JSON.stringify({ format, formatVersion, ...model })}\n`;

const parsing = { error: english().localeError };

/** Checks a model file's parsed JSON. `source` names it in errors. */
export function checkModel(json: unknown, source: string): SavedModel {
  const refusal = (why: string): LockstepError => new LockstepError("invalid", `${source} ${why}`);
  const header = z
    .object({ format: z.literal(format), formatVersion: z.int().check(z.gte(1)) })
    .safeParse(json, parsing);
  if (!header.success) throw refusal("is not a Lockstep model. Use the model.json from a training job's --output.");
  if (header.data.formatVersion > formatVersion) {
    throw refusal(
      `has format version ${header.data.formatVersion}, and this Lockstep reads up to ${formatVersion}. Upgrade Lockstep.`,
    );
  }
  const { data, error } = modelSchema.safeParse(json, parsing);
  if (error) throw refusal(`is damaged at "${error.issues[0]!.path.join(".")}": ${error.issues[0]!.message}.`);
  if (!sizesAgree(data)) throw refusal("is damaged: the sizes of its arrays do not agree with its inputs and classes.");
  if (!preparationAgrees(data)) throw refusal("is damaged: its fills or ranges do not agree with its columns.");
  for (const [at, each] of (data.kind === "boosted-trees" ? data.trees : []).entries()) {
    const fault = treeFault(each, data.inputs);
    if (fault !== undefined) throw refusal(`is damaged at "trees.${at}": ${fault}.`);
  }
  return data;
}
