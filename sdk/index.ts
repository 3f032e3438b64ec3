export type { Context, Log, PartitionContext, UpdateContext } from "./context.js";
export { RetryableError } from "./errors.js";
export type { Partition, Row, SparseTable, Table, TextColumn } from "./input/partition.js";
export { iterative, type IterativeDefinition, type IterativeJob } from "./iterative.js";
export { loadModel, type LoadModelOptions, type Model } from "./models/load-model.js";
export type { Prediction } from "./models/scorer.js";
export { max, min, sum } from "./peers/combiners.js";
export { peers, type PeersDefinition, type PeersJob } from "./peers/definition.js";
export type { Combiner, Group, Message, Peer } from "./peers/peer.js";
