// Every command of `lockstep`, with its arguments and flags.
import type { Command } from "commander";
import { hideUrlPasswords } from "../base/wording.js";
import { serviceNames } from "../cluster/service-names.js";
import type { BundleFlags } from "./commands/bundle.js";
import type { ClusterFlags } from "./commands/cluster.js";
import type { HealthFlags } from "./commands/health.js";
import type { RemoteName } from "./commands/remote.js";
import type { RunFlags } from "./commands/run.js";
import { inspectBrkOption, inspectOption } from "./inspect-flags.js";
import { addJobFlags, addResumeFlags } from "./job-flags.js";
import { integer, jobStates, list, location, pairs, path } from "./parse-values.js";
import { httpListenSetting, logLevelSetting, serviceSettings, setting, shared } from "./service-flags.js";
import type { ServiceFlags } from "./service-flags.js";

const job = ["<job>", "a job file (TypeScript, JavaScript or YAML), or the name of a built-in"] as const;
const json = ["--json", "print one line of JSON"] as const;
const wait = ["--wait", "follow the job to its end, and print its result"] as const;

/** Each command's code is imported when it runs, so that none pays for loading the others. */
export function addCommands(program: Command): void {
  const onCluster = (name: RemoteName, description: string): Command =>
    program
      .command(name)
      .description(description)
      .action(async function () {
        await (await import("./commands/remote.js")).callCluster(name, this.args[0] ?? "", this.opts());
      });
  const onJob = (name: RemoteName, description: string): Command => onCluster(name, description).argument("<job-id>");

  program.configureOutput({ outputError: (message, write) => write(hideUrlPasswords(message)) });
  // Every user of the machine can read a command line, so one that may hold a password is replaced.
  program.hook("preAction", (_program, command) => {
    if (["env", "redis"].some((name) => command.getOptionValueSource(name) === "cli")) {
      process.title = `lockstep ${command.name()}`;
    }
  });

  addJobFlags(program.command("run"))
    .description("run a job on a private cluster")
    .argument(...job)
    .option(...json)
    .option("--explain", "at the end, say where the time went")
    .addOption(inspectOption)
    .addOption(inspectBrkOption)
    .addOption(shared.redis)
    .addOption(shared.lease)
    .addOption(shared.workDir)
    .addOption(logLevelSetting("print the services' logs as JSON, from this level up"))
    .action(async (name: string, flags: RunFlags) => (await import("./commands/run.js")).run(name, flags));

  program
    .command("cluster")
    .description("run a cluster on this machine, with each service in its own process")
    .option("--workers <n>", "how many workers", integer(1, 256), 1)
    .addOption(shared.cores)
    .option("--port <n>", "the resource-manager's port (default: a free one)", integer(1, 2 ** 16 - 1))
    .option(
      "--data <dir>",
      "keep jobs here, and resume them at the next start (default: in ~/.local/state/lockstep)",
      path,
    )
    .option(...json)
    .addOption(shared.teams)
    .addOption(shared.redis)
    .addOption(shared.retention)
    .addOption(shared.traceUrl)
    .addOption(shared.lease)
    .addOption(logLevelSetting().default("warn"))
    .action(async (flags: ClusterFlags) => (await import("./commands/cluster.js")).cluster(flags));

  addJobFlags(onCluster("submit", "send a job to LOCKSTEP_ADDRESS, with LOCKSTEP_TOKEN"))
    .argument(...job)
    .option(...wait)
    .option(...json);

  const resume = onJob("resume", "start a new job from the last commit of a failed or cancelled one").option(...json);
  addResumeFlags(resume).option(...wait);

  onJob("status", "print a job's status").option(...json);
  onJob("watch", "follow a job to its end").option(...json);
  onJob("result", "print a job's result").option(...json);
  onJob("records", "wait for a job, and print the records of its output as JSON Lines");
  onJob("cancel", "end a job").option(...json);
  onJob("delete", "remove a job that has ended, with all that the cluster stores for it").option(...json);
  onJob("explain", "say where a job's time has gone, and what to change").option(...json);

  onJob("download", "copy a job's output to this machine")
    .requiredOption("--output <dir>", "the folder for the files", location)
    .option("--overwrite", "replace what is in --output, once the new files are whole");

  onJob("logs", "print what a job has logged and printed")
    .option("-f, --follow", "go on until the job has ended")
    .option("--container <id>", "only this container's lines")
    .option("--json", "print each line as JSON");

  onCluster("jobs", "list jobs, the newest first")
    .option("--state <states>", "only these, such as pending,running", jobStates)
    .option("--label <name=value>", "only those with this label (repeatable)", pairs(String))
    .option("--team <name>", "only this team's")
    .option("--limit <n>", "at most this many", integer(1), 50)
    .option(...json);

  onCluster("workers", "list the workers and their free room").option(...json);

  onCluster("teams", "list the teams, with each one's share, use and queue").option(...json);

  onCluster("drain", "move a worker's containers elsewhere, and grant it no more")
    .argument("<worker>")
    .option("--wait", "until it has no containers")
    .option("--undo", "let it take containers again")
    .option(...json);

  program
    .command("bundle")
    .description("make one file of a job and its imports, which any language can upload")
    .argument("<job>", "a job file")
    .option("--output <file>", "where to write it (default: NAME.bundle.mjs)")
    .option("--external <package>", "leave a package out of the bundle (repeatable)", list)
    .option(...json)
    .action(async (name: string, flags: BundleFlags) => (await import("./commands/bundle.js")).bundle(name, flags));

  program
    .command("barrier")
    .description("in a command of a YAML job: wait until every instance has reached this barrier")
    .argument("<name>")
    .action(async (name: string) => (await import("./commands/barrier.js")).barrier(name));

  program
    .command("health")
    .description("ask the service on this machine whether it is ready")
    .addOption(httpListenSetting("where it serves its probes").makeOptionMandatory())
    .addOption(setting("--tls-cert <file>", "its certificate, if it has one"))
    .action(async (flags: HealthFlags) => (await import("./commands/health.js")).health(flags));

  const serve = program.command("serve").description("run one service");
  for (const service of serviceNames) {
    const command = serve.command(service).description(`run one ${service}`);
    for (const option of serviceSettings(service)) command.addOption(option);
    command.action(async (flags: ServiceFlags) => (await import("./commands/serve.js")).serve(service, flags));
  }
}
