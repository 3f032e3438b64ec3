// The program that reaper.ts starts once `lockstep run` has died.
import { removeFolder } from "../cluster/private-folder.js";
import { removeNamespace } from "./private-store.js";
import { leftoversVariable, type Leftovers } from "./reaper.js";

const retryRedisForMs = 60_000;

const { folder, redis, namespace } = JSON.parse(process.env[leftoversVariable]!) as Leftovers;
await Promise.allSettled([
  removeFolder(folder),
  redis === undefined ? undefined : removeNamespace(redis, namespace, retryRedisForMs),
]);
