// The built-in or the vertex program that GRAPH_JOB names. With CRASH_FOLDER, rank 0's container dies once, in the
// exchange of superstep CRASH_AT: it has taken its own mail, and the last rank has yet to take what rank 0 sent.
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { CheckpointSchedule } from "../../../engine/graph/checkpoint-schedule.js";
import { sparseAllToAllKey } from "../../../engine/peers/internals.js";
import { restless } from "../../../engine/pregel/fixtures.js";
import { loadBuiltin } from "../../../library/registry.js";
import { vertexProgram } from "../../../sdk/index.js";

// On a graph this small, the first checkpoint would come after hundreds of supersteps.
CheckpointSchedule.prototype.isDue = function () {
  return (this.calls = (this.calls ?? 0) + 1) % 4 === 0;
};

const { GRAPH_JOB: name, CRASH_FOLDER: folder, CRASH_AT: crashAt } = process.env;
const add = (a, b) => a + b;

/** Any change in the order of its messages or aggregates, or any repeat, shows in its values. */
const program = vertexProgram({
  aggregators: { total: { initial: 0, combine: add } },
  initial: (_vertex, ctx) => ctx.random(),
  compute(vertex, messages, ctx) {
    const start = vertex.value + ctx.aggregated.total + ctx.random();
    vertex.value = messages.reduce((value, message) => Math.sin(3 * value + message), start);
    ctx.aggregate("total", vertex.value);
    ctx.count("messages", messages.length);
    if (ctx.superstep < ctx.params.iterations) vertex.sendToNeighbors(vertex.value);
    else vertex.halt();
  },
});

const changing = vertexProgram(restless({ directed: true, rounds: 12, idCount: 5_000 }));

const job = { program, changing }[name] ?? (await loadBuiltin(name)).job;

function blockUntil(path) {
  while (!existsSync(path)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
}

export default {
  ...job,
  run(peer) {
    if (!folder) return job.run(peer);
    const crashed = `${folder}/crashed`;
    if (peer.rank === 0) appendFileSync(`${folder}/starts`, `${peer.superstep}\n`);
    async function exchange(outgoing) {
      const isDue = peer.superstep === Number(crashAt) && !existsSync(crashed);
      // The thread must block only once it has arrived, and it arrives only after the timers that keep it alive.
      if (isDue && peer.rank === peer.size - 1) setImmediate(() => setTimeout(blockUntil, 0, crashed).unref());
      const arrived = await peer[sparseAllToAllKey](outgoing);
      if (isDue && peer.rank === 0) {
        writeFileSync(crashed, "");
        process.kill(process.pid, "SIGKILL");
      }
      return arrived;
    }
    return job.run(Object.create(peer, { [sparseAllToAllKey]: { value: exchange } }));
  },
};
