import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { findPackage, layOutBundle } from "../../sdk/bundle-folder.js";
import { LockstepError } from "../../sdk/errors.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { readStored } from "../../sdk/storage/stored-bytes.js";
import { keys } from "../common/paths.js";
import { readSubmission, type Submission } from "../common/records.js";
import { CommandFiles } from "./command/command-files.js";

export interface JobFolder {
  readonly submission: Submission;
  readonly folder: string;
  readonly commandFiles: CommandFiles;
}

/** A folder for each job that has containers here. Its code is fetched once, however many they are. */
export class JobFolders {
  private readonly jobs = new Map<string, Promise<JobFolder>>();

  /** @param packageFolders Where external packages are looked for. */
  constructor(
    private readonly root: string,
    private readonly storage: Storage,
    private readonly packageFolders: readonly string[],
  ) {}

  open(jobId: string): Promise<JobFolder> {
    let opened = this.jobs.get(jobId);
    if (!opened) {
      this.jobs.set(jobId, (opened = this.prepare(jobId)));
      opened.catch(() => this.jobs.get(jobId) === opened && this.jobs.delete(jobId));
    }
    return opened;
  }

  /** Removes the folders of all jobs but these. */
  async keepOnly(jobIds: ReadonlySet<string>): Promise<void> {
    const unused = [...this.jobs].filter(([jobId]) => !jobIds.has(jobId));
    for (const [jobId] of unused) this.jobs.delete(jobId);
    await Promise.allSettled(
      unused.map(async ([, opened]) => rm((await opened).folder, { recursive: true, force: true, maxRetries: 3 })),
    );
  }

  private async prepare(jobId: string): Promise<JobFolder> {
    const submission = await readSubmission(this.storage, jobId);
    const { bundle: id, externals } = submission.spec;
    const packages = new Map(externals.map((name) => [name, this.packageFolder(name)]));
    const bundle = id ? await readStored(this.storage, { key: keys.upload(id), sha256: id }) : undefined;
    await mkdir(this.root, { recursive: true });
    const folder = await mkdtemp(join(this.root, `${jobId}-`));
    if (bundle) await layOutBundle(folder, bundle, packages);
    return { submission, folder, commandFiles: new CommandFiles(folder, this.storage) };
  }

  private packageFolder(name: string): string {
    const found = findPackage(name, this.packageFolders);
    if (found) return found;
    throw new LockstepError(
      "invalid",
      `the worker cannot resolve the external package ${name}. Install it where every worker starts`,
    );
  }
}
