// The resource-manager's checks of a job of command groups, which may come from any client.
import type { CommandGroups, JobSpec } from "../../proto/generated/index.js";
import { checkCommands } from "../../sdk/commands/check.js";
import { LockstepError } from "../../sdk/errors.js";

const defaultStopGraceMs = 5_000;

/** What only the other kinds of job have. */
const needless = [
  ...(["inputs", "inputOptions", "files", "outputFormat", "externals"] as const),
  ...(["partitions", "containers", "minContainers", "threads", "memoryBytes"] as const),
  ...(["seed", "maxSupersteps", "superstepTimeoutMs", "chaos", "quorum", "graceMs"] as const),
];

/** The spec's groups, with their defaults filled in. */
export function checkedCommands(spec: JobSpec, given: CommandGroups): CommandGroups {
  const isSet = (value: JobSpec[(typeof needless)[number]]): boolean =>
    Boolean(Array.isArray(value) ? value.length : value);
  const extra = ["", "{}"].includes(spec.paramsJson) ? needless.find((field) => isSet(spec[field])) : "paramsJson";
  if (extra) throw new LockstepError("invalid", `A job of command groups cannot have the spec's ${extra}.`);
  const commands = {
    ...given,
    stopGraceMs: given.stopGraceMs ?? defaultStopGraceMs,
    groups: given.groups.map((group) => ({ ...group, instances: group.instances || 1, cores: group.cores || 1 })),
  };
  checkCommands({ ...spec, commands }, (field, message, code = "invalid") => {
    throw new LockstepError(code, `In ${field}: ${message}`);
  });
  return commands;
}

/** Gives the job the priority with which it takes its turn. `Uploads.claim` has found its files in storage. */
export function admitCommands(spec: JobSpec, { groups }: CommandGroups): JobSpec {
  for (const { upload, name } of groups.flatMap(({ files }) => files)) {
    if (/^[0-9a-f]{64}$/.test(upload)) continue;
    throw new LockstepError("invalid", `The file ${JSON.stringify(name)} needs an id that Upload has returned.`);
  }
  return { ...spec, priority: spec.priority + Math.max(...groups.map(({ priority }) => priority)) };
}
