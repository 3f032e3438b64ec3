import type { Process } from "./process.js";
import type { Scope } from "./scope.js";
import type { Refusal, StreamEnd } from "./stream.js";
import { leaseMs } from "./timers.js";

/** Where a replica listens. A restart puts another process there. */
export interface Address<Server extends Process> {
  readonly name: string;
  server: Server;
}

export type Outcome<Value> = { value: Value } | Refusal;
export type Reply<Value> = (outcome: Outcome<Value>) => void;

export interface Session<Server, Up, Down> {
  /** Runs in the server. */
  accept(server: Server, stream: StreamEnd<Down, Up>): void;
  opened?(stream: StreamEnd<Up, Down>): void;
  received(message: Down): void;
  /** Not called once the session's scope has closed. */
  ended(refusal: Refusal): void;
}

/** As sdk/rpc/link.ts: a client's connection to whichever replica answers. */
export class Link<Server extends Process> {
  private turn: number;

  constructor(
    private readonly client: Process,
    private readonly addresses: readonly Address<Server>[],
  ) {
    this.turn = client.world.random.between(0, addresses.length - 1);
  }

  session<Up, Down>(scope: Scope, session: Session<Server, Up, Down>): void {
    const { client } = this;
    this.reach(this.turn, this.addresses.length, (server, turn) => {
      if (!scope.isOpen) return;
      if (!server) return session.ended("unavailable");
      const { network, timeline } = client.world;
      const stream = network.open<Up, Down>(client, server);
      const forget = scope.onClose(() => stream.end());
      stream.received = session.received;
      stream.ended = (refusal) => {
        forget();
        if (refusal === "unavailable" && this.turn === turn) this.turn++;
        if (scope.isOpen) session.ended(refusal);
      };
      timeline.at(timeline.nowMs, () => session.accept(server, stream.peer), server);
      session.opened?.(stream);
    });
  }

  /** Tries each replica once. A request that has timed out may still be served. */
  call<Value>(
    serve: (server: Server, reply: Reply<Value>) => void,
    done: Reply<Value>,
    timeoutMs = leaseMs,
    left = this.addresses.length,
  ): void {
    const { client } = this;
    const { network, timeline } = client.world;
    this.reach(this.turn, this.addresses.length, (server, turn) => {
      if (!server) return done("unavailable");
      let isSettled = false;
      const settle: Reply<Value> = (outcome) => {
        if (isSettled) return;
        isSettled = true;
        if (outcome === "unavailable" && this.turn === turn) this.turn++;
        if (outcome === "unavailable" && left > 1) this.call(serve, done, timeoutMs, left - 1);
        else done(outcome);
      };
      const reply: Reply<Value> = (outcome) => {
        const isLost = network.isNoisy && client.world.random.chance(0.03);
        timeline.at(network.arrivalMs(server, client), () => settle(isLost ? "unavailable" : outcome), client);
      };
      timeline.at(network.arrivalMs(client, server), () => serve(server, reply), server);
      client.after(timeoutMs, () => settle("unavailable"));
    });
  }

  private reach(turn: number, left: number, then: (server: Server | undefined, turn: number) => void): void {
    if (left === 0) return then(undefined, turn);
    const { server } = this.addresses[turn % this.addresses.length]!;
    const { isMade, afterMs } = this.client.world.network.dial(this.client, server);
    if (isMade && afterMs === 0) then(server, (this.turn = turn));
    else this.client.after(afterMs + 1, () => this.reach(isMade ? turn : turn + 1, isMade ? left : left - 1, then));
  }
}
