// The folder in which `lockstep cluster` keeps its store, its storage, and the record of its tokens and ports.
import { renameSync, writeFileSync } from "node:fs";
import { mkdir, readFile } from "node:fs/promises";
import { createServer, type AddressInfo, type Server } from "node:net";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import * as z from "zod";
import { LockstepError, messageOf } from "../base/errors.js";
import { lockFolder, openPrivateFolder, type Unlock } from "../cluster/private-folder.js";
import { newNamespace, newSecret } from "./private-store.js";

/** How many clusters without `--data` one user can run at a time. */
const maxDefaultFolders = 64;
/** All that a cluster keeps in its data folder, which may also hold the user's own files. */
export const dataEntries = ["cluster.json", "cluster.json.partial", "storage", "store", "workers"];
const ownNames = new RegExp(`^(${dataEntries.join("|").replaceAll(".", "\\.")})$`);

function defaultFolders(): string[] {
  // The XDG Base Directory Specification has a relative path ignored.
  const { XDG_STATE_HOME: given = "" } = process.env;
  const parent = join(isAbsolute(given) ? given : join(homedir(), ".local", "state"), "lockstep");
  return Array.from({ length: maxDefaultFolders }, (_, index) => join(parent, `cluster-${index + 1}`));
}

/** Locks `--data`, or else the first free folder in the user's state folder, and closes it to other users. */
export async function takeDataFolder(data: string | undefined): Promise<{ path: string; unlock: Unlock }> {
  let candidates: string[];
  try {
    candidates = data ? [data] : defaultFolders();
    for (const path of candidates) {
      await mkdir(path, { recursive: true, mode: data ? 0o777 : 0o700 });
      const unlock = await lockFolder(path, (reason) =>
        process.stderr.write(`Cannot lock ${path} (${reason}). Make sure that no other cluster uses it.\n`),
      );
      if (!unlock) continue;
      await openPrivateFolder(path, ownNames);
      await openPrivateFolder(join(path, "workers"), /^lockstep-/);
      return { path, unlock };
    }
  } catch (error) {
    const message = data
      ? `--data cannot be used: ${messageOf(error)}`
      : `The state folder cannot be used (${messageOf(error)}). Pass --data DIR, or set XDG_STATE_HOME.`;
    throw new LockstepError("invalid", message, { cause: error });
  }
  const message = data
    ? `Another cluster is running on ${data}. Stop it first, or give this one another --data folder.`
    : `${maxDefaultFolders} clusters are running in ${dirname(candidates[0]!)}. Pass --data DIR.`;
  throw new LockstepError("conflict", message);
}

const formatVersion = 1;

const schema = z.object({
  formatVersion: z.int(),
  token: z.string(),
  serviceToken: z.string(),
  namespace: z.string(),
  ports: z.object({
    "sync-barrier": z.int(),
    "resource-manager": z.int(),
    "application-master": z.int(),
    page: z.int(),
  }),
  processes: z.array(z.object({ service: z.string(), pid: z.int().optional() })),
});

/** `cluster.json` in a cluster's data folder: what lets clients and jobs carry on after it restarts. */
export type ClusterRecord = z.infer<typeof schema>;

const recordPath = (folder: string): string => join(folder, "cluster.json");

async function readRecord(folder: string): Promise<ClusterRecord | undefined> {
  let stored: unknown;
  try {
    stored = JSON.parse(await readFile(recordPath(folder), "utf8"));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new LockstepError("damaged", `${recordPath(folder)} cannot be read: ${messageOf(error)}`);
  }
  if (Number((stored as Partial<ClusterRecord> | null)?.formatVersion) > formatVersion) {
    throw new LockstepError("conflict", `${recordPath(folder)} was written by a newer Lockstep. Upgrade this one.`);
  }
  const { data, error } = schema.safeParse(stored);
  if (error) throw new LockstepError("damaged", `${recordPath(folder)} is damaged: ${z.prettifyError(error)}`);
  return data;
}

function listen(port: number): Promise<Server | undefined> {
  const server = createServer();
  return new Promise((resolve) =>
    server.once("error", () => resolve(undefined)).listen(port, "127.0.0.1", () => resolve(server)),
  );
}

/**
 * The folder's record, or a new one, with ports that are free now. The caller has locked the folder.
 *
 * @param mayMove True if the resource-manager may take another port when the one that it had before is in use.
 */
export async function openClusterRecord(
  folder: string,
  port: number | undefined,
  mayMove: boolean,
): Promise<ClusterRecord> {
  const ports = { "resource-manager": 0, "sync-barrier": 0, "application-master": 0, page: 0 };
  const fresh = {
    formatVersion,
    token: newSecret(),
    serviceToken: newSecret(),
    namespace: newNamespace(),
    ports,
    processes: [],
  };
  const record = (await readRecord(folder)) ?? fresh;
  record.ports["resource-manager"] = port ?? record.ports["resource-manager"];
  const held: Server[] = [];
  try {
    for (const service of Object.keys(ports) as (keyof typeof ports)[]) {
      const wanted = record.ports[service];
      const isFixed = service === "resource-manager" && (port !== undefined || !mayMove);
      const server = (await listen(wanted)) ?? (isFixed ? undefined : await listen(0));
      if (!server) {
        const hint = port === undefined ? ` The cluster in ${folder} had it before. Free it, or pass --port.` : "";
        throw new LockstepError("conflict", `Port ${wanted} is in use.${hint}`);
      }
      held.push(server);
      record.ports[service] = (server.address() as AddressInfo).port;
    }
  } finally {
    await Promise.all(held.map((server) => new Promise((resolve) => server.close(resolve))));
  }
  return record;
}

/** Only the file's owner may read it, since it holds the tokens. */
export function saveClusterRecord(folder: string, record: ClusterRecord): void {
  const partial = `${recordPath(folder)}.partial`;
  writeFileSync(partial, `${JSON.stringify(record, null, 2)}\n`, { mode: 0o600, flush: true });
  renameSync(partial, recordPath(folder));
}
