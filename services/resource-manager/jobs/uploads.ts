// Bundles and files that clients have sent. Each is stored once for its team, under its hash, and removed when no job needs it.
import { createHash } from "node:crypto";
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { formatSize } from "../../../base/quantities.js";
import type { Timers } from "../../../base/retry.js";
import { checkBundleSize } from "../../../cluster/bundle-folder.js";
import type { Submission } from "../../../cluster/records.js";
import { keys, uploadName } from "../../../cluster/storage-layout.js";
import { parseUploadUrl, pathsOf } from "../../../cluster/submission.js";
import { mapFiles } from "../../../io/output/listing.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { JobSpec, UploadRequest } from "../../../proto/generated/index.js";

/** How long an upload waits for a job to name it. */
const graceMs = 3_600_000;

const bundlesOf = ({ bundle, interceptors }: JobSpec): (string | undefined)[] => [
  bundle,
  ...interceptors.map((each) => each.bundle),
];

/** The ids of the uploads that a job needs. */
function uploadIdsOf(spec: JobSpec): string[] {
  const { commands } = spec;
  const named = pathsOf(spec).map((path) => parseUploadUrl(path)?.id);
  const shipped = commands?.groups.flatMap((group) => group.files.map(({ upload }) => upload)) ?? [];
  return [...new Set([...bundlesOf(spec), ...named, ...shipped])].filter((id) => id !== undefined);
}

/** The names in storage of the uploads that a job needs. */
export const uploadsOf = ({ team, spec }: Pick<Submission, "team" | "spec">): string[] =>
  uploadIdsOf(spec).map((id) => uploadName(team, id));

/** It knows each upload by its name in storage. */
export class Uploads {
  /** When each upload was last sent or named, as far as this leader knows. */
  private readonly wantedAtMs = new Map<string, number>();
  /** How often each has been sent without a job naming it since. Its sender may be about to submit one. */
  private readonly unclaimed = new Map<string, number>();
  /** Removals that are under way. One could otherwise land after the same bytes had been stored again. */
  private readonly removals = new Map<string, Promise<unknown>>();

  constructor(
    private readonly world: Timers,
    private readonly storage: Storage,
  ) {}

  /** Stores the bytes of one call, and returns their id. */
  async store(requests: AsyncIterable<UploadRequest>, team: string): Promise<string> {
    const { world, storage, wantedAtMs } = this;
    const incoming = `incoming-${world.random.hex(16)}`;
    const hash = createHash("sha256");
    async function* measured(): AsyncGenerator<Buffer> {
      let sizeBytes = 0;
      for await (const { chunk } of requests) {
        sizeBytes += chunk.length;
        if (sizeBytes > limits.uploadBytes) {
          throw new LockstepError(
            "too-large",
            `An upload may be at most ${formatSize(limits.uploadBytes)}. Put the file where the cluster can read it.`,
          );
        }
        wantedAtMs.set(incoming, world.clock.unixMs());
        hash.update(chunk);
        yield chunk;
      }
    }
    try {
      await storage.write(keys.upload(`${incoming}/bytes`), measured());
      const id = hash.digest("hex");
      const name = uploadName(team, id);
      wantedAtMs.set(name, world.clock.unixMs());
      this.unclaimed.set(name, (this.unclaimed.get(name) ?? 0) + 1);
      await this.removals.get(name);
      await storage.move(keys.upload(`${incoming}/bytes`), keys.upload(name));
      return id;
    } finally {
      await storage.remove(keys.upload(incoming));
      wantedAtMs.delete(incoming);
    }
  }

  /** Refuses a job that names an upload which is not here, and keeps those that are from being removed under it. */
  async claim(spec: JobSpec, team: string): Promise<void> {
    for (const id of uploadIdsOf(spec)) {
      const name = uploadName(team, id);
      await this.removals.get(name);
      const sizeBytes = await this.storage.size(keys.upload(name));
      if (sizeBytes === undefined) throw new LockstepError("invalid", `There is no upload ${id}. Upload it first.`);
      if (bundlesOf(spec).includes(id)) checkBundleSize(sizeBytes);
      this.wantedAtMs.set(name, this.world.clock.unixMs());
      const sendings = this.unclaimed.get(name) ?? 0;
      if (sendings > 1) this.unclaimed.set(name, sendings - 1);
      else this.unclaimed.delete(name);
    }
  }

  /** Removes uploads that no job needs any more, unless they have been sent for a job that is yet to come. */
  removeUnclaimed(names: readonly string[]): Promise<void> {
    return this.remove(names.filter((name) => !this.unclaimed.has(name)));
  }

  /**
   * Removes the uploads that no job needs, once they have waited for `graceMs`. One whose job has just been removed need
   * not wait, unless it was wanted again after that job's end, which `lastUsedAtMs` gives.
   */
  async removeUnused(isNeeded: (name: string) => boolean, lastUsedAtMs: ReadonlyMap<string, number>): Promise<void> {
    const { world, storage, wantedAtMs } = this;
    for (const name of await storage.list(keys.upload())) {
      if (!wantedAtMs.has(name)) wantedAtMs.set(name, world.clock.unixMs());
      const cutoffMs = Math.max(world.clock.unixMs() - graceMs, lastUsedAtMs.get(name) ?? 0);
      if (isNeeded(name) || wantedAtMs.get(name)! > cutoffMs) continue;
      await this.remove([name]);
    }
  }

  private async remove(names: readonly string[]): Promise<void> {
    const removing = mapFiles(names, (name) => this.storage.remove(keys.upload(name)));
    const settled = removing.catch(() => undefined);
    for (const name of names) {
      this.wantedAtMs.delete(name);
      this.unclaimed.delete(name);
      this.removals.set(name, settled);
    }
    await settled;
    for (const name of names) if (this.removals.get(name) === settled) this.removals.delete(name);
    await removing;
  }
}
