// Large values stay in the container that has made them, and others pull them from there. This is the main thread's
// part: what the container holds in an epoch, and from whom it pulls what it lacks. docs/data-plane.md has the whole.
import { hasCode, messageOf } from "../../base/errors.js";
import { formatDuration } from "../../base/quantities.js";
import { retry, type Timers } from "../../base/retry.js";
import { patienceInLeases } from "../../cluster/failure-table.js";
import { ownerOf } from "../../cluster/layout.js";
import { isRelease, type ValueRef } from "../../engine/runtime/exchange.js";
import type { Failure } from "../../proto/generated/index.js";
import type { Assignment } from "../assignment.js";
import type { EpochView, FindPeer, Peer } from "../task.js";
import type { PullRequest } from "./pull-protocol.js";
import { decodeAddress, MemoryFile, type FileAddress } from "./shared-files.js";
import { ValueStore, type HeldValue } from "./value-store.js";

/** How the containers of one job reach each other. */
export interface PullNetwork {
  /** Where the others reach this one. */
  readonly address: string;
  /** Fills the rest of `held`. Rejects as "not-found" if the value is gone at either end, or else as "unavailable". */
  pull(from: Peer, request: PullRequest, held: HeldValue, isShared: boolean): Promise<void>;
  /** Closes its connections to other containers, which may have gone. */
  disconnect(): void;
  close(): void;
}

type PlaneAssignment = Pick<Assignment, "containerId" | "leaseMs" | "dataPlane">;

/**
 * `find` gives the value that another container pulls, or undefined in any epoch but the current one. The network drops
 * that value once a "take" has brought it whole.
 */
export type OpenPullNetwork = (
  assignment: PlaneAssignment,
  find: (request: PullRequest) => HeldValue | undefined,
) => Promise<PullNetwork>;

export class DataPlane {
  private network!: PullNetwork;
  private current: EpochPlane | undefined;

  private constructor(
    private readonly timers: Timers,
    private readonly assignment: PlaneAssignment,
  ) {}

  static async start(timers: Timers, assignment: PlaneAssignment, openNetwork: OpenPullNetwork): Promise<DataPlane> {
    const plane = new DataPlane(timers, assignment);
    plane.network = await openNetwork(assignment, (request) =>
      request.epochId === plane.current?.epoch.id ? plane.current.serve(request) : undefined,
    );
    return plane;
  }

  get address(): string {
    return this.network.address;
  }

  /** From now on only this epoch is served. `isShared` if several threads may receive one value. */
  enter(epoch: EpochView, findPeer: FindPeer, isShared: boolean, listener: PlaneListener): EpochPlane {
    const { timers, network } = this;
    const { containerId, leaseMs } = this.assignment;
    this.current?.close();
    network.disconnect();
    this.current = new EpochPlane(epoch, { timers, network, findPeer, containerId, leaseMs, isShared, ...listener });
    return this.current;
  }

  close(): void {
    this.current?.close();
    this.network.close();
  }
}

/** How many containers pull a broadcast value from one. */
const fanOut = 3;

/**
 * True if the containers seem to share a machine, so that a file spares them a copy. Under a partial barrier nothing
 * tells when the last of them has read one.
 */
export function suitsFiles({ containers, isOnOneHost, quorum }: EpochView): boolean {
  return quorum === 0 && containers > 1 && isOnOneHost;
}

/**
 * A container's place in the tree along which a value spreads from `origin`. A partial barrier must be able to go on
 * without any container, so under one all pull from the origin.
 */
export function placeInTree(
  { containers: count, quorum }: Pick<EpochView, "containers" | "quorum">,
  origin: number,
  owner: number,
): { parent: number | undefined; hasChildren: boolean } {
  const width = quorum > 0 ? count : fanOut;
  const position = (owner - origin + count) % count;
  return {
    parent: position === 0 ? undefined : (origin + Math.floor((position - 1) / width)) % count,
    hasChildren: position * width + 1 < count,
  };
}

interface PlaneListener {
  /** Why a pull waits, or nothing once none does. */
  readonly waiting: (reason: string | undefined) => void;
  /** The epoch cannot go on. */
  readonly failed: (failure: Failure) => void;
}

interface PlaneContext extends PlaneListener {
  readonly containerId: string;
  readonly leaseMs: number;
  readonly isShared: boolean;
  readonly timers: Timers;
  readonly network: PullNetwork;
  readonly findPeer: FindPeer;
}

/** A container's share of one epoch's data plane: what it holds, and from whom it pulls what it lacks. */
export class EpochPlane {
  /** For each partition here, how to have its thread make a value that is the result of combining others. */
  readonly makers = new Map<number, (ref: ValueRef) => void>();
  /** Tells a thread here that a value is held for others. The thread then says when the value's superstep is over. */
  onRelay: ((superstep: number) => void) | undefined;
  private readonly owner: number;
  private readonly isOnOneMachine: boolean;
  private readonly store = new ValueStore();
  private readonly waits = new Map<HeldValue, string>();

  constructor(
    readonly epoch: EpochView,
    private readonly context: PlaneContext,
  ) {
    this.isOnOneMachine = suitsFiles(epoch);
    this.owner = epoch.index;
  }

  /** Called when a superstep starts. All who were waited for are then done with the values of earlier ones. */
  advance(superstep: number): void {
    this.store.advance(superstep);
  }

  /** Whatever waits for a value rejects as "not-found". */
  close(): void {
    this.store.advance(Infinity);
  }

  put(ref: ValueRef, bytes: Uint8Array): void {
    this.store.heldValue(ref).put(bytes);
  }

  putFile(ref: ValueRef, address: FileAddress): void {
    const held = this.store.heldValue(ref);
    const file = MemoryFile.open(address);
    if (file) held.putFile(file);
    else held.drop();
  }

  /** The value for another container's pull. No thread here may know of it, as when this container only passes it on. */
  serve(request: Omit<PullRequest, "epochId">): HeldValue {
    const { producer, superstep, location } = request.ref;
    if (location || ownerOf(this.epoch, producer) !== this.owner) this.onRelay?.(superstep);
    return this.find(request);
  }

  /** The first to ask for a value has it fetched from another container, or made by a thread here. */
  private find({ ref, how }: Omit<PullRequest, "epochId">): HeldValue {
    const held = this.store.heldValue(ref);
    if (held.isRequested || held.signal.aborted) return held;
    held.isRequested = true;
    const origin = ownerOf(this.epoch, ref.producer);
    const source = how === "take" ? origin : placeInTree(this.epoch, origin, this.owner).parent!;
    if (origin !== this.owner) void this.fetch(source, { ref, how }, held);
    else if (ref.plan) this.makers.get(ref.producer)!(ref);
    else if (ref.location) this.findShared(ref, decodeAddress(ref.location));
    return held;
  }

  /** A thread here has shared the value without a word to this one, and a reader has failed to open its file. */
  private findShared(ref: ValueRef, address: FileAddress): void {
    if (address.pid === process.pid) this.putFile(ref, address);
    else this.store.heldValue(ref).drop();
  }

  /** Bytes for a thread: its own, or in shared memory. Undefined if they will never come. */
  async obtain(request: Omit<PullRequest, "epochId">): Promise<Uint8Array | undefined> {
    try {
      return await this.handOver(request);
    } catch (error) {
      const what = `Container ${this.context.containerId} lost a value of superstep ${request.ref.superstep}.`;
      // A partial barrier drops a model when it goes on, whoever has yet to pull it.
      const isLate = this.epoch.quorum > 0 && request.how === "receive";
      if (!hasCode(error, "not-found"))
        this.context.failed({ code: "FAILURE_CODE_PEER_UNREACHABLE", message: `${what} ${messageOf(error)}` });
      else if (!isLate)
        this.context.failed({ code: "FAILURE_CODE_EPOCH_BROKEN", message: `${what} Its source no longer had it.` });
      return undefined;
    }
  }

  private handOver(request: Omit<PullRequest, "epochId">): Promise<Uint8Array> {
    const held = this.find(request);
    const { isShared } = this.context;
    const { hasChildren } = placeInTree(this.epoch, ownerOf(this.epoch, request.ref.producer), this.owner);
    // A `compute` that is tried again fetches the model anew, if it is near.
    const isNeededAgain = isShared || hasChildren || (this.isOnOneMachine && isRelease(request.ref));
    return request.how === "receive" && isNeededAgain ? held.copy(isShared) : held.takeAway();
  }

  /**
   * Undefined if the sync-barrier has closed the epoch, or the value is no longer wanted. The application-master ends an
   * epoch whose sync-barrier stays out of reach.
   */
  private lookUp(index: number, held: HeldValue): Promise<Peer | undefined> {
    const { containerId, timers, findPeer, failed } = this.context;
    const onFailure = (error: unknown): void =>
      this.noteWait(held, `Container ${containerId} is waiting for the address of another: ${messageOf(error)}`);
    const onWaitOver = (): void => this.noteWait(held, undefined);
    return retry(timers, () => findPeer(index), { signal: held.signal, onFailure, onWaitOver }).catch(
      (error: unknown) => {
        if (held.signal.aborted || hasCode(error, "not-found")) return undefined;
        const message = `Container ${containerId} could not get the address of another: ${messageOf(error)}`;
        failed({ code: "FAILURE_CODE_EPOCH_BROKEN", message });
        return undefined;
      },
    );
  }

  private async fetch(source: number, request: Omit<PullRequest, "epochId">, held: HeldValue): Promise<void> {
    const from = await this.lookUp(source, held);
    if (!from) return held.drop();
    const { containerId, leaseMs, isShared, timers, network, failed } = this.context;
    const forMs = patienceInLeases.peer * leaseMs;
    const what = `a value of superstep ${request.ref.superstep} from container ${from.containerId} at ${from.dataAddress}`;
    const onFailure = (error: unknown): void =>
      this.noteWait(held, `Container ${containerId} is waiting for ${what}: ${messageOf(error)}.`);
    const onWaitOver = (): void => this.noteWait(held, undefined);
    const attempt = (): Promise<void> =>
      network.pull(from, { ...request, epochId: this.epoch.id }, held, isShared && request.how === "receive");
    try {
      await retry(timers, attempt, { signal: held.signal, forMs, onFailure, onWaitOver });
    } catch (error) {
      if (!held.signal.aborted && !hasCode(error, "not-found")) {
        // It counts as a failure, so that a job whose containers can never reach each other ends.
        const message =
          `Container ${containerId} could not pull ${what} for ${formatDuration(forMs)}: ${messageOf(error)}. ` +
          "Containers must be able to reach each other's ports: check each worker's --listen and --advertise.";
        failed({ code: "FAILURE_CODE_PEER_UNREACHABLE", message });
      }
      held.drop();
    }
  }

  private noteWait(held: HeldValue, reason: string | undefined): void {
    if (reason === undefined) this.waits.delete(held);
    else this.waits.set(held, reason);
    this.context.waiting(this.waits.values().next().value);
  }
}
