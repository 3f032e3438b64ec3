import { expect, test, vi } from "vitest";
import { limits } from "../../base/limits.js";
import { runContainer } from "./launch.js";
import { Slots } from "./slots.js";

const released = { message: "was released", code: "FAILURE_CODE_STOPPED", lastLogLines: [] };
const context = { metrics: { gauge() {}, counters: () => ({}) }, jobs: { keepOnly() {} } };

vi.mock("./launch.js", () => ({
  runContainer: vi.fn(
    (_context, _granted, signal) => new Promise((resolve) => signal.addEventListener("abort", () => resolve(released))),
  ),
}));

test("a container that comes back into the plan is reported as ended, and launched only if it never was", async () => {
  const resources = { cores: 1, memoryBytes: 0 };
  const [first, second] = ["first", "second"].map((containerId) => ({ jobId: "job", containerId, resources }));
  const slots = new Slots(context, resources, () => undefined);
  const launched = () => runContainer.mock.calls.map(([, granted]) => granted.containerId);

  slots.follow([first, second]);
  slots.follow([]);
  expect(launched()).toEqual(["first"]);
  slots.follow([first, second]);
  await expect.poll(launched).toEqual(["first", "second"]);
  expect(slots.report().containers.map(({ exit }) => exit)).toEqual([released, null]);
});

test("a report fits in a message, however many containers have crashed and whatever they said", async () => {
  const crashed = {
    message: "x".repeat(5e6),
    code: "FAILURE_CODE_CRASH",
    lastLogLines: Array(10).fill("€".repeat(300)),
  };
  runContainer.mockResolvedValue(crashed);
  const resources = { cores: 1, memoryBytes: 0 };
  const slots = new Slots(context, { cores: 500, memoryBytes: 0 }, () => undefined);
  slots.follow(Array.from({ length: 500 }, (_, index) => ({ jobId: "job", containerId: `${index}`, resources })));
  await expect.poll(() => slots.report().containers.every(({ exit }) => exit)).toBe(true);
  expect(Buffer.byteLength(JSON.stringify(slots.report()))).toBeLessThan(limits.publicMessageBytes / 2);
  expect(slots.report().containers[0].exit.lastLogLines).toEqual(crashed.lastLogLines);
});

test("a share minds the reservations of the plan, and a later reservation lowers what its container is due", () => {
  runContainer.mockReset().mockImplementation((_context, _admitted, _signal, onStart) => {
    onStart({ pid: 1 });
    return new Promise(() => undefined);
  });
  const GiB = 2 ** 30;
  const [early, large, late] = [0, 5 * GiB, 0].map((memoryBytes, index) => ({
    ...{ jobId: "job", containerId: `${index}` },
    resources: { cores: 1, memoryBytes },
  }));
  const slots = new Slots(context, { cores: 4, memoryBytes: 8 * GiB }, () => undefined);
  slots.follow([early]);
  slots.follow([early, late, large]);
  expect(runContainer.mock.calls.map(([, { memoryBytes }]) => memoryBytes / GiB)).toEqual([2, 0.5, 5]);
  expect(slots.budgets().map(({ memoryBytes }) => memoryBytes / GiB)).toEqual([1, 0.5, 5]);
});
