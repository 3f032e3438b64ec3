// The program that `startReaper` starts once `lockstep run` has died.
import { removeFolder } from "../cluster/private-folder.js";
import { leftoversVariable, removeNamespace, type Leftovers } from "./private-store.js";

const retryRedisForMs = 60_000;

const leftovers = JSON.parse(process.env[leftoversVariable]!) as Leftovers;
await Promise.allSettled([removeFolder(leftovers.folder), removeNamespace(leftovers, retryRedisForMs)]);
