// What a pooled container does while it waits for its job. Code takes several times as long on its first run, since V8
// compiles it then, and so does a first call, which has to connect. So the container does both ahead of time.
import { limits } from "../base/limits.js";
import { childScope } from "../base/scope.js";
import { layoutOf } from "../cluster/layout.js";
import { records } from "../cluster/records.js";
import type { Link, SessionHandlers } from "../cluster/rpc/transport.js";
import type { Storage } from "../io/storage/storage.js";
import type * as Proto from "../proto/generated/index.js";
import { barrierService, taskService } from "../proto/schema.js";
import type { Assignment, WarmUp } from "./assignment.js";
import type { LinkTo } from "./attachment.js";
import { runContainer } from "./container.js";
import type { ContainerPlatform } from "./platform.js";

const ignore = (): void => undefined;

/**
 * Connects to the services, and makes each kind of call. The container has no token yet, so they are refused. `signal`
 * must abort before it gets one, or these calls would pass for the job's.
 */
export async function connectEarly(targets: WarmUp, linkTo: LinkTo, signal: AbortSignal): Promise<void> {
  const handlers = { opened: (send: (request: object) => void) => send({}), received: ignore };
  for (const address of targets.syncBarriers) {
    const link = linkTo("the sync-barrier", [address]);
    await link.call(barrierService.GetCommit, {}, { signal }).catch(ignore);
    await link.session(barrierService.Sync, signal, handlers).catch(ignore);
  }
  for (const address of targets.applicationMasters) {
    await linkTo("the application-master", [address]).session(taskService.Attach, signal, handlers).catch(ignore);
  }
}

const name = "warm-up";
const supersteps = 3;

function warmUpAssignment(leaseMs: number, jobKey: string): Assignment {
  const spec = { partitions: 1, containers: 1, threads: 1, paramsJson: "{}" };
  return {
    containerId: name,
    submission: records.submission.decode(records.submission.encode({ jobId: name, spec })),
    ownerAddress: name,
    syncBarriers: [],
    syncCarrier: "grpc",
    storage: "",
    s3Variables: {},
    leaseMs,
    isTraced: false,
    folder: "",
    memoryBytes: limits.minContainerBytes,
    dataPlane: { listenHost: "127.0.0.1", advertiseHost: "127.0.0.1", transport: "auto", usesTls: false, jobKey },
  };
}

/** Plays one stream's server. It gets each request, and the function that sends a response. */
type Server<Request, Response> = (request: Request, respond: (response: Response) => void) => void;

/** An application-master that gives one task, and tells `failed` if the container reports an outcome. */
function applicationMaster(failed: () => void): Server<Proto.AttachRequest, Proto.AttachResponseInit> {
  const placements = [{ containerId: name, partitions: [0], dataAddress: "127.0.0.1:0" }];
  const epoch = { id: name, number: 1, master: name, placements };
  const task = { epoch: records.epoch.encode(epoch), layout: layoutOf(epoch), inputs: [{ partition: 0 }], reached: -1 };
  return ({ epochId, outcome }, respond) => {
    if (outcome) failed();
    else if (epochId === "") respond({ task });
  };
}

/** The barrier of one container. It delivers each arrival, until it tells `finished` of the last. */
function barrier(finished: () => void): Server<Proto.SyncRequest, Proto.SyncResponseInit> {
  return ({ join, arrival }, respond) => {
    if (join) respond({ joined: true });
    if (!arrival) return;
    const { superstep, contribution } = arrival;
    if (superstep + 1 >= supersteps) finished();
    else respond({ delivery: { superstep, contributions: [contribution], placements: [0], arrivedMs: [0] } });
  };
}

type Method = typeof taskService.Attach;

/** A link to servers in this process, by their methods' paths. Messages go through their codecs, and each call gets an empty answer. */
function linkWithin(servers: Record<string, Server<never, object>>): Link {
  const link = {
    call: (method: Method) => Promise.resolve(method.responseDeserialize(Buffer.alloc(0))),
    session(method: Method, _signal: AbortSignal, handlers: SessionHandlers<object, object>): Promise<never> {
      const respond = (response: object): void =>
        queueMicrotask(() => handlers.received(method.responseDeserialize(method.responseSerialize(response))));
      const serve = servers[method.path] as Server<object, object>;
      queueMicrotask(() =>
        handlers.opened((request) => serve(method.requestDeserialize(method.requestSerialize(request)), respond)),
      );
      return new Promise(ignore);
    },
  };
  return link as unknown as Link;
}

/**
 * Takes a made-up job through its first supersteps, with the code that will run the real one. It reaches no service and
 * no storage, and keeps nothing. `platform.startThread` must give a thread that serves that job. Returns whether it came through.
 */
export async function runWarmUpJob(platform: ContainerPlatform, leaseMs: number): Promise<boolean> {
  const { clock, random } = platform.world;
  const scope = childScope();
  let hasFinished = false;
  const end = (): void => scope.abort();
  const link = linkWithin({
    [taskService.Attach.path]: applicationMaster(end),
    [barrierService.Sync.path]: barrier(() => {
      hasFinished = true;
      end();
    }),
  });
  // Before its first commit is ten seconds old, a master only looks for earlier ones.
  const emptyStorage = { list: () => Promise.resolve([]) } as unknown as Storage;
  const apart = { ...platform, world: { ...platform.world, openStorage: () => emptyStorage }, log: ignore, end };
  await runContainer(apart, warmUpAssignment(leaseMs, random.hex(32)), { token: "" }, () => link, scope.signal);
  await clock.sleep(leaseMs, scope.signal);
  end();
  return hasFinished;
}
