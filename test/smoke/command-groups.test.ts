import { expect, test } from "vitest";
import { inCheckout, lockstep } from "../support/command.js";
import { scratch } from "../support/scratch.js";

test("`lockstep run` runs the example of command groups", async () => {
  const options = ["--env", `SHARED=${scratch()}`, "--env", "BELOW=1000", "--json"];
  const { status, stderr, json } = await lockstep(["run", inCheckout("examples/command-groups/job.yaml"), ...options]);
  expect(stderr).toContain("[reporter-0] There are 168 primes below 1000.");
  expect(stderr).toContain("succeeded with 4 of 4 instances finished, 0 failures.");
  expect(json).toMatchObject({ name: "primes", failures: 0, result: { instances: 4, succeeded: 4, failed: [] } });
  expect(status).toBe(0);
});
