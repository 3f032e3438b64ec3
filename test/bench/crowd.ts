// The real control services, with workers and containers that are only streams in this process.
import { systemClock } from "../../base/clock.js";
import { childScope } from "../../base/scope.js";
import { heartbeatMs } from "../../cluster/failure-table.js";
import { framedSession } from "../../cluster/rpc/framed-session.js";
import { GrpcLink } from "../../cluster/rpc/grpc-link.js";
import { containerToken } from "../../cluster/tokens.js";
import { decodeDelivery, encodeArrival } from "../../container/superstep/messages.js";
import { decodeTask } from "../../container/task.js";
import { barrierService, resourceService, taskService } from "../../proto/schema.js";
import { serviceToken } from "../support/cluster.js";
import { inCheckout } from "../support/command.js";
import { cpuTicks } from "../support/usage.js";
import { containers, withCluster } from "./cluster.js";

/** The default. */
const leaseMs = 8_000;
const coresEach = 10;
const [warmUp, rounds] = [50, 200];
const value = new Uint8Array(11);
const ignore = () => undefined;

/** Arrives at once. As the master it answers at once, and tells `answered` of each superstep. */
function playEpoch({ epoch, inputs }, containerId, credentials, { signal, answered }) {
  let send;
  function arrive(superstep) {
    const timing = { computeMs: 0, processorMs: 0, partitionMs: [0], partitionRows: [] };
    const parts = [{ first: inputs[0].partition, count: 1, value }];
    send({ arrival: encodeArrival({ superstep, parts, reports: [], timing }) });
  }
  // A real container shows life on a gRPC stream beside this one, which is silent while all goes well.
  const target = { peer: "the sync-barrier", address: epoch.barrierAddress, credentials, leaseMs };
  framedSession(target, barrierService.Sync, signal, {
    opened(write) {
      send = write;
      send({ join: { epochId: epoch.id, showsLife: true } });
      send({ route: 1 });
      arrive(-1);
    },
    received({ release, delivery }) {
      if (release) return arrive(release.superstep);
      if (!delivery || !answered(decodeDelivery(delivery).superstep)) return;
      send({ release: { superstep: delivery.superstep + 1, value } });
      arrive(delivery.superstep + 1);
    },
  }).catch(ignore);
}

function playContainer({ jobId, containerId }, address, play) {
  const credentials = { token: containerToken(serviceToken, jobId, containerId) };
  const link = new GrpcLink({ peer: "the application-master", addresses: [address], credentials, leaseMs });
  const status = { pid: 1, dataAddress: "127.0.0.1:1" };
  let report;
  const handlers = {
    opened(send) {
      (report = () => send(status))();
      systemClock.every(heartbeatMs(leaseMs), play.signal, report);
    },
    received(response) {
      if (!response.task) return;
      const task = decodeTask(response.task);
      const { epoch } = task;
      Object.assign(status, { epochNumber: epoch.number, epochId: epoch.id });
      report();
      playEpoch(task, containerId, credentials, play);
    },
  };
  void link
    .session(taskService.Attach, play.signal, handlers)
    .catch(ignore)
    .finally(() => link.close());
}

function playWorker(name, cluster, play) {
  const addresses = [cluster.resourceManagers[0].address];
  const link = new GrpcLink({ peer: "the resource-manager", addresses, credentials: { token: serviceToken }, leaseMs });
  const status = { name, startedAtMs: Date.now(), capacity: { cores: coresEach }, containers: [] };
  const handlers = {
    opened: (send) => (send(status), systemClock.every(heartbeatMs(leaseMs), play.signal, () => send(status))),
    received({ containers: plan }) {
      const known = new Set(status.containers.map(({ containerId }) => containerId));
      status.containers = plan;
      for (const each of plan)
        if (!known.has(each.containerId)) playContainer(each, cluster.applicationMasters[0].address, play);
    },
  };
  void link
    .session(resourceService.RegisterWorker, play.signal, handlers)
    .catch(ignore)
    .finally(() => link.close());
}

const measure = (count) =>
  withCluster(
    async ({ cluster }) => {
      const scope = childScope();
      const services = ["syncBarriers", "resourceManagers", "applicationMasters"].map((kind) => cluster[kind][0].pid);
      const mark = () => ({ ms: performance.now(), cpuMs: services.map((pid) => 10 * cpuTicks([pid])) });
      const marks = new Map();
      let finish;
      const finished = new Promise((resolve) => (finish = resolve));
      function answered(superstep) {
        if ([0, warmUp, warmUp + rounds].includes(superstep)) marks.set(superstep, mark());
        return superstep < warmUp + rounds || finish();
      }
      for (let at = 0; at < count / coresEach; at++)
        playWorker(`stand-in-${at}`, cluster, { signal: scope.signal, answered });
      await cluster.logged(() => cluster.logs.filter(({ worker }) => worker).length === count / coresEach);
      const submitted = mark();
      await cluster.client.submit(inCheckout("test/bench/jobs/empty.ts"), containers(count));
      await finished.finally(() => scope.abort());
      const [first, from, to] = marks.values();
      return {
        "first superstep, s": (first.ms - submitted.ms) / 1000,
        "resource-manager's processor until then, s": (first.cpuMs[1] - submitted.cpuMs[1]) / 1000,
        "application-master's, s": (first.cpuMs[2] - submitted.cpuMs[2]) / 1000,
        "superstep, ms": (to.ms - from.ms) / rounds,
        "sync-barrier's processor in it, ms": (to.cpuMs[0] - from.cpuMs[0]) / rounds,
      };
    },
    { workers: [], lease: `${leaseMs}ms` },
  );

export async function crowd() {
  const [tenth, whole] = [await measure(100), await measure(1_000)];
  return Object.keys(whole).map((name) => ({
    ...{ name: `1,000 containers: ${name}`, ours: whole[name] },
    ...{ peer: "100", theirs: tenth[name] },
  }));
}
