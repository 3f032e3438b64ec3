// Jobs of command groups: how their instances and barriers are named, and the rules for a valid job, which the reader
// of job files and the resource-manager both apply.
import type { ErrorCode } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { formatDuration, formatSize } from "../base/quantities.js";
import { quote } from "../base/wording.js";
import type { CommandFile, CommandGroup, CommandGroups, JobSpec, NamedText } from "../proto/generated/index.js";
import { reservedVariablePattern, variablePattern, whyTooLargeToStart } from "./job-environment.js";

/** A group's name is part of its containers' ids, which go into paths and tokens. */
const groupPattern = /^[A-Za-z0-9][\w-]{0,62}$/;

export const barrierPattern = /^[A-Za-z0-9][\w.-]{0,127}$/;

/** Names an instance of a group, as in "trainer-2". */
export const instanceName = (group: string, index: number): string => `${group}-${index}`;

/** A container's id names its instance, so a worker or a new owner needs no other record of it. */
export const containerIdFor = (instance: string, nonce: string): string => `${instance}.${nonce}`;

export const instanceOf = (containerId: string): string => containerId.split(".")[0]!;

export function groupAndIndexOf(instance: string): { group: string; index: number } {
  const dash = instance.lastIndexOf("-");
  return { group: instance.slice(0, dash), index: Number(instance.slice(dash + 1)) };
}

/** The variable that holds the path of the socket through which `lockstep barrier` reaches its container. */
export const barrierSocketVariable = "LOCKSTEP_BARRIER_SOCKET";

/** What the container answers on that socket once the barrier is open. */
export const barrierOpenReply = "open\n";

/** Throws for a mistake in a field such as "groups[0].env[2]". */
type Refuse = (field: string, message: string, code?: ErrorCode) => never;

export type CommandJob = Pick<JobSpec, "env" | "secrets" | "priority"> & { commands: CommandGroups };

/** Below this, the size was surely meant in another unit. */
const minMemoryBytes = 4 * 2 ** 20;
const maxPriority = 2 ** 31 - 1;

const cannotStart = (why: string): string => `The command cannot start: ${why}. Pass large data in a file.`;

function checkCount(field: string, count: number, limit: number, what: string, refuse: Refuse): void {
  if (count > limit) refuse(field, `A job may have at most ${limit} ${what}, and this one has ${count}.`, "too-large");
}

function checkVariables(field: string, list: readonly NamedText[], secrets: ReadonlySet<string>, refuse: Refuse): void {
  checkCount(field, list.length, limits.listEntries, "variables in one list", refuse);
  const seen = new Set<string>();
  list.forEach(({ name, value }, index) => {
    const wrong = (message: string): never => refuse(`${field}[${index}]`, message);
    if (name.length > limits.nameLength || !variablePattern.test(name))
      wrong(`${quote(name)} is not a valid name for a variable.`);
    if (reservedVariablePattern.test(name))
      wrong(`A job cannot use the variable ${name}: that name is Lockstep's own.`);
    if (seen.has(name)) wrong(`The variable ${name} is given twice.`);
    if (secrets.has(name)) wrong(`The variable ${name} is a secret, and cannot also be given a value.`);
    if (value.includes("\0")) wrong(`The variable ${name} holds a NUL character.`);
    const tooLarge = whyTooLargeToStart([{ name, value }]);
    if (tooLarge) refuse(`${field}[${index}]`, cannotStart(tooLarge), "too-large");
    seen.add(name);
  });
}

const isInside = (name: string): boolean =>
  name.length <= limits.nameLength &&
  !/\p{Cc}/u.test(name) &&
  name.split("/").every((step) => !["", ".", ".."].includes(step) && Buffer.byteLength(step) <= limits.fileNameBytes);

/** The folders that a name lies in, from "." down. */
const foldersAbove = (name: string): string[] =>
  name === "." ? [] : name.split("/").map((_, depth, steps) => steps.slice(0, depth).join("/") || ".");

/** No name may lie within another, so that nothing is ever written through a link that an archive holds. */
function checkFiles(field: string, files: readonly CommandFile[], refuse: Refuse): void {
  checkCount(field, files.length, limits.listEntries, "files in one group", refuse);
  const names = new Set<string>();
  const fileWithin = new Map<string, string>();
  files.forEach(({ name, isArchive }, index) => {
    const wrong = (message: string): never => refuse(`${field}[${index}]`, message);
    if (!isInside(name) && !(name === "." && isArchive))
      wrong(`${quote(name)} is not a name inside the working folder. Give a relative path without "..".`);
    if (names.has(name)) wrong(`Two files have the name ${quote(name)}.`);
    const above = foldersAbove(name);
    const other = fileWithin.get(name) ?? above.find((folder) => names.has(folder));
    if (other !== undefined) wrong(`The files ${quote(name)} and ${quote(other)} overlap: one lies within the other.`);
    names.add(name);
    for (const folder of above) fileWithin.set(folder, name);
  });
}

function checkGroup(field: string, group: CommandGroup, job: CommandJob, refuse: Refuse): void {
  const { name, command, cores, memoryBytes, priority } = group;
  if (!groupPattern.test(name))
    refuse(`${field}.name`, `${quote(name)} is not a valid name for a group. Use up to 63 letters, digits, - and _.`);
  if (!command[0]) refuse(`${field}.command`, "A command must begin with the program to run.");
  checkCount(`${field}.command`, command.length, limits.listEntries, "words in a command", refuse);
  if (command.some((word) => word.includes("\0"))) refuse(`${field}.command`, "The command holds a NUL character.");
  checkCount(`${field}.cores`, cores, limits.threads, "cores for an instance", refuse);
  if (!Number.isSafeInteger(memoryBytes)) refuse(`${field}.memoryBytes`, "The memory must be below 2^53 bytes.");
  if (memoryBytes > 0 && memoryBytes < minMemoryBytes) {
    const least = formatSize(minMemoryBytes);
    refuse(`${field}.memoryBytes`, `The memory is ${memoryBytes} bytes, and must be at least ${least}.`);
  }
  if (Math.abs(priority + job.priority) > maxPriority)
    refuse(`${field}.priority`, `Added to the job's, the priority must be from -${maxPriority} to ${maxPriority}.`);
  checkVariables(`${field}.env`, group.env, new Set(job.secrets), refuse);
  const variables = new Map([...job.env, ...group.env].map((variable) => [variable.name, variable]));
  const tooLarge = whyTooLargeToStart([...variables.values()], command);
  if (tooLarge) refuse(`${field}.command`, cannotStart(tooLarge), "too-large");
  checkFiles(`${field}.files`, group.files, refuse);
}

const textsOf = ({ command, env, files }: CommandGroup): string[] => [
  ...command,
  ...env.flatMap(({ name, value }) => [name, value]),
  // An upload's id takes 64 bytes.
  ...files.map(({ name }) => name.padEnd(name.length + 64)),
];

/** Checks a job whose groups have their defaults filled in. It does not look at the ids of uploads. */
export function checkCommands(job: CommandJob, refuse: Refuse): void {
  const { groups, stopGraceMs = 0 } = job.commands;
  if (groups.length === 0) refuse("groups", "A job needs at least one group.");
  checkCount("groups", groups.length, limits.groups, "groups", refuse);
  if (stopGraceMs > limits.stopGraceMs)
    refuse("stopGraceMs", `The grace time may be at most ${formatDuration(limits.stopGraceMs)}.`, "too-large");
  const secrets = job.secrets.map((name) => ({ name, value: "" }));
  checkVariables("secrets", secrets, new Set(), refuse);
  checkVariables("env", job.env, new Set(job.secrets), refuse);

  const names = new Set<string>();
  let instances = 0;
  let sizeBytes = 0;
  groups.forEach((group, index) => {
    const field = `groups[${index}]`;
    for (const text of textsOf(group)) sizeBytes += Buffer.byteLength(text);
    checkCount(field, sizeBytes, limits.commandsBytes, "bytes of commands, variables and file names", refuse);
    checkGroup(field, group, job, refuse);
    if (names.has(group.name)) refuse(`${field}.name`, `Two groups have the name ${group.name}.`);
    names.add(group.name);
    instances += group.instances;
    checkCount(`${field}.instances`, instances, limits.containers, "instances", refuse);
  });
}
