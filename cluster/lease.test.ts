import { EventEmitter, once } from "node:events";
import { expect, test } from "vitest";
import { systemTimers } from "../base/retry.js";
import { holdLease } from "./lease.js";
import { createLogger } from "./telemetry/logging.js";

test("a replica that was frozen gives up its roles, even where the store would renew the lease", async () => {
  const leaseMs = 400;
  const znodes = { grantLease: async () => {}, renewLease: async () => true, revokeLease: async () => {} };
  const sessions = new EventEmitter();
  const stop = new AbortController();
  const options = {
    world: systemTimers,
    znodes,
    address: "here",
    leaseMs,
    log: createLogger("resource-manager", "silent"),
  };
  const held = holdLease(options, stop.signal, (leaseSession) => sessions.emit("begun", leaseSession));

  const [first] = await once(sessions, "begun");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, leaseMs);
  const [second] = await once(sessions, "begun");
  expect(first.signal.aborted).toBe(true);
  expect(second.lease).not.toBe(first.lease);
  stop.abort();
  await held.givenUp;
});
