import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../../base/clock.js";
import { limits } from "../../../base/limits.js";
import { CallGate } from "./call-gate.js";

test("a team's call does not wait behind another's flood", async () => {
  const gate = new CallGate(systemClock);
  const order = [];
  const call = (team) => gate.run(team, {}, undefined, () => order.push(team));
  await Promise.all([...Array.from({ length: 1_000 }, () => call("flood")), call("calm"), call("calm")]);
  expect(order.slice(0, 3)).toEqual(["flood", "calm", "calm"]);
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

test("downloads past their limit wait for as long as any is read, and are refused once none is", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const gate = new CallGate(systemClock);
  const open = [];
  const refusals = [];
  const download = () =>
    gate.enter("ads", { isDownload: true }).then(
      (admission) => (admission.responding(), open.push(admission)),
      ({ code }) => refusals.push(code),
    );
  for (let n = 0; n < limits.openDownloads + 2; n++) void download();
  for (let reads = 0; reads < 5; reads++) {
    await vi.advanceTimersByTimeAsync(9_000);
    open[0].responding();
  }
  expect([open.length, refusals]).toEqual([limits.openDownloads, []]);
  open[0].close();
  await vi.advanceTimersByTimeAsync(11_000);
  await download();
  expect([open.length, refusals]).toEqual([limits.openDownloads + 1, ["too-large", "too-large"]]);
  open[1].close();
  await download();
  expect(open).toHaveLength(limits.openDownloads + 2);
});

test("calls that hang do not keep their team's others out, and one whose caller has gone is not worked on", async () => {
  const gate = new CallGate(systemClock);
  for (let n = 0; n < 20; n++) void gate.enter("ads", {});
  const abandoned = gate.run("ads", {}, AbortSignal.abort(), () => expect.unreachable());
  await expect(abandoned).rejects.toMatchObject({ code: "unavailable" });
  expect(await gate.run("ads", {}, undefined, () => "answered")).toBe("answered");
});
