import type { Epoch, Failure, Placement } from "../../../../proto/generated/index.js";
import { isRelease, type Ticket } from "../../../../sdk/engine/exchange.js";
import { hasCode, messageOf } from "../../../../sdk/errors.js";
import { formatDuration } from "../../../../sdk/quantities.js";
import { whileUnavailable } from "../../../../sdk/rpc/retry.js";
import { patienceInLeases } from "../../../common/failure-table.js";
import { homesOf, placeInTree, suitsFiles } from "./homes.js";
import { MemoryFile, type FileAddress } from "./memory-file.js";
import { Shelf, type Item } from "./shelf.js";
import type { PullRequest, Wish } from "./wire.js";

export interface PlaneListener {
  /** Why a pull waits, or nothing once none does. */
  readonly waiting: (reason: string | undefined) => void;
  /** The epoch cannot go on. */
  readonly failed: (failure: Failure) => void;
}

export interface PlaneContext extends PlaneListener {
  readonly containerId: string;
  readonly leaseMs: number;
  readonly isShared: boolean;
  readonly pull: (from: Placement, request: Wish, item: Item, isShared: boolean) => Promise<void>;
}

/** A container's share of one epoch's data plane: what it holds, and from whom it pulls what it lacks. */
export class EpochPlane {
  readonly homes: ReadonlyMap<number, number>;
  /** For each holder here, how to have its thread make what a ticket's recipe describes. */
  readonly makers = new Map<number, (ticket: Ticket) => void>();
  /** Tells a thread here that a value of this superstep is held for others, so that it says when the next starts. */
  onRelay: ((superstep: number) => void) | undefined;
  private readonly home: number;
  private readonly isOnOneMachine: boolean;
  private readonly shelf = new Shelf();
  private readonly waits = new Map<Item, string>();

  constructor(
    readonly epoch: Epoch,
    private readonly context: PlaneContext,
  ) {
    this.homes = homesOf(epoch);
    this.isOnOneMachine = suitsFiles(epoch);
    this.home = epoch.placements.findIndex(({ containerId }) => containerId === context.containerId);
  }

  /** Called when a superstep starts. All who were waited for are then done with the values of earlier ones. */
  advance(superstep: number): void {
    this.shelf.advance(superstep);
  }

  /** Whatever waits for a value rejects as "not-found". */
  close(): void {
    this.shelf.advance(Infinity);
  }

  put(ticket: Ticket, bytes: Uint8Array): void {
    this.shelf.itemOf(ticket).put(bytes);
  }

  putFile(ticket: Ticket, address: FileAddress): void {
    const [item, file] = [this.shelf.itemOf(ticket), MemoryFile.open(address)];
    if (file) item.putFile(file);
    else item.drop();
  }

  /** The item for another container's pull. No thread here may know of it, as when this container only passes it on. */
  serve(request: Pick<PullRequest, "ticket" | "how">): Item {
    const { holder, superstep } = request.ticket;
    if (this.homes.get(holder) !== this.home) this.onRelay?.(superstep);
    return this.find(request);
  }

  /** The item for a pull. The first to ask sets it coming. */
  private find({ ticket, how }: Pick<PullRequest, "ticket" | "how">): Item {
    const item = this.shelf.itemOf(ticket);
    if (item.isOrdered || item.signal.aborted) return item;
    item.isOrdered = true;
    const origin = this.homes.get(ticket.holder)!;
    const source = how === "take" ? origin : placeInTree(this.epoch, origin, this.home).parent!;
    if (origin !== this.home) void this.fetch(this.epoch.placements[source]!, { ticket, how }, item);
    else if (ticket.recipe) this.makers.get(ticket.holder)!(ticket);
    return item;
  }

  /** Bytes for a thread: its own, or in shared memory. Undefined if they will never come. */
  async obtain(request: Pick<PullRequest, "ticket" | "how">): Promise<Uint8Array | undefined> {
    try {
      return await this.handOver(request);
    } catch (error) {
      const what = `Container ${this.context.containerId} lost a value of superstep ${request.ticket.superstep}.`;
      // A partial barrier drops a model when it goes on, whoever has yet to pull it.
      const isLate = this.epoch.quorum > 0 && request.how === "receive";
      if (!hasCode(error, "not-found"))
        this.context.failed({ code: "FAILURE_CODE_PEER_UNREACHABLE", message: `${what} ${messageOf(error)}` });
      else if (!isLate)
        this.context.failed({ code: "FAILURE_CODE_EPOCH_BROKEN", message: `${what} Its source no longer had it.` });
      return undefined;
    }
  }

  private handOver(request: Pick<PullRequest, "ticket" | "how">): Promise<Uint8Array> {
    const item = this.find(request);
    const { isShared } = this.context;
    const { hasChildren } = placeInTree(this.epoch, this.homes.get(request.ticket.holder)!, this.home);
    // A `compute` that is tried again fetches the model anew, if it is near.
    const isNeededAgain = isShared || hasChildren || (this.isOnOneMachine && isRelease(request.ticket));
    return request.how === "receive" && isNeededAgain ? item.copy(isShared) : item.takeAway();
  }

  private async fetch(from: Placement, request: Pick<PullRequest, "ticket" | "how">, item: Item): Promise<void> {
    const { containerId, leaseMs, isShared, pull, failed } = this.context;
    const forMs = patienceInLeases.peer * leaseMs;
    const what = `a value of superstep ${request.ticket.superstep} from container ${from.containerId} at ${from.dataAddress}`;
    const waiting = (cause: string | undefined): void =>
      this.noteWait(item, cause && `Container ${containerId} is waiting for ${what}: ${cause}.`);
    const attempt = (): Promise<void> =>
      pull(from, { ...request, epochId: this.epoch.id }, item, isShared && request.how === "receive");
    try {
      await whileUnavailable(attempt, { signal: item.signal, forMs, waiting });
    } catch (error) {
      if (!item.signal.aborted && !hasCode(error, "not-found")) {
        // It counts as a failure, so that a job whose containers can never reach each other ends.
        const message =
          `Container ${containerId} could not pull ${what} for ${formatDuration(forMs)}: ${messageOf(error)}. ` +
          "Containers must be able to reach each other's ports: check each worker's --listen and --advertise.";
        failed({ code: "FAILURE_CODE_PEER_UNREACHABLE", message });
      }
      item.drop();
    }
  }

  private noteWait(item: Item, reason: string | undefined): void {
    if (reason === undefined) this.waits.delete(item);
    else this.waits.set(item, reason);
    this.context.waiting(this.waits.values().next().value);
  }
}
