import { MessageChannel, Worker } from "node:worker_threads";
import { expect, onTestFinished, test, vi } from "vitest";
import { programPath } from "../base/package-files.js";
import { systemWorld } from "../cluster/world.js";
import { freePorts } from "../test/support/ports.js";
import { openPullNetwork } from "./data-plane/pull-client.js";
import { runWarmUpJob } from "./warm-up.js";

test("the made-up job comes through on a real thread, without a service or storage, and stops listening", async () => {
  const thread = new Worker(programPath("job-thread"), { execArgv: [] });
  onTestFinished(() => thread.terminate());
  const { port1: own, port2: port } = new MessageChannel();
  const warmUp = { syncBarriers: [`127.0.0.1:${(await freePorts(1))[0]}`], leaseMs: 60_000 };
  thread.postMessage({ warmUp, credentials: { token: "" }, port }, [port]);
  let close;
  const platform = {
    world: { clock: systemWorld.clock, random: systemWorld.random },
    env: {},
    pid: process.pid,
    startThread: () => own,
    channel: () => Object.values({ ...new MessageChannel() }),
    async openPullNetwork(...given) {
      const network = await openPullNetwork(...given);
      close = vi.spyOn(network, "close");
      return network;
    },
  };
  expect(await runWarmUpJob(platform, warmUp.leaseMs)).toBe(true);
  expect(close).toHaveBeenCalledOnce();
});
