// All of a container's program that takes long to load, gRPC above all. `main.ts` starts a thread before it asks for this.
import type { Credentials } from "../cluster/credentials.js";
import { systemWorld } from "../cluster/world.js";
import { barrierService, taskService } from "../proto/schema.js";
import type { Assignment } from "./assignment.js";
import { listen } from "./data-plane/sockets.js";

export { adoptS3Variables } from "./assignment.js";
export { runContainer } from "./container.js";
export { openPullNetwork } from "./data-plane/pull-client.js";
export { writeLog } from "./job-log.js";
export { systemWorld };

/**
 * A first call takes ten times as long as the next, since V8 compiles its path. A pooled container makes one of each
 * kind while nobody waits for it. It has no token yet, so the sync-barrier refuses them.
 */
export async function warmUp(
  { syncBarriers: addresses, leaseMs }: Pick<Assignment, "syncBarriers" | "leaseMs">,
  credentials: Credentials,
): Promise<void> {
  const ignore = (): void => undefined;
  const listening = await listen("127.0.0.1", { usesUnixSocket: false, tlsKey: undefined }, (socket) =>
    socket.destroy(),
  ).catch(ignore);
  listening?.close();
  const link = systemWorld.transport.link({ peer: "the sync-barrier", addresses, credentials, leaseMs });
  await link.call(barrierService.GetOwner, {}).catch(ignore);
  const handlers = { opened: (send: (request: object) => void) => send({}), received: ignore };
  await link.session(taskService.Attach, AbortSignal.timeout(leaseMs), handlers).catch(ignore);
  await link.session(barrierService.Sync, AbortSignal.timeout(leaseMs), handlers).catch(ignore);
  link.close();
}
