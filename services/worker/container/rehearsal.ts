import { barrierService, taskService } from "../../../proto/schema.js";
import type { Credentials } from "../../../sdk/rpc/credentials.js";
import { Link } from "../../../sdk/rpc/link.js";
import type { Rehearsal } from "../assignment.js";
import { listen } from "./data-plane/sockets.js";
import { rehearseLine } from "./rehearse-line.js";

const ignore = (): void => undefined;

/**
 * A first call takes ten times as long as the next, since V8 compiles its path. A pooled container makes one of each
 * kind while nobody waits for it. It has no token yet, so the sync-barrier refuses them.
 */
export async function rehearse(rehearsal: Rehearsal, credentials: Credentials): Promise<void> {
  const { syncBarriers: addresses, leaseMs } = rehearsal;
  await listen("127.0.0.1", { usesUnixSocket: false, tlsKey: undefined }, (socket) => socket.destroy()).then(
    (listening) => listening.close(),
    ignore,
  );
  const link = new Link({ peer: "the sync-barrier", addresses, credentials, leaseMs });
  await link.call(barrierService.GetOwner, {}).catch(ignore);
  const handlers = { opened: (send: (report: object) => void) => send({}), received: ignore };
  await link.session(taskService.Attach, AbortSignal.timeout(leaseMs), handlers).catch(ignore);
  link.close();
  await rehearseLine(rehearsal, credentials);
}
