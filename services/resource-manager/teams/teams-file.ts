// Reads the file that `--teams` names, with the token files that it names in turn, and follows them as they change.
import { readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { quote } from "../../../base/wording.js";
import * as yaml from "../../../client/yaml.js";
import { YamlError, type Located, type Reader } from "../../../client/yaml.js";
import { areStrongTokens, tokenRule } from "../../../cluster/credentials.js";
import { variablePattern } from "../../../cluster/job-environment.js";
import { namePattern } from "../../../cluster/storage-layout.js";
import { operatorName } from "../../../cluster/tokens.js";
import { toLocation } from "../../../io/storage/location.js";
import { Teams, type CurrentTeams, type TeamSettings } from "./teams.js";

const rereadMs = 500;
const mostCores = 1_000_000;

/** A name is part of file names and of metrics' labels, and two that differ in case alone would be mixed up. */
const teamNamePattern = /^[a-z0-9][a-z0-9_-]{0,62}$/;

const matching =
  (pattern: RegExp, expected: string): Reader<string> =>
  (tree, key) => {
    const text = yaml.text(tree, key);
    if (!pattern.test(text)) throw yaml.mismatch(tree, key, expected);
    return text;
  };

const entryFields = {
  name: matching(teamNamePattern, 'at most 63 lower-case letters, digits, "-" and "_"'),
  tokenFile: yaml.text,
  cores: yaml.integer(0, mostCores),
  maxCores: yaml.integer(1, mostCores),
  maxPriority: yaml.integer(-(2 ** 31), 2 ** 31 - 1),
  maxJobs: yaml.integer(0, limits.activeJobs),
  secrets: yaml.listOf(matching(variablePattern, "the name of a variable"), "a list of variables' names"),
  podTemplates: yaml.listOf(matching(namePattern, "the name of a Pod template"), "a list of Pod templates' names"),
  storage: yaml.listOf(yaml.text, "a list of folders and s3:// URLs"),
};

// A limit that is left empty could mean none, or nothing allowed.
const readEntry = yaml.fields(entryFields, { takesEmpty: false });

type Entry = ReturnType<typeof readEntry>;

const readRoot = yaml.fields({ teams: yaml.listOf(readEntry, "a list of teams") });

/** A device or a pipe might never end, and this runs on the thread that answers calls. */
function readSmallFile(path: string): Buffer {
  const stats = statSync(path);
  if (!stats.isFile()) throw new Error("it is not a file");
  if (stats.size > 2 * limits.jobFileBytes) throw new Error("it is far too large");
  return readFileSync(path);
}

function readTokens(path: string, line: number): string[] {
  let tokens: string[];
  try {
    tokens = readSmallFile(path).toString().match(/\S+/g) ?? [];
  } catch (error) {
    throw new YamlError(line, `The token file ${path} cannot be read: ${messageOf(error)}. It must hold ${tokenRule}.`);
  }
  if (!areStrongTokens(tokens)) throw new YamlError(line, `The token file ${path} must hold ${tokenRule}.`);
  return tokens;
}

function toPrefix({ value, line }: Located<string>, folder: string): string {
  if (value === "" || /[*?\0]/.test(value)) {
    throw new YamlError(line, `${quote(value)} is not a folder. Name one without wildcards: all below it is included.`);
  }
  try {
    return toLocation(value.includes("://") ? value : resolve(folder, value));
  } catch (error) {
    throw new YamlError(line, messageOf(error));
  }
}

/** A team, with the lines and the path that messages about it name. */
interface ReadTeam {
  readonly team: TeamSettings;
  readonly nameLine: number;
  readonly tokenFile: Located<string>;
}

function toTeam({ value: entry, line }: Located<Entry>, folder: string, defaultMaxJobs: number): ReadTeam {
  const name = yaml.required(entry.name, line, "A team needs a name.");
  if (name.value === operatorName) {
    throw new YamlError(name.line, `No team can be called ${operatorName}: that stands for the cluster's own token.`);
  }
  const given = yaml.required(entry.tokenFile, line, `The team ${name.value} needs a tokenFile.`);
  const tokenFile = { value: resolve(folder, given.value), line: given.line };
  const cores = entry.cores?.value ?? 0;
  if (entry.maxCores && entry.maxCores.value < cores) {
    throw new YamlError(
      entry.maxCores.line,
      `maxCores is ${entry.maxCores.value}, which is less than the ${cores} of cores.`,
    );
  }
  const team = {
    name: name.value,
    tokens: readTokens(tokenFile.value, tokenFile.line),
    cores,
    maxCores: entry.maxCores?.value ?? Infinity,
    maxPriority: entry.maxPriority?.value ?? Infinity,
    maxJobs: entry.maxJobs?.value ?? defaultMaxJobs,
    secrets: entry.secrets?.value.map(({ value }) => value),
    podTemplates: entry.podTemplates?.value.map(({ value }) => value),
    storage: entry.storage?.value.map((prefix) => toPrefix(prefix, folder)),
  };
  return { team, nameLine: name.line, tokenFile };
}

function checkDistinct(teams: readonly ReadTeam[], clusterTokens: readonly string[]): void {
  const names = new Set<string>();
  const owners = new Map(clusterTokens.map((token) => [token, "the cluster itself"]));
  for (const { team, nameLine, tokenFile } of teams) {
    if (names.has(team.name)) throw new YamlError(nameLine, `The team ${team.name} is given twice.`);
    names.add(team.name);
    const other = team.tokens.map((token) => owners.get(token)).find(Boolean);
    if (other)
      throw new YamlError(tokenFile.line, `The team ${team.name} has a token of ${other}. Each needs its own.`);
    for (const token of team.tokens) owners.set(token, `the team ${team.name}`);
  }
}

function parseEntries(bytes: Buffer): Located<Entry>[] {
  const root = yaml.readYaml(bytes);
  const entries = yaml.required(readRoot(root, "The file").teams, root.line, "The file needs a list of teams.").value;
  const extra = entries[limits.teams];
  if (extra) throw new YamlError(extra.line, `A cluster may have at most ${limits.teams} teams.`, "too-large");
  return entries;
}

/** What the cluster has besides the teams' tokens. */
export interface ClusterSecrets {
  readonly tokens: () => readonly string[];
  readonly files: readonly string[];
}

class TeamsFile {
  private parsed: { bytes: Buffer; entries: Located<Entry>[] } | undefined;

  constructor(
    private readonly path: string,
    private readonly cluster: ClusterSecrets,
  ) {}

  read(): Teams {
    const { path, cluster } = this;
    try {
      const bytes = readSmallFile(path);
      if (!this.parsed?.bytes.equals(bytes)) this.parsed = { bytes, entries: parseEntries(bytes) };
      const { entries } = this.parsed;
      // By default no team can fill the cluster's queue and so lock the others out.
      const defaultMaxJobs = Math.floor(limits.activeJobs / entries.length);
      const teams = entries.map((entry) => toTeam(entry, dirname(path), defaultMaxJobs));
      checkDistinct(teams, cluster.tokens());
      const tokenFiles = teams.map(({ tokenFile }) => tokenFile.value);
      return new Teams(
        teams.map(({ team }) => team),
        [path, ...tokenFiles, ...cluster.files],
      );
    } catch (error) {
      if (error instanceof YamlError) throw error.inFile(path);
      throw new LockstepError("invalid", `--teams ${path} cannot be read: ${messageOf(error)}.`);
    }
  }
}

/** It throws if the file is bad at first. While a later version is, the last good one holds. */
export function followTeamsFile(path: string, cluster: ClusterSecrets, log?: Logger): CurrentTeams {
  const file = new TeamsFile(path, cluster);
  let teams = file.read();
  let readAtMs = performance.now();
  return () => {
    if (performance.now() - readAtMs < rereadMs) return teams;
    try {
      const latest = file.read();
      const hasChanged = !isDeepStrictEqual([latest.all, latest.privateFiles], [teams.all, teams.privateFiles]);
      if (hasChanged || teams.fileError !== "")
        log?.info({ teams: [...latest.byName.keys()] }, "The teams' file is in force.");
      teams.fileError = "";
      if (hasChanged) teams = latest;
    } catch (error) {
      if (messageOf(error) !== teams.fileError) log?.warn(`The teams read earlier still hold. ${messageOf(error)}`);
      teams.fileError = messageOf(error);
    }
    readAtMs = performance.now();
    return teams;
  };
}
