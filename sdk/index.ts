// The `lockstep` package: everything that a job's author imports.

export type { Context, Log, PartitionContext, UpdateContext } from "./context.js";
export type { LogLevel } from "./engine/host.js";
export { RetryableError } from "./errors.js";
export type { VertexId } from "./graph/ids.js";
export { vertexProgram, type EdgeOptions, type VertexProgramDefinition } from "./graph/vertex-program.js";
export type { Aggregator, Edge, Edges, Vertex, VertexContext } from "./graph/vertex.js";
export type {
  EdgeColumns,
  EdgeTable,
  IdList,
  Partition,
  Row,
  SparseTable,
  Table,
  TextColumn,
} from "./input/partition.js";
export type { InputOptions } from "./input/options.js";
export { iterative, type IterativeDefinition, type IterativeJob } from "./iterative.js";
export type { Label } from "./models/inputs.js";
export { loadModel, type LoadModelOptions, type Model } from "./models/load-model.js";
export type { UnseenLevels } from "./models/inputs.js";
export type { Prediction } from "./models/scorer.js";
export { max, min, sum } from "./engine/combiners.js";
export { peers, type PeersDefinition, type PeersJob } from "./peers/definition.js";
export type { Combiner, Group, Message, Peer } from "./peers/definition.js";
export { runLocal, type LocalOptions, type LocalOutcome } from "./run-local.js";
export { testContext, type Reported, type TestContext, type TestContextOptions } from "./test-context.js";
