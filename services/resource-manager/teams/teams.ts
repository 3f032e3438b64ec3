// The teams that share a cluster, as one version of the teams' file has them.
import { hash } from "node:crypto";
import type { Quota } from "../scheduler/state.js";

export interface TeamSettings extends Quota {
  readonly name: string;
  /** All are accepted, so that one can be rotated. */
  readonly tokens: readonly string[];
  /** Infinity if it has none. */
  readonly maxPriority: number;
  /** Pending and running together. */
  readonly maxJobs: number;
  /** With one of these lists, the team may use only what it names. Without, it may use all that no other team's names. */
  readonly secrets?: readonly string[];
  readonly podTemplates?: readonly string[];
  readonly storage?: readonly string[];
}

/** Looking a token up by its hash takes no longer for a guess that is nearly right. */
const digestOf = (token: string): string => hash("sha256", token);

export class Teams {
  readonly byName: ReadonlyMap<string, TeamSettings>;
  private readonly byToken: ReadonlyMap<string, string>;
  /** Why a later version of the file has been refused. Empty unless one has. */
  fileError = "";

  /** @param privateFiles Files with tokens, which no team may name as a job's input. */
  constructor(
    readonly all: readonly TeamSettings[],
    readonly privateFiles: readonly string[] = [],
  ) {
    this.byName = new Map(all.map((team) => [team.name, team]));
    this.byToken = new Map(all.flatMap(({ name, tokens }) => tokens.map((token) => [digestOf(token), name] as const)));
  }

  teamOf(token: string): string | undefined {
    return this.byToken.get(digestOf(token));
  }
}

/** Gives the teams that hold now. It is the same object until they change. */
export type CurrentTeams = () => Teams;

/** True if `viewer` may know of what `owner` has. Each is a team's name, or empty for the operator. */
export const maySee = (viewer: string, owner: string | undefined): boolean => viewer === "" || viewer === owner;
