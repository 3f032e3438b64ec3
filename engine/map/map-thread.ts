// A thread of a map job over all its epochs: `setup`, a runner for each epoch, and `teardown`.
import { systemClock } from "../../base/clock.js";
import { call } from "../runtime/call.js";
import type { Host } from "../runtime/host.js";
import { callFailure } from "../runtime/job-failure.js";
import type { Report } from "../runtime/report.js";
import type { CallerContext } from "./caller.js";
import { settingsOf, type MapJob } from "./definition.js";
import type { MapSettings, Order } from "./messages.js";
import { RowSchema } from "./row-schema.js";
import { RowSource } from "./row-source.js";
import { Runner, type RunnerLink } from "./runner.js";

/** A job that fails aborts its calls. They have this long to end before `teardown`. */
const abortedCallsMs = 2_000;

export class MapThread {
  readonly settings: MapSettings;
  /** Undefined before `setup` and after `teardown`. */
  private context: CallerContext | undefined;
  private runner: Runner | undefined;
  private takeOrder: ((order: Order) => void) | undefined;

  constructor(
    private readonly job: MapJob,
    private readonly host: Host,
    private readonly noteCalls?: CallerContext["noteCalls"],
  ) {
    this.settings = settingsOf(job);
  }

  /** Runs `setup` unless it has run. Of its report only the warnings count, since the threads are not fixed. */
  async setUp(): Promise<Report[]> {
    if (this.context) return [];
    const { job, host, settings, noteCalls } = this;
    const source = new RowSource(host, job.row && (await RowSchema.of(job.row)));
    const { value: resource, report } = await call(host, { fn: "setup", superstep: 0 }, {}, (ctx) => job.setup?.(ctx));
    this.context = { job, settings, host, clock: host.clock ?? systemClock, source, resource, noteCalls };
    return report?.warnings ? [{ partition: 0, warnings: report.warnings }] : [];
  }

  async tearDown(): Promise<void> {
    const { context } = this;
    this.context = undefined;
    try {
      if (context) await this.job.teardown?.(context.resource);
    } catch (thrown) {
      throw callFailure({ fn: "teardown", superstep: 0 }, thrown, 1);
    }
  }

  /** Works until the master orders the end. `watched` waits for what the job's code has left running. */
  async run(link: RunnerLink, watched: (work: () => Promise<void>) => Promise<void>): Promise<void> {
    const early: Order[] = [];
    this.takeOrder = (order) => void early.push(order);
    // The watch may begin a turn later, and must see the thread as it is without a runner.
    await watched(async () => {
      const runner = new Runner(this.context!, link, this.runner);
      this.runner = runner;
      if (!link.signal.aborted) this.takeOrder = (order) => runner.take(order);
      for (const order of early) runner.take(order);
      await runner.finished;
      await this.context!.clock.waitAtMost(abortedCallsMs, Promise.all(runner.slotsEnded));
      await this.tearDown();
    });
    link.tell(this.runner!.lastNews());
  }

  take(order: Order): void {
    this.takeOrder!(order);
  }
}
