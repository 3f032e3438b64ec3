// What a job starts ends with its container, also when it has left the container's session.
import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { eventually, isAlive, signal, untilGone } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

/** A job that starts `program` as an orphan in a session of its own, and a child with no environment. */
function daemonJob({ program = "sleep 600", then = "await new Promise(() => {})" } = {}) {
  const path = join(scratch(), "pids");
  const job = jobWith(
    `async load() {
      if (fs.existsSync("${path}")) return void (await new Promise(() => {}));
      const daemon = execFileSync("setsid", ["sh", "-c", ${JSON.stringify(`${program} >/dev/null 2>&1 & echo $!`)}]);
      const child = spawn("/bin/sleep", ["600"], { detached: true, stdio: "ignore", env: {} });
      fs.writeFileSync("${path}.new", JSON.stringify([process.pid, Number(daemon), child.pid]));
      fs.renameSync("${path}.new", "${path}");
      ${then};
    }`,
    `import { execFileSync, spawn } from "node:child_process";`,
  );
  async function started() {
    await eventually("the daemons", () => existsSync(path));
    const [container, ...daemons] = JSON.parse(readFileSync(path, "utf8"));
    onTestFinished(() => daemons.filter(isAlive).forEach((pid) => signal(pid, "SIGKILL")));
    return { container, daemons };
  }
  return { job, started };
}

describe.runIf(process.platform === "linux")("a TypeScript job's daemons", () => {
  const cluster = clusterForSuite({ workers: [4] });
  const small = { containers: 1, partitions: 1 };

  test("end though they have neither their parent nor their environment", async () => {
    const { job, started } = daemonJob({ program: "env -i TITLE=changed sleep 600" });
    const { jobId } = await cluster.client.submit(job, small);
    const { daemons } = await started();
    await cluster.client.cancel(jobId);
    await untilGone(daemons);
    expect(daemons.filter(isAlive)).toEqual([]);
  });

  test("end when the job is cancelled, and those of others go on", async () => {
    const [first, second] = [daemonJob(), daemonJob()];
    const { jobId } = await cluster.client.submit(first.job, small);
    const other = await cluster.client.submit(second.job, small);
    const stranger = spawn("sleep", ["600"], { detached: true, stdio: "ignore" });
    onTestFinished(() => void stranger.kill());
    const [{ daemons }, spared] = [await first.started(), await second.started()];
    expect(daemons.filter(isAlive)).toHaveLength(2);
    await cluster.client.cancel(jobId);
    await untilGone(daemons);
    expect([stranger.pid, ...spared.daemons].filter(isAlive)).toHaveLength(3);
    await cluster.client.cancel(other.jobId);
  });

  test.for(["", "process.exit(3)"])("end when the container is done or exits (%#)", async (then) => {
    const { job, started } = daemonJob({ then });
    const { jobId } = await cluster.client.submit(job, small);
    await untilGone((await started()).daemons);
    expect((await cluster.client.cancel(jobId)).state).toBe(then ? "CANCELLED" : "SUCCEEDED");
  });

  test("end when the container is killed", async () => {
    const { job, started } = daemonJob();
    const { jobId } = await cluster.client.submit(job, small);
    const { container, daemons } = await started();
    signal(container, "SIGKILL");
    await untilGone([daemons[0]]);
    expect((await cluster.client.cancel(jobId)).state).toBe("CANCELLED");
  });

  test("count against --memory", async () => {
    const program = `"${process.execPath}" -e 'const held = Buffer.alloc(3e8, 1); setInterval(() => held, 1000)'`;
    const { job, started } = daemonJob({ program });
    const { jobId } = await cluster.client.submit(job, { ...small, memoryBytes: 256 * 2 ** 20 });
    await untilGone((await started()).daemons);
    const exit = await cluster.logged((entry) => entry.jobId === jobId && entry.msg.startsWith("The container "));
    expect(exit.msg).toContain("ran out of memory");
    await cluster.client.cancel(jobId);
  });

  test("end when `run`, and so their worker, is killed", async () => {
    const { job, started } = daemonJob();
    const run = startCommand(["run", job, "--containers", 1, "--partitions", 1], { env: { TMPDIR: scratch() } });
    const { daemons } = await started();
    expect(daemons.filter(isAlive)).toHaveLength(2);
    signal(run.pid, "SIGKILL");
    await untilGone(daemons);
  });
});
