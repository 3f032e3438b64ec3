import { constants } from "node:fs";
import { chmod, copyFile, cp, mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { CommandFile, CommandGroup } from "../../../proto/generated/index.js";
import { hasCode, LockstepError } from "../../../sdk/errors.js";
import type { Storage } from "../../../sdk/storage/storage.js";
import { readStored } from "../../../sdk/storage/stored-bytes.js";
import { keys } from "../../common/paths.js";
import { randomHex } from "../../common/traceparent.js";

/** The files of one job's commands on this worker. Each is fetched once, when the first instance needs it. */
export class CommandFiles {
  private readonly fetched = new Map<string, Promise<string>>();

  constructor(
    private readonly folder: string,
    private readonly storage: Storage,
  ) {}

  /** Each instance gets copies, which cost nothing where the file system can share their blocks. */
  async copyInto(workFolder: string, { files }: CommandGroup, signal: AbortSignal): Promise<void> {
    const mode = constants.COPYFILE_FICLONE;
    await mkdir(workFolder);
    for (const file of files) {
      if (signal.aborted) return;
      const [source, target] = [await this.fetchOnce(file), join(workFolder, file.name)];
      await mkdir(dirname(target), { recursive: true });
      if (file.isArchive) await cp(source, target, { recursive: true, verbatimSymlinks: true, mode });
      else await copyFile(source, target, mode).then(() => chmod(target, file.isExecutable ? 0o755 : 0o644));
    }
  }

  private fetchOnce(file: CommandFile): Promise<string> {
    const key = `${file.upload}:${file.isArchive}`;
    if (!this.fetched.has(key)) {
      const fetching = this.fetch(file);
      this.fetched.set(key, fetching);
      fetching.catch(() => this.fetched.delete(key));
    }
    return this.fetched.get(key)!;
  }

  private async fetch({ name, upload, isArchive }: CommandFile): Promise<string> {
    const path = join(this.folder, `file-${randomHex(8)}`);
    try {
      const bytes = await readStored(this.storage, { key: keys.upload(upload), sha256: upload });
      if (isArchive) await (await import("../../../sdk/commands/archive.js")).unpack(bytes, path);
      else await writeFile(path, bytes);
      return path;
    } catch (error) {
      if (!hasCode(error, "invalid", "too-large", "damaged")) throw error;
      throw new LockstepError("invalid", `its file ${JSON.stringify(name)} cannot be used. ${error.message}`);
    }
  }
}
