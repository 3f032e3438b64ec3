import { runEpochs } from "../../sdk/local-epochs.js";
import { asJob, createMasterRole, createPartitionRole } from "../job.js";
import { releaseRef, type Exchange, type ValueRef } from "../runtime/exchange.js";
import type { Host } from "../runtime/host.js";
import type { PartitionRole } from "../runtime/roles.js";
import { UnawaitedWork } from "../runtime/unawaited-work.js";
import { joinPieces, type Encoded } from "../values/buffers.js";

/** Where each partition runs. Threads 2n and 2n + 1 share container n, and the master is in container 0. */
type Threads = readonly number[];

interface Pull {
  readonly from: number;
  readonly by: number;
  readonly bytes: number;
}

/** A data plane in memory that, like the real one, takes the buffers it is given and serves an offer once. */
function memoryPlane(threads: Threads, pulls: Pull[], assist: (ref: ValueRef) => Promise<void> | undefined) {
  const values = new Map<string, { bytes: Promise<Uint8Array>; put: (bytes: Uint8Array) => void; isTaken?: true }>();
  function entryOf({ producer, superstep, name }: ValueRef) {
    const key = `${producer}/${superstep}/${name}`;
    if (!values.has(key)) {
      let put!: (bytes: Uint8Array) => void;
      const bytes = new Promise<Uint8Array>((resolve) => {
        put = resolve;
      });
      values.set(key, { bytes, put });
    }
    return values.get(key)!;
  }
  function put(ref: ValueRef, encoded: Encoded) {
    const bytes = joinPieces(encoded);
    entryOf(ref).put(structuredClone(bytes, { transfer: [bytes.buffer as ArrayBuffer] }));
  }
  const containerOf = (producer: number) => (threads[producer] ?? 0) >> 1;
  async function pull(ref: ValueRef, by: number) {
    const bytes = await entryOf(ref).bytes;
    pulls.push({ from: containerOf(ref.producer), by, bytes: bytes.length });
    return bytes;
  }
  return (container: number): Exchange => ({
    containerOf,
    offer: put,
    publish: put,
    receive: async (ref) => (await pull(ref, container)).slice(),
    async take(ref) {
      const entry = entryOf(ref);
      if (entry.isTaken) throw new Error(`${ref.name} was taken twice.`);
      entry.isTaken = true;
      if (ref.plan) await assist(ref);
      return pull(ref, container);
    },
  });
}

/** Runs a job as a cluster would under this placement, which may change with each epoch. `data` stands for its `load`. */
export async function runPlaced(
  exported: { kind: string },
  placements: readonly Threads[],
  { beforeRead, data = [], params = {} }: { beforeRead?: () => void; data?: unknown[]; params?: unknown } = {},
) {
  const job = asJob(exported);
  const loaded = placements[0]!.map((_, index) => ({
    index,
    data: data[index],
    cache: new Map(),
    loadReport: undefined,
  }));
  const stored: Uint8Array[] = [];
  const pulls: Pull[] = [];
  const strayWork = new UnawaitedWork();
  let epochs = 0;
  let barrierBytes = 0;
  const { answer, output } = await runEpochs([], () => {
    const threads = placements[epochs++ % placements.length]!;
    const roles = new Map<number, PartitionRole>();
    const exchangeAt = memoryPlane(threads, pulls, (ref) => roles.get(threads[ref.producer]!)!.assist?.(ref));
    const hostAt = (container: number): Host => ({
      jobId: "placed",
      seed: 0,
      params,
      partitions: threads.length,
      maxSupersteps: Infinity,
      files: new Map(),
      exchange: exchangeAt(container),
      log: () => undefined,
      fail: (failure) => strayWork.fail(failure),
      store: async (bytes) => ({ key: String(stored.push(bytes) - 1), sizeBytes: bytes.length, sha256: "" }),
      async read({ key }) {
        beforeRead?.();
        return stored[Number(key)]!.slice();
      },
      openPartition: () => {
        throw new Error("There is no input.");
      },
    });
    for (const thread of new Set(threads)) {
      const held = loaded.filter(({ index }) => threads[index] === thread);
      roles.set(
        thread,
        createPartitionRole(job, hostAt(thread >> 1), held, () => true),
      );
    }
    return {
      master: createMasterRole(job, hostAt(0)),
      async step(superstep, given) {
        const release = given.length > 0 ? given : await exchangeAt(0).receive(releaseRef(superstep));
        const all = await Promise.all([...roles.values()].map((role) => role.step(superstep, release.slice())));
        strayWork.check();
        const parts = all.flatMap((each) => each.parts).sort((a, b) => a.first - b.first);
        for (const { value } of parts) barrierBytes += value.length;
        return { parts, reports: all.flatMap((each) => each.reports).sort((a, b) => a.partition! - b.partition!) };
      },
    };
  });
  const counters = Object.fromEntries(answer.tally.counters);
  const storedBytes = stored.reduce((total, { length }) => total + length, 0);
  return {
    json: answer.json,
    supersteps: answer.supersteps,
    counters,
    output,
    epochs,
    pulls,
    barrierBytes,
    storedBytes,
  };
}
