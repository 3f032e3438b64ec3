import type { Credentials } from "../../../sdk/rpc/credentials.js";
import { dialBarrier } from "./dial.js";
import type { Rehearsal } from "../assignment.js";

const ignore = (): void => undefined;

/** Dials a sync line without a token, which is refused. */
export function rehearseLine({ syncBarriers, leaseMs }: Rehearsal, credentials: Credentials): Promise<void> {
  const target = { address: syncBarriers[0]!, epochId: "", credentials, leaseMs };
  return dialBarrier(target, AbortSignal.timeout(leaseMs), { opened: ignore, received: ignore }).catch(ignore);
}
