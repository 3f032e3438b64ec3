// Where large temporary files go. Several Linux distributions keep /tmp in memory, where a file that was meant to spare
// memory would use it up.
import { accessSync, constants, statfsSync } from "node:fs";
import { tmpdir } from "node:os";

/** TMPFS_MAGIC and RAMFS_MAGIC of statfs(2). */
const memoryFileSystems = [0x01021994, 0x858458f6];

/** False also for a folder that does not exist. */
export function isInMemory(folder: string): boolean {
  try {
    return memoryFileSystems.includes(statfsSync(folder).type);
  } catch {
    return false;
  }
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** The temporary folder, or `onDisk` in place of one that is in memory and that the user has not chosen with TMPDIR. */
export function diskTempFolder(usual = tmpdir(), onDisk = "/var/tmp"): string {
  if (process.env.TMPDIR || !isInMemory(usual)) return usual;
  return isWritable(onDisk) && !isInMemory(onDisk) ? onDisk : usual;
}
