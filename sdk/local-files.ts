// The files of a job under `runLocal`: those that it names, and a temporary folder for those that it needs.
import { mkdtempSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { preparedFilesIn, type PreparedFiles } from "../engine/runtime/prepared.js";
import { modelFileAt, modelSideFile } from "../engine/scoring/model-location.js";
import { pageBudget } from "../engine/spill/budget.js";
import type { Paging } from "../engine/spill/page-list.js";
import { PagePool } from "../engine/spill/page-pool.js";
import { SpillFile } from "../engine/spill/spill-file.js";
import { rowLines, rowsFileName, type Rows } from "../engine/values/row-lines.js";
import { pinFile, pinInputs } from "../io/input/files/pin.js";
import type { PinnedFile } from "../io/input/files/pinned-file.js";
import { recordingReads } from "../io/input/files/readings.js";
import { defaultBatchLimits } from "../io/input/records/batch-limits.js";
import { toLocation } from "../io/storage/location.js";
import { openNamelessFile, type ScratchFile } from "../io/storage/nameless-file.js";
import { openOutput } from "../io/storage/open-storage.js";
import { diskTempFolder } from "../io/temp-folder.js";

export class LocalFiles {
  /** Most jobs need none, so it is made on first use. Only its owner can enter it. */
  private folder: string | undefined;
  private pool: PagePool | undefined;

  readonly prepared: PreparedFiles = {
    read: (...given) => this.preparedInFolder().read(...given),
    readRange: (...given) => this.preparedInFolder().readRange(...given),
    write: (...given) => this.preparedInFolder().write(...given),
  };

  /** `rows` come after the files, and are read as a cluster reads those that a client sends. */
  async inputs(paths: readonly string[], rows: Rows | undefined): Promise<PinnedFile[]> {
    const files = await pinInputs(paths.map(toLocation));
    if (rows) {
      const path = join(this.ownFolder(), rowsFileName);
      await writeFile(path, rowLines(rows));
      files.push({ ...(await pinFile(path)), isOutput: true });
    }
    return recordingReads(files);
  }

  async tables(paths: Record<string, string>): Promise<{ name: string; files: PinnedFile[] }[]> {
    const tables = [];
    for (const [name, path] of Object.entries(paths)) tables.push({ name, files: await pinInputs([toLocation(path)]) });
    return tables;
  }

  /** A built-in may be given the folder that holds its model. */
  async sideFiles(paths: Record<string, string>, isBuiltin: boolean): Promise<Map<string, string>> {
    const files = new Map(Object.entries(paths).map(([name, path]) => [name, resolve(path)]));
    const model = isBuiltin ? files.get(modelSideFile) : undefined;
    return model === undefined ? files : files.set(modelSideFile, await modelFileAt(model));
  }

  /** The pages of a job that has this much memory. */
  paging(memoryBytes: number): Paging {
    const open = (): ScratchFile => openNamelessFile(this.ownFolder());
    const disk = { open, name: "the temporary folder", remedy: "Set TMPDIR to a folder with more room." };
    this.pool = new PagePool(pageBudget(memoryBytes, 1), new SpillFile(disk, "The job's data"));
    return { pool: this.pool, batchLimits: defaultBatchLimits };
  }

  async remove(): Promise<void> {
    this.pool?.close();
    if (this.folder) await rm(this.folder, { recursive: true, force: true });
  }

  private ownFolder(): string {
    this.folder ??= mkdtempSync(join(diskTempFolder(), "lockstep-local-"));
    return this.folder;
  }

  private preparedInFolder(): PreparedFiles {
    return preparedFilesIn(openOutput(this.ownFolder()), "prepared");
  }
}
