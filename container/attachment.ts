import { LockstepError } from "../base/errors.js";
import { keepTrying } from "../base/retry.js";
import type { Credentials } from "../cluster/credentials.js";
import type { Link, SessionHandlers } from "../cluster/rpc/transport.js";
import type { World } from "../cluster/world.js";
import type { AttachRequestInit, AttachResponse } from "../proto/generated/index.js";
import { barrierService, taskService } from "../proto/schema.js";
import type { Assignment } from "./assignment.js";

export type LinkTo = (peer: string, addresses: readonly string[]) => Link;

/** A container's links to the services, each made when it is first needed. */
export function linksOf(world: World, { leaseMs }: Pick<Assignment, "leaseMs">, credentials: Credentials): LinkTo {
  const links = new Map<string, Link>();
  return (peer, addresses) => {
    const key = addresses.join();
    if (!links.has(key)) links.set(key, world.transport.link({ peer, addresses, credentials, leaseMs }));
    return links.get(key)!;
  };
}

/** Keeps a stream open to whichever application-master owns the job, for as long as this process lives. */
export function stayAttached(
  world: World,
  { ownerAddress = "", syncBarriers, leaseMs }: Assignment,
  linkTo: LinkTo,
  handlers: SessionHandlers<AttachRequestInit, AttachResponse>,
): void {
  const forever = new AbortController().signal;
  let owner = ownerAddress;
  let isFirstTry = true;
  async function findOwner(): Promise<string | undefined> {
    const asking = linkTo("the sync-barrier", syncBarriers).call(
      barrierService.GetOwner,
      {},
      { timeoutMs: leaseMs / 4 },
    );
    return (await asking.catch(() => undefined))?.address;
  }
  async function attach(): Promise<void> {
    const mustAsk = !isFirstTry || owner === "";
    isFirstTry = false;
    // While the store is away, the last known owner is the best guess.
    if (mustAsk) owner = (await findOwner()) || owner;
    if (owner === "") throw new LockstepError("unavailable", "No application-master owns the job.");
    await linkTo("the application-master", [owner]).session(taskService.Attach, forever, handlers);
  }
  // The application-master reports a container that does not attach.
  void keepTrying(world, forever, attach, () => undefined);
}
