// All of a container's program that takes long to load, gRPC above all. `main.ts` starts a thread before it asks for this.
import { systemWorld } from "../cluster/world.js";
import { barrierService, taskService } from "../proto/schema.js";
import type { WarmUp } from "./assignment.js";
import type { LinkTo } from "./attachment.js";
import { listen } from "./data-plane/sockets.js";

export { adoptS3Variables } from "./assignment.js";
export { linksOf } from "./attachment.js";
export { runContainer } from "./container.js";
export { openPullNetwork } from "./data-plane/pull-client.js";
export { writeLog } from "./job-log.js";
export { systemWorld };

/**
 * A first call takes ten times as long as the next, since it connects and V8 compiles its path. A pooled container makes
 * one of each kind while nobody waits for it, and keeps the connections. It has no token yet, so the services refuse them.
 * `signal` must abort before it gets one, or these calls would pass for the job's.
 */
export async function warmUp(
  { syncBarriers, applicationMasters }: WarmUp,
  linkTo: LinkTo,
  signal: AbortSignal,
): Promise<void> {
  const ignore = (): void => undefined;
  const listening = await listen("127.0.0.1", { usesUnixSocket: false, tlsKey: undefined }, (socket) =>
    socket.destroy(),
  ).catch(ignore);
  listening?.close();
  const handlers = { opened: (send: (request: object) => void) => send({}), received: ignore };
  for (const address of syncBarriers) {
    const link = linkTo("the sync-barrier", [address]);
    await link.call(barrierService.GetCommit, {}, { signal }).catch(ignore);
    await link.session(barrierService.Sync, signal, handlers).catch(ignore);
  }
  for (const address of applicationMasters) {
    const link = linkTo("the application-master", [address]);
    await link.session(taskService.Attach, signal, handlers).catch(ignore);
  }
}
