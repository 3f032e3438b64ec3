import { renameSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer, type AddressInfo, type Server } from "node:net";
import { join } from "node:path";
import * as z from "zod";
import { LockstepError, messageOf } from "../sdk/errors.js";
import { newNamespace, newSecret } from "./private-store.js";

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

const pathIn = (folder: string): string => join(folder, "cluster.json");

async function read(folder: string): Promise<ClusterRecord | undefined> {
  let stored: unknown;
  try {
    stored = JSON.parse(await readFile(pathIn(folder), "utf8"));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new LockstepError("damaged", `${pathIn(folder)} cannot be read: ${messageOf(error)}`);
  }
  if (Number((stored as Partial<ClusterRecord> | null)?.formatVersion) > formatVersion) {
    throw new LockstepError("conflict", `${pathIn(folder)} was written by a newer Lockstep. Upgrade this one.`);
  }
  const { data, error } = schema.safeParse(stored);
  if (error) throw new LockstepError("damaged", `${pathIn(folder)} is damaged: ${z.prettifyError(error)}`);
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
  const record = (await read(folder)) ?? fresh;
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

/** Only its owner may read it, since it holds the tokens. */
export function saveClusterRecord(folder: string, record: ClusterRecord): void {
  const partial = `${pathIn(folder)}.partial`;
  writeFileSync(partial, `${JSON.stringify(record, null, 2)}\n`, { mode: 0o600, flush: true });
  renameSync(partial, pathIn(folder));
}
