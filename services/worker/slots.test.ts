import { expect, test, vi } from "vitest";
import { runContainer } from "./launch.js";
import { Slots } from "./slots.js";

const released = { cause: "was released", code: "FAILURE_CODE_STOPPED", lastLogLines: [] };

vi.mock("./launch.js", () => ({
  runContainer: vi.fn(
    (_context, _granted, signal) => new Promise((resolve) => signal.addEventListener("abort", () => resolve(released))),
  ),
}));

test("a container that comes back into the plan is reported as ended, and launched only if it never was", async () => {
  const resources = { cores: 1, memoryBytes: 0 };
  const [first, second] = ["first", "second"].map((containerId) => ({ jobId: "job", containerId, resources }));
  const context = { metrics: { gauge() {}, counters: () => ({}) }, folders: { keepOnly() {} } };
  const slots = new Slots(context, resources, () => undefined);
  const launched = () => runContainer.mock.calls.map(([, granted]) => granted.containerId);

  slots.follow([first, second]);
  slots.follow([]);
  expect(launched()).toEqual(["first"]);
  slots.follow([first, second]);
  await expect.poll(launched).toEqual(["first", "second"]);
  expect(slots.report().containers.map(({ exit }) => exit)).toEqual([released, null]);
});
