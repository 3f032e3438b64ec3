import { readdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { lockstep, startCommand } from "../support/command.js";
import { descendantsOf, isAlive, signal, untilGone } from "../support/processes.js";
import { scratch } from "../support/scratch.js";

const dozenLines = `import { iterative } from "lockstep";

export default iterative({
  init: () => ({ model: { inside: 0, throws: 0 } }),
  compute: (_data, _model, ctx) => Array.from({ length: 1000 }).filter(() => Math.hypot(ctx.random(), ctx.random()) < 1).length,
  combine: (a, b) => a + b,
  update(total, { model }, ctx) {
    const next = { inside: model.inside + total, throws: model.throws + 1000 * ctx.partitions };
    return ctx.superstep === 9 ? { result: (4 * next.inside) / next.throws } : { model: next };
  },
});
`;

test("a job outside the checkout runs through `cluster` and `submit`, with each service in its own process", async () => {
  const cwd = scratch({ "pi.ts": dozenLines });
  const temporary = scratch();
  const cluster = startCommand(["cluster", "--workers", 2, "--cores", 1, "--json"], {
    env: { TMPDIR: temporary, XDG_STATE_HOME: scratch() },
  });
  onTestFinished(() => void signal(cluster.pid, "SIGKILL"));
  const { address, token, processes } = JSON.parse((await cluster.printed(/^\{"address.*\n/))[0]);
  expect(processes.map(({ service }) => service)).toEqual([
    "sync-barrier",
    "resource-manager",
    "application-master",
    "worker",
    "worker",
  ]);
  expect(new Set(processes.map(({ pid }) => pid).filter(isAlive)).size).toBe(5);

  const env = { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token };
  const jobId = (await lockstep(["submit", "pi.ts", "--containers", 2], { cwd, env })).stdout.trim();
  const watched = await lockstep(["watch", jobId], { env });
  expect(Number(watched.stdout)).toBeCloseTo(Math.PI, 1);
  expect((await lockstep(["run", "pi.ts"], { cwd })).stdout).toBe(watched.stdout);
  expect((await lockstep(["status", jobId], { env })).stdout).toMatch(/^name +pi\nstate +SUCCEEDED\nsupersteps +10$/m);
  expect(await lockstep(["status", "job-none"], { env })).toMatchObject({
    status: 2,
    stderr: "There is no job job-none.\n",
  });
  expect(await lockstep(["status", jobId], { env: { ...env, LOCKSTEP_TOKEN: "wrong" } })).toMatchObject({
    status: 2,
    stderr: "The token is wrong.\n",
  });

  expect(cluster.output.stderr, "A cluster with nothing wrong logs nothing.").not.toContain('"level"');

  const family = descendantsOf(cluster.pid);
  signal(cluster.pid, "SIGINT");
  expect((await cluster.ended).status).toBe(0);
  await untilGone(family);
  expect(readdirSync(temporary)).toEqual([]);
});
