// What a team's jobs may ask for: a priority, a size, secrets, Pod templates and paths. The operator's may ask for anything.
import { LockstepError } from "../../../base/errors.js";
import { counted, someOf } from "../../../base/wording.js";
import { mapFiles } from "../../../io/output/listing.js";
import { containsPath } from "../../../io/output/overlap.js";
import type { JobSpec } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import { coresIn, shapeOf } from "../scheduler/gang-shape.js";
import type { TeamSettings } from "./teams.js";

type Context = Pick<ReplicaContext, "teams" | "machine" | "storageLocation">;
type List = "secrets" | "podTemplates" | "storage";

/** With their links resolved. */
interface Folders {
  readonly own: readonly string[] | undefined;
  readonly others: readonly string[];
  /** The cluster's storage, which holds every team's jobs, and the files with tokens. */
  readonly closed: readonly string[];
}

export class Permissions {
  /** Undefined for the operator, and for a team that has left the file while its jobs go on. */
  readonly settings: TeamSettings | undefined;
  private folders: Promise<Folders> | undefined;

  /** @param team Empty for the operator. */
  constructor(
    private readonly context: Context,
    readonly team: string,
  ) {
    this.settings = context.teams?.().byName.get(team);
  }

  mayUse(list: Exclude<List, "storage">, name: string): boolean {
    return this.team === "" || (this.settings?.[list]?.includes(name) ?? !this.givenToOthers(list).includes(name));
  }

  /** `spec` has its final priority, and its Pod template if it has any. */
  checkSpec(spec: JobSpec): void {
    const { maxPriority = Infinity } = this.settings ?? {};
    if (spec.priority > maxPriority) {
      const groups = spec.commands ? ", with that of its highest group" : "";
      throw this.refusal(`a priority above ${maxPriority}, and this job has ${spec.priority}${groups}.`);
    }
    const secret = spec.secrets.find((name) => !this.mayUse("secrets", name));
    if (secret !== undefined) throw this.refusal(`the secret ${secret}. ${this.describeOwn("secrets")}`);
    if (spec.podTemplate !== "") this.checkPodTemplate(spec.podTemplate);
  }

  checkPodTemplate(name: string): void {
    if (!this.mayUse("podTemplates", name))
      throw this.refusal(`the Pod template ${JSON.stringify(name)}. ${this.describeOwn("podTemplates")}`);
  }

  /** Refuses a job that could never start under the team's ceiling. */
  checkSize(spec: JobSpec): void {
    const { maxCores = Infinity } = this.settings ?? {};
    const cores = coresIn(shapeOf(spec));
    if (cores <= maxCores) return;
    const advice = spec.commands
      ? "Ask for fewer instances or cores"
      : "Lower --containers or --threads, or give --min-containers";
    throw new LockstepError(
      "too-large",
      `The job needs ${counted(cores, "core")} to start, and team ${this.team}'s ceiling is ${maxCores}. ${advice}.`,
    );
  }

  async mayRead(path: string): Promise<boolean> {
    return this.mayReach(path, containsPath);
  }

  async checkReading(paths: readonly string[]): Promise<void> {
    if (this.team === "") return;
    const allowed = await mapFiles(paths, (path) => this.mayRead(path));
    const refused = paths[allowed.indexOf(false)];
    if (refused !== undefined) throw this.refusal(`${refused}. ${this.describeOwn("storage")}`);
  }

  /** An output folder must not hold another team's either, which `--overwrite` would remove. */
  async checkWriting(folder: string): Promise<void> {
    const overlaps = (a: string, b: string): boolean => containsPath(a, b) || containsPath(b, a);
    if (!(await this.mayReach(folder, overlaps)))
      throw this.refusal(`${folder} for its output. ${this.describeOwn("storage")}`);
  }

  private async mayReach(path: string, touches: (folder: string, path: string) => boolean): Promise<boolean> {
    if (this.team === "") return true;
    this.folders ??= this.resolveFolders();
    const { own, others, closed } = await this.folders;
    const resolved = await this.context.machine.canonicalPath(path);
    if (closed.some((folder) => touches(folder, resolved))) return false;
    return own
      ? own.some((folder) => containsPath(folder, resolved))
      : !others.some((folder) => touches(folder, resolved));
  }

  private async resolveFolders(): Promise<Folders> {
    const { machine, storageLocation, teams } = this.context;
    const resolve = (paths: readonly string[]): Promise<string[]> =>
      Promise.all(paths.map((path) => machine.canonicalPath(path)));
    const own = this.settings?.storage;
    return {
      own: own && (await resolve(own)),
      others: own ? [] : await resolve(this.givenToOthers("storage")),
      closed: await resolve([storageLocation, ...(teams?.().privateFiles ?? [])]),
    };
  }

  private givenToOthers(list: List): string[] {
    return this.context.teams?.().all.flatMap((other) => (other.name === this.team ? [] : (other[list] ?? []))) ?? [];
  }

  private describeOwn(list: List): string {
    const own = this.settings?.[list];
    if (!own)
      return list === "storage" ? "It belongs to another team, or to the cluster." : "It belongs to another team.";
    return `It has been given ${own.length > 0 ? someOf(own, 10) : "none"}.`;
  }

  private refusal(what: string): LockstepError {
    return new LockstepError("forbidden", `Team ${this.team} may not use ${what}`);
  }
}
