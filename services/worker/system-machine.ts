// The real machine: forked processes, and a private scratch folder with a folder for each job.
import { fork } from "node:child_process";
import { randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { systemClock } from "../../base/clock.js";
import { LockstepError } from "../../base/errors.js";
import { programPath } from "../../base/package-files.js";
import { findPackage, layOutBundles } from "../../cluster/bundle-folder.js";
import { ownRegionalSettings } from "../../cluster/job-environment.js";
import { makeScratchFolder } from "../../cluster/private-folder.js";
import type { ContainerMessage } from "../../container/assignment.js";
import { markByLimit, ProcessSampler, ProcessTree, treeVariable, wordsOf } from "../../container/process-tree.js";
import { s3Variables } from "../../io/storage/s3-client.js";
import { findMemoryCgroup } from "./cgroup.js";
import { jobFolderAt } from "./command/instance-folder.js";
import { processExit, type Machine, type ProcessHandle, type ProcessListener, type Program } from "./machine.js";

const zoneFolders = ["/usr/share/zoneinfo", "/etc/zoneinfo"];
/** A child that has escaped the process tree may hold the pipes open. */
const lastLinesWaitMs = 200;

const sampler = new ProcessSampler();

const isBarrierCommand = (pid: number): boolean =>
  wordsOf(pid, "cmdline").slice(1, 3).join() === `${programPath("cli")},barrier`;

function spawn(program: Program, env: NodeJS.ProcessEnv, listener: ProcessListener): ProcessHandle {
  const mark = String(randomInt(2 ** 32, 2 ** 48));
  const child = fork(programPath(program), [], {
    env: { ...env, [treeVariable]: mark },
    execArgv: [],
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "ipc"],
  });
  let { pid } = child;
  const tree = new ProcessTree(mark);
  if (pid !== undefined) {
    tree.addGroup(pid);
    sampler.noteStarted(pid);
  }
  const marked = pid === undefined ? Promise.resolve() : markByLimit(pid, mark);

  for (const pipe of ["stdout", "stderr"] as const) {
    child[pipe]
      ?.setEncoding("utf8")
      .on("data", (text: string) => listener.printed(pipe, text))
      .on("error", () => undefined);
  }
  child.on("message", (message: ContainerMessage) => {
    if (message.kind === "command-started") tree.addGroup(message.pid);
    // The process must have its mark before it is given a job, whose children inherit it.
    else if (message.kind === "ready") void marked.then(() => listener.received(message));
    else listener.received(message);
  });
  child.on("error", (error) => {
    if (child.pid === undefined) listener.exited({ kind: "not-started", error });
  });
  child.once("exit", (status, signal) => {
    pid = undefined;
    const closed = new Promise((resolve) => child.once("close", resolve));
    void tree
      .kill()
      .then(() => systemClock.waitAtMost(lastLinesWaitMs, closed))
      .then(() => listener.exited(processExit(status, signal)));
  });

  /** Neither a supervisor nor a waiting `lockstep barrier` counts against a command. */
  const isOverhead = (member: number): boolean =>
    program === "supervisor" && (member === child.pid || isBarrierCommand(member));
  return {
    get pid() {
      return pid;
    },
    send(message) {
      if (child.connected) child.send(message, () => undefined);
    },
    terminate: () => void child.kill("SIGTERM"),
    kill: () => void tree.kill(),
    async residentBytes() {
      const counted = tree.members(await sampler.next()).filter((member) => !isOverhead(member.pid));
      return counted.reduce((sum, member) => sum + member.residentBytes(), 0);
    },
  };
}

function resolvePackage(name: string, packageFolders: readonly string[]): string {
  const found = findPackage(name, packageFolders);
  if (found) return found;
  throw new LockstepError(
    "invalid",
    `the worker cannot resolve the external package ${name}. Install it where every worker starts`,
  );
}

/** Makes the worker's scratch folder in `workFolder`. Jobs' external packages are looked for from `packageFolders`. */
export async function openSystemMachine(workFolder: string, packageFolders: readonly string[]): Promise<Machine> {
  const regionalSettings = ownRegionalSettings();
  const root = await makeScratchFolder(workFolder, "worker");
  return {
    env: process.env,
    s3Variables: s3Variables(),
    regionalSettings,
    cgroup: findMemoryCgroup(),
    hasTimeZoneData: (timeZone) => zoneFolders.some((folder) => existsSync(join(folder, timeZone))),
    spawn,
    async makeJobFolder(jobId, bundles, externals) {
      const packages = new Map(externals.map((name) => [name, resolvePackage(name, packageFolders)]));
      // A cleaner of temporary files may have removed the folder of a worker that was idle.
      await mkdir(root.path, { recursive: true });
      const path = await mkdtemp(join(root.path, `${jobId}-`));
      await layOutBundles(path, bundles, packages);
      return jobFolderAt(path);
    },
    close: () => root.remove(),
  };
}
