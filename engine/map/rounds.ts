// A container's part in the supersteps of a map job. It passes each release's orders to its threads, and a moment later
// brings whatever news they have sent. It never waits for a thread, so a long call holds no superstep up.
import type { Clock } from "../../base/clock.js";
import { Notifier } from "../../base/scope.js";
import type { Subtree } from "../runtime/combine-tree.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { roundMsFor, type News, type Order } from "./messages.js";

/** Threads are numbered through all containers of the epoch, each of which has as many. */
export type Orders = [thread: number, order: Order][];
export type AllNews = [thread: number, news: News][];

export class Rounds {
  private news: AllNews = [];
  private readonly busy = new Set<number>();
  private readonly changes = new Notifier();
  private readonly firstThread: number;

  /** `place` is the container's among those of the epoch. */
  constructor(
    private readonly clock: Clock,
    private readonly place: number,
    private readonly containers: number,
    private readonly threads: readonly ((order: Order) => void)[],
  ) {
    this.firstThread = place * threads.length;
    for (const own of threads.keys()) this.busy.add(own);
  }

  /** Takes news from one of the container's own threads, which count from 0. */
  hear(own: number, news: News): void {
    this.news.push([this.firstThread + own, news]);
    if (news.isIdle) this.busy.delete(own);
    else this.busy.add(own);
    this.changes.notify();
  }

  async step(release: Uint8Array): Promise<Subtree<Uint8Array>[]> {
    for (const [thread, order] of decodeValue(release) as Orders) {
      const own = thread - this.firstThread;
      if (!this.threads[own]) continue;
      this.busy.add(own);
      this.threads[own](order);
    }
    const hasNoMoreToSay = (): boolean => this.busy.size === 0 && this.news.length > 0;
    await this.changes.waitUntil(hasNoMoreToSay, this.clock, roundMsFor(this.containers));
    const value = encodeValue(this.news, "news");
    this.news = [];
    return [{ first: this.place, count: 1, value }];
  }
}
