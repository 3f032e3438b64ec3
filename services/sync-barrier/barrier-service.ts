import { LockstepError } from "../../base/errors.js";
import { childScope, onAbort } from "../../base/scope.js";
import { isLaterEpoch } from "../../cluster/authority.js";
import { tickMs } from "../../cluster/failure-table.js";
import type { ServiceContext, ServiceOptions } from "../../cluster/service.js";
import { jobLogger } from "../../cluster/telemetry/logging.js";
import type { OpenEpochRequest, SyncRequest } from "../../proto/generated/index.js";
import { barrierService } from "../../proto/schema.js";
import { EpochRecords, outranked } from "./epoch-records.js";
import { barrierMetrics, notOpen, OpenEpoch } from "./open-epoch.js";
import type { Store } from "./store/store.js";

/** A container that pulls from one peer often pulls from its neighbours too, and a call costs more than this many. */
const peersPerAnswer = 64;

export interface BarrierOptions extends ServiceOptions {
  /** Called after each superstep that was so short that the barrier's own code is much of its cost. */
  readonly afterQuickSuperstep?: () => void;
}

export function serveBarriers(
  { server, address, signal }: ServiceContext,
  store: Store,
  options: BarrierOptions,
): void {
  const { leaseMs, log, tracer, afterQuickSuperstep } = options;
  const { clock, random } = options.world;
  const stored = new EpochRecords(store, random);
  /** By job. */
  const epochs = new Map<string, OpenEpoch>();
  /** The span of each epoch's job. It tells a job from a deleted one whose id it has taken. */
  const jobSpans = new WeakMap<OpenEpoch, string>();
  const metrics = barrierMetrics(options.metrics, () => epochs.size);
  const now = clock.awakeTime(tickMs(leaseMs), signal, () => {
    for (const open of epochs.values()) if (open.idleMs() > leaseMs) open.close();
  });

  function current(jobId: string, epochId: string): OpenEpoch {
    const open = epochs.get(jobId);
    if (open?.epoch.id !== epochId) throw notOpen(epochId);
    return open;
  }

  async function openEpoch({ jobId, lease, epoch: asked, follow, traceparent }: OpenEpochRequest): Promise<OpenEpoch> {
    if (asked === null) throw new LockstepError("invalid", "The request has no epoch.");
    if (follow) return current(jobId, asked.id);
    const epoch = { ...asked, barrierAddress: address };
    await stored.fence(jobId, lease, epoch);
    const known = epochs.get(jobId);
    const before = known && jobSpans.get(known) === traceparent ? known : undefined;
    if (before?.epoch.id === epoch.id) return before;
    // The store's answers to two openings may come in either order.
    if (before && !isLaterEpoch(epoch, before.epoch)) throw outranked(epoch, before.epoch);
    known?.close();
    const open = new OpenEpoch(epoch, before?.reached ?? -1, { clock, now, metrics, signal, afterQuickSuperstep });
    epochs.set(jobId, open);
    jobSpans.set(open, traceparent);
    jobLogger(log, { jobId, traceparent }).debug({ epoch: epoch.id }, "Opened an epoch.");
    const startMs = clock.preciseUnixMs();
    onAbort(open.signal, () => {
      epochs.delete(jobId);
      const attributes = { "lockstep.epoch": epoch.number, "lockstep.superstep": open.reached };
      tracer.emit({ name: "barrier", parent: traceparent, startMs, attributes });
    });
    return open;
  }

  server.stream(barrierService.OpenEpoch, "service", async function* (request, call) {
    const open = await openEpoch(request);
    const following = childScope(open.signal, call.signal);
    open.followers++;
    try {
      while (!following.signal.aborted) {
        yield open.status();
        await clock.sleep(tickMs(leaseMs), following.signal);
      }
    } finally {
      open.followers--;
    }
    throw notOpen(open.epoch.id);
  });

  server.unary(barrierService.GetCommit, "container", async ({ epochId }, { caller }) => ({
    commit: await stored.readCommit(caller.jobId, epochId),
  }));

  server.unary(barrierService.PutCommit, "container", async ({ epochId, sequence, commit }, { caller }) => {
    const open = epochs.get(caller.jobId);
    if (open?.epoch.id !== epochId || open.epoch.master !== caller.containerId) {
      throw new LockstepError("conflict", `The caller is not the master of an open epoch ${epochId}.`);
    }
    await stored.writeCommit(caller.jobId, epochId, sequence, commit);
    return {};
  });

  server.unary(barrierService.GetOwner, "container", async (_request, { caller }) => ({
    address: await stored.ownerAddress(caller.jobId),
  }));

  server.unary(barrierService.FindPeers, "container", ({ epochId, index }, { caller }) => {
    const { placements } = current(caller.jobId, epochId).epoch;
    if (index >= placements.length) throw new LockstepError("invalid", `Epoch ${epochId} has no container ${index}.`);
    const first = index - (index % peersPerAnswer);
    const page = placements.slice(first, first + peersPerAnswer);
    return { first, peers: page.map(({ containerId, dataAddress }) => ({ containerId, dataAddress })) };
  });

  server.session(
    barrierService.Sync,
    "container",
    (stream) => {
      let receive: ((request: SyncRequest) => void) | undefined;
      return (request) => {
        if (receive) return receive(request);
        if (!request.join) throw new LockstepError("invalid", "A sync stream must begin by joining an epoch.");
        receive = current(stream.caller.jobId, request.join.epochId).join(stream, request.join.showsLife);
      };
    },
    { takesFrames: true },
  );
}
