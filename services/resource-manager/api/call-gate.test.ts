import { expect, test } from "vitest";
import { systemClock } from "../../../base/clock.js";
import { limits } from "../../../base/limits.js";
import { CallGate } from "./call-gate.js";

test("a team's call does not wait behind another's flood", async () => {
  const gate = new CallGate(systemClock);
  const order = [];
  const call = (team) => gate.run(team, {}, undefined, () => order.push(team));
  await Promise.all([...Array.from({ length: 1_000 }, () => call("flood")), call("calm"), call("calm")]);
  expect(order.slice(0, 4)).toEqual(["flood", "calm", "flood", "calm"]);
});

test("a call past the limit is refused before any that waits has begun, and only for its own team", async () => {
  const gate = new CallGate(systemClock);
  let begun = 0;
  const call = (team) => gate.run(team, {}, undefined, () => ++begun);
  const calls = Array.from({ length: limits.openCalls }, () => call("flood"));
  await expect(call("flood")).rejects.toThrow(`Team flood may have at most ${limits.openCalls} calls open.`);
  expect(await call("calm")).toBeLessThan(5);
  await Promise.all(calls);
  expect(await call("flood")).toBe(limits.openCalls + 2);
});

test("downloads count only while they are open, so a burst of short ones passes", async () => {
  const gate = new CallGate(systemClock);
  const many = (count, make) => Promise.all(Array.from({ length: count }, make));
  await many(10 * limits.openDownloads, () => gate.run("ads", { downloads: 1 }, undefined, () => undefined));
  const stalled = await many(limits.openDownloads, async () => {
    const admission = await gate.enter("ads", { downloads: 1 });
    admission.endTurn();
    return admission;
  });
  await expect(gate.enter("ads", { downloads: 1 })).rejects.toMatchObject({ code: "too-large" });
  expect(await gate.run("ads", {}, undefined, () => "answered")).toBe("answered");
  stalled[0].close();
  expect(await gate.run("ads", { downloads: 1 }, undefined, () => "answered")).toBe("answered");
});

test("calls that hang do not keep their team's others out, and one whose caller has gone is not worked on", async () => {
  const gate = new CallGate(systemClock);
  for (let n = 0; n < 20; n++) void gate.enter("ads", {});
  const abandoned = gate.run("ads", {}, AbortSignal.abort(), () => expect.unreachable());
  await expect(abandoned).rejects.toMatchObject({ code: "unavailable" });
  expect(await gate.run("ads", {}, undefined, () => "answered")).toBe("answered");
});
