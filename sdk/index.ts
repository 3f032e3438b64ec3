// Everything that a job's author imports.

export type * from "../engine/runtime/context.js";
export type { LogLevel } from "../engine/runtime/host.js";
export { RetryableError } from "../base/errors.js";
export type { VertexId } from "../engine/graph/ids.js";
export { vertexProgram } from "../engine/pregel/vertex-program.js";
export type * from "../engine/pregel/definition.js";
export type * from "../io/input/records/partition.js";
export type { InputOptions } from "../io/input/records/options.js";
export { Decimal } from "../io/types/decimal.js";
export { Timestamp, type TimestampKind } from "../io/types/timestamp.js";
export { iterative, type IterativeDefinition, type IterativeJob } from "../engine/iterative/definition.js";
export { interceptor, type Interceptor, type InterceptorDefinition } from "../engine/interceptors/definition.js";
export type { EarlyEnd, EndedHookContext, Hooks } from "../engine/interceptors/definition.js";
export type { MasterHookContext, RunningHookContext } from "../engine/interceptors/definition.js";
export type { Label } from "../engine/scoring/inputs.js";
export type { UnseenLevels } from "../engine/scoring/spellings.js";
export { loadModel } from "../engine/scoring/load-model.js";
export type { LoadModelOptions, Model } from "../engine/scoring/model.js";
export type { Prediction } from "../engine/scoring/scorer.js";
export { map, type BatchContext, type BatchDefinition, type EachDefinition } from "../engine/map/definition.js";
export type { MapOptions, MapResult, RowContext, SetupContext } from "../engine/map/definition.js";
export { max, min, sum } from "../engine/runtime/combiners.js";
export { peers, type PeersDefinition, type PeersJob } from "../engine/peers/definition.js";
export type { Combiner, Group, Message, Peer } from "../engine/peers/definition.js";
export { runLocal, type LocalInterceptor, type LocalOptions, type LocalOutcome } from "./run-local.js";
export { testContext, type Reported, type TestContext, type TestContextOptions } from "./test-context.js";
