// A vertex program that changes its graph in every round. Its answer comes from the plain model of such programs.
import { CheckpointSchedule } from "../../../engine/graph/checkpoint-schedule.js";
import { checkpointKey, sparseAllToAllKey } from "../../../engine/peers/internals.js";
import { restless, runByDefinition } from "../../../engine/pregel/fixtures.js";
import { vertexProgram } from "../../../engine/pregel/vertex-program.js";
import { inputPath, inputRows } from "../world/input-files.js";
import type { Job, JobKind } from "./job.js";
import { compute, ExpectedFiles, load, partitionedSpec } from "./partitioned.js";

// On a graph this small, the first checkpoint would come after hundreds of supersteps.
CheckpointSchedule.prototype.isDue = () => true;

/** The calls with which a vertex program ends a superstep. */
const collectives = ["gather", sparseAllToAllKey, checkpointKey];
const buildingSupersteps = 7;
/** The graph is built, and a round takes an exchange and one more for its changes. */
export const superstepsToFirstCheckpoint = buildingSupersteps + 3;

const rowsOf = ({ partitions }: Job): number => 8 + partitions;

const definitionOf = ({ partitions }: Job) => restless({ directed: partitions % 2 === 0, rounds: 2, idCount: 20 });

const modelOf = (job: Job) =>
  runByDefinition(
    definitionOf(job),
    inputRows(rowsOf(job)).map(({ id, key }) => [id, key]),
  );

/** Each round but the last ends in a checkpoint, and the job's own last call gathers the vertices' values. */
export function graphSupersteps(job: Job): number {
  const { result, changingRounds } = modelOf(job);
  return buildingSupersteps + 2 * result.supersteps + changingRounds;
}

export const graphKind: JobKind = {
  name: "graph",
  tempers: ["flaky", "chaotic", "flaky", "crashing", "retrying", "throwing"],
  specOf: (job, bundle) => ({ ...partitionedSpec(job, bundle), inputs: [inputPath(rowsOf(job))] }),

  define(job, place) {
    const definition = definitionOf(job);
    const program = vertexProgram({ ...definition, edges: { ...definition.edges, from: "id", to: "key" } });
    return {
      ...program,
      async load(partition, ctx) {
        await load(job, place, partition, ctx);
        return program.load(partition, ctx);
      },
      async run(peer) {
        if (peer.restored?.changed) job.cluster.transcript.reach("changed graph restored");
        const watched = Object.create(peer);
        for (const name of collectives) {
          watched[name] = async (...args) => {
            await compute(job, place, peer, 0);
            return peer[name](...args);
          };
        }
        let text = "";
        watched.save = (_name, bytes) => (text = Buffer.from(bytes).toString());
        const result = await program.run(watched);
        return { ...result, text: (await watched.gather(0, text))?.join("") };
      },
    };
  },

  answerOf(job) {
    const expected = new ExpectedFiles(job);
    for (let superstep = 0; superstep < job.supersteps; superstep++) {
      for (let rank = 0; rank < job.partitions; rank++) expected.write(rank, superstep, 0);
    }
    const { result, pairs } = modelOf(job);
    return {
      result: { ...result, text: pairs.map((pair) => `${pair.join("\t")}\n`).join("") },
      counters: { calls: job.partitions * (1 + job.supersteps) },
      files: expected.files,
    };
  },
};
