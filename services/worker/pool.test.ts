import { expect, onTestFinished, test, vi } from "vitest";
import { ContainerProcess } from "./container-process.js";
import { Pool } from "./pool.js";

vi.mock("./container-process.js", () => ({
  ContainerProcess: vi.fn(function () {
    return { ready: Promise.resolve(), ended: Promise.resolve(), tell() {} };
  }),
}));

test("spares that keep dying are not started for ever", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  new Pool({ credentials: { token: "" } }, 1);
  await vi.advanceTimersByTimeAsync(3_600_000);
  expect(ContainerProcess).toHaveBeenCalledTimes(11);
});
