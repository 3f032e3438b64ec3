// Jobs of command groups: how their instances and barriers are named, and the rules for a valid job, which the reader
// of job files and the resource-manager both apply.

/** A group's name is part of its containers' ids, which go into paths and tokens. */
export const groupPattern = /^[A-Za-z0-9][\w-]{0,62}$/;

export const barrierPattern = /^[A-Za-z0-9][\w.-]{0,127}$/;

/** Names an instance of a group, as in "trainer-2". */
export const instanceName = (group: string, index: number): string => `${group}-${index}`;

/** A container's id names its instance, so a worker or a new owner needs no other record of it. */
export const containerIdFor = (instance: string, nonce: string): string => `${instance}.${nonce}`;

export const instanceOf = (containerId: string): string => containerId.split(".")[0]!;

export function groupAndIndexOf(instance: string): { group: string; index: number } {
  const dash = instance.lastIndexOf("-");
  return { group: instance.slice(0, dash), index: Number(instance.slice(dash + 1)) };
}

/** The variable that holds the path of the socket through which `lockstep barrier` reaches its container. */
export const barrierSocketVariable = "LOCKSTEP_BARRIER_SOCKET";

/** What the container answers on that socket once the barrier is open. */
export const barrierOpenReply = "open\n";
