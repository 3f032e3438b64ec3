import type { Epoch, Placement } from "../../../../proto/generated/index.js";
import type { Assignment } from "../../assignment.js";
import { Channel } from "./channel.js";
import { EpochPlane, type PlaneListener } from "./epoch-plane.js";
import { servePulls } from "./server.js";
import { gone, type Item } from "./shelf.js";
import { listen, type Endpoint, type Listening } from "./sockets.js";
import { passFor, tlsKeyFor, type PullRequest, type Wish } from "./wire.js";

export type PlaneAssignment = Pick<Assignment, "containerId" | "leaseMs" | "dataPlane">;

/** A container's server and its connections to the others, which outlast epochs. */
export class DataPlane {
  private listening!: Listening;
  private current: EpochPlane | undefined;
  /** By container. There are as many as there have been pulls at once. */
  private readonly idle = new Map<string, Channel[]>();

  private constructor(private readonly assignment: PlaneAssignment) {}

  static async start(assignment: PlaneAssignment): Promise<DataPlane> {
    const { containerId, leaseMs, dataPlane } = assignment;
    const plane = new DataPlane(assignment);
    const context = {
      pass: passFor(dataPlane.jobKey, containerId),
      leaseMs,
      unixSocket: () => plane.listening.unixSocket,
      find: (request: PullRequest) =>
        request.epochId === plane.current?.epoch.id ? plane.current.serve(request) : undefined,
    };
    plane.listening = await listen(
      dataPlane.listenHost,
      plane.doorsOf(containerId),
      (socket) => void servePulls(socket, context),
    );
    return plane;
  }

  /** Where the job's other containers reach this one. */
  get address(): string {
    return `${this.assignment.dataPlane.advertiseHost}:${this.listening.port}`;
  }

  /** From now on only this epoch is served. `isShared` if several threads may receive one value. */
  enter(epoch: Epoch, isShared: boolean, listener: PlaneListener): EpochPlane {
    const { containerId, leaseMs } = this.assignment;
    this.current?.close();
    for (const [id, channels] of this.idle) {
      if (epoch.placements.some((placement) => placement.containerId === id)) continue;
      for (const channel of channels) channel.close(gone());
      this.idle.delete(id);
    }
    const pull = this.pull.bind(this);
    return (this.current = new EpochPlane(epoch, { containerId, leaseMs, isShared, pull, ...listener }));
  }

  close(): void {
    this.current?.close();
    this.listening.close();
  }

  private async pull(from: Placement, request: Wish, item: Item, isShared: boolean): Promise<void> {
    const { containerId, dataAddress: address } = from;
    const { leaseMs, dataPlane } = this.assignment;
    const idle = this.idle.get(containerId) ?? this.idle.set(containerId, []).get(containerId)!;
    let channel = idle.pop();
    while (channel && !channel.isOpen) channel = idle.pop();
    channel ??= await Channel.open({
      address,
      ...this.doorsOf(containerId),
      pass: passFor(dataPlane.jobKey, containerId),
      silenceMs: leaseMs / 2,
    });
    try {
      await channel.pull(request, item, isShared);
    } finally {
      if (channel.isOpen) idle.push(channel);
    }
  }

  private doorsOf(containerId: string): Omit<Endpoint, "address"> {
    const { jobKey, transport, usesTls } = this.assignment.dataPlane;
    return {
      usesUnixSocket: transport !== "tcp",
      tlsKey: usesTls ? tlsKeyFor(jobKey, containerId) : undefined,
    };
  }
}
