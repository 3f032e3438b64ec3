import type { Socket } from "node:net";
import type { OpenEpochRequest } from "../../proto/generated/index.js";
import { barrierService } from "../../proto/schema.js";
import { LockstepError } from "../../sdk/errors.js";
import { pause } from "../../sdk/rpc/retry.js";
import { isLaterEpoch } from "../common/authority.js";
import { awakeClock, tickMs } from "../common/clock.js";
import { jobLogger } from "../common/logging.js";
import { childScope, onAbort } from "../common/scope.js";
import type { ServiceContext, ServiceOptions } from "../common/service.js";
import { SyncLine } from "../common/sync/line.js";
import type { SyncMessage } from "../common/sync/messages.js";
import { admitCaller, type ContainerCaller } from "../common/tokens.js";
import { preciseNow } from "../common/traceparent.js";
import { EpochRecords, outranked } from "./epoch-records.js";
import { barrierMetrics } from "./metrics.js";
import { notOpen, OpenEpoch } from "./open-epoch.js";
import type { Store } from "./store/store.js";

/** Returns the function that takes a container's sync line. */
export function serveBarriers(
  { server, streams, address, signal }: ServiceContext,
  store: Store,
  options: ServiceOptions,
): (socket: Socket) => void {
  const { leaseMs, log, tracer } = options;
  const stored = new EpochRecords(store);
  /** By job. */
  const epochs = new Map<string, OpenEpoch>();
  const metrics = barrierMetrics(options.metrics, () => epochs.size);
  const now = awakeClock(tickMs(leaseMs), signal, () => {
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
    const before = epochs.get(jobId);
    if (before?.epoch.id === epoch.id) return before;
    // The store's answers to two openings may come in either order.
    if (before && !isLaterEpoch(epoch, before.epoch)) throw outranked(epoch, before.epoch);
    before?.close();
    const open = new OpenEpoch(epoch, before?.reached ?? -1, now, metrics, signal);
    epochs.set(jobId, open);
    jobLogger(log, { jobId, traceparent }).debug({ epoch: epoch.id }, "Opened an epoch.");
    const startMs = preciseNow();
    onAbort(open.signal, () => {
      epochs.delete(jobId);
      const attributes = { "lockstep.epoch": epoch.number, "lockstep.superstep": open.reached };
      tracer.emit({ name: "barrier", parent: traceparent, startMs, attributes });
    });
    return open;
  }

  server.stream(barrierService.OpenEpoch, "service", async function* (request, call) {
    const open = await openEpoch(request);
    const following = childScope(open.signal);
    onAbort(call.signal, () => following.abort());
    open.followers++;
    try {
      while (!following.signal.aborted) {
        yield open.status();
        await pause(tickMs(leaseMs), following.signal);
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

  return (socket) => {
    let receive: (message: SyncMessage) => void;
    const line = new SyncLine(socket, "a container", leaseMs, {
      joined({ token, epochId, isDirect }) {
        const caller = admitCaller(`Bearer ${token}`, options, "container", "A sync line") as ContainerCaller;
        receive = current(caller.jobId, epochId).attach(caller.containerId, line, isDirect);
        streams.add(token, line.signal, (error) => line.refuse(error));
      },
      received: (message) => receive(message),
      closed: () => undefined,
    });
  };
}
