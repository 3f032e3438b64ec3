// Opens the checkpoints of training jobs in their version 1, which had no stages. Such a job surveys its input again,
// and goes on from the model that the checkpoint holds.
import type { Network } from "../../../engine/kernels/perceptron.js";
import { featureCount, type Inputs, type Label } from "../../../engine/scoring/inputs.js";
import type { SavedModel } from "../../../engine/scoring/model-file.js";
import type { Context } from "../../../sdk/index.js";
import { uncentered } from "../objective/log-loss.js";
import { savedNetwork, type Encoding } from "../objective/network.js";
import { toRows } from "../optimizer/vectors.js";

/** The members that the four kinds had, as far as they are needed. A network's parameters were doubles, and are only read. */
interface Version1 {
  readonly model?: {
    readonly inputs: Inputs;
    readonly means: Float64Array;
    readonly coefficients: Float64Array;
    readonly intercepts: Float64Array;
    readonly centers: Float64Array;
    readonly network: Network;
    readonly encoding: Encoding & { readonly inputs: Inputs };
  };
  readonly state: { readonly classes: Label[]; readonly best?: { readonly network: Network } };
}

export const isVersion1 = ({ model }: { model: unknown }): boolean => !("stage" in Object(model));

/** Until this superstep, the centers of k-means were only candidates. */
const firstIteration = 7;

const plain = (inputs: Inputs): Inputs => ({ ...inputs, sparse: inputs.sparse && Array.from(inputs.sparse) });

/** Undefined if the job had learned nothing yet. */
export function modelOfVersion1(
  kind: SavedModel["kind"],
  position: object,
  ctx: Context<unknown>,
): SavedModel | undefined {
  const { model, state } = position as Version1;
  if (model === undefined) return undefined;
  if (kind === "logistic-regression") {
    return { kind, inputs: plain(model.inputs), classes: state.classes, ...uncentered(model) };
  }
  if (kind === "neural-network") {
    return savedNetwork(
      state.best?.network ?? model.network,
      model.encoding,
      plain(model.encoding.inputs),
      state.classes,
    );
  }
  if (kind !== "k-means" || ctx.superstep < firstIteration) return undefined;
  return { kind, inputs: plain(model.inputs), centers: toRows(model.centers, featureCount(model.inputs)) };
}
