import { mkdir, mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { barrierSocketVariable, groupAndIndexOf, instanceOf } from "../../../sdk/commands/names.js";
import type { Traceparent } from "../../common/traceparent.js";
import type { CommandAssignment } from "../assignment.js";
import { programPath } from "../../../sdk/package-files.js";
import { commandEnv } from "../container-env.js";
import type { JobFolder } from "../job-folders.js";
import { KeeperProcess } from "./keeper-process.js";
import { findMadeFiles, takeSnapshot, type MadeFiles } from "./made-files.js";

export interface CommandLaunch {
  readonly job: JobFolder;
  readonly containerId: string;
  /** The container's own span. */
  readonly span: Traceparent;
  readonly leaseMs: number;
}

export interface StartedCommand {
  readonly keeper: KeeperProcess;
  /** Call it once the keeper has ended. */
  readonly findFiles: () => Promise<MadeFiles>;
  readonly removeFolder: () => Promise<void>;
}

const shellQuoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** The worker may have been started by a path, and the job may have Node settings that are not meant for this. */
async function installCli(folder: string): Promise<void> {
  const script = `#!/bin/sh\nNODE_OPTIONS= exec ${shellQuoted(process.execPath)} ${shellQuoted(programPath("cli"))} "$@"\n`;
  await mkdir(folder);
  await writeFile(join(folder, "lockstep"), script, { mode: 0o755 });
}

/** Lays out one instance's folder, and starts the process that will run its command. */
export async function startCommand(launch: CommandLaunch, signal: AbortSignal): Promise<StartedCommand | undefined> {
  const { job, containerId, span, leaseMs } = launch;
  const { spec, jobId } = job.submission;
  const { groups, stopGraceMs } = spec.commands!;
  const { group: name, index } = groupAndIndexOf(instanceOf(containerId));
  const group = groups.find((each) => each.name === name)!;
  const env = commandEnv(spec, group);

  const folder = await realpath(await mkdtemp(join(job.folder, "instance-")));
  // What a command has made impossible to remove goes no further than the worker's own folder.
  const removeFolder = (): Promise<void> =>
    rm(folder, { recursive: true, force: true, maxRetries: 3 }).catch(() => undefined);
  const [workFolder, bin, socket] = [join(folder, "work"), join(folder, "bin"), join(folder, "barrier")];
  const command: CommandAssignment = {
    words: group.command,
    workFolder,
    socket,
    stopGraceMs: stopGraceMs!,
    env: {
      ...env,
      PATH: [bin, env.PATH ?? "/usr/local/bin:/usr/bin:/bin"].join(delimiter),
      LOCKSTEP_JOB_ID: jobId,
      LOCKSTEP_GROUP: name,
      LOCKSTEP_INDEX: String(index),
      LOCKSTEP_GROUP_SIZE: String(group.instances),
      TRACEPARENT: span,
      [barrierSocketVariable]: socket,
    },
  };
  let keeper: KeeperProcess | undefined;
  try {
    await installCli(bin);
    await job.commandFiles.copyInto(workFolder, group, signal);
    const given = await takeSnapshot(workFolder);
    if (signal.aborted) return undefined;
    keeper = new KeeperProcess(command, leaseMs);
    const instances = groups.reduce((sum, each) => sum + each.instances, 0);
    return { keeper, findFiles: () => findMadeFiles(workFolder, given, instances), removeFolder };
  } finally {
    if (!keeper) void removeFolder();
  }
}
