/** The member of a peer, outside its public type, through which the jobs that Lockstep builds on `peers` can fail. */
export const failJobKey = Symbol.for("lockstep.failJob");

/** Fails the job that a peer belongs to, at the peer's place, from code that nothing awaits. */
export function failThrough(peer: object, thrown: unknown): void {
  (peer as Record<typeof failJobKey, (thrown: unknown) => void>)[failJobKey](thrown);
}
