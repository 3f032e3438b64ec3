import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { threadId } from "node:worker_threads";

/**
 * Notes a call in `folder`/journal, and waits for as long as a file in `folder` has its name, such as "hold-compute-5".
 * It throws if there is also one such as "throw-compute-5".
 */
export async function enter(fn, { params: { folder }, partition, superstep }) {
  if (!folder) return;
  appendFileSync(`${folder}/journal`, `${JSON.stringify({ fn, partition, superstep, pid: process.pid, threadId })}\n`);
  const holds = [`hold-${fn}-${superstep}`, `hold-${fn}-${superstep}-${partition}`];
  while (holds.some((name) => existsSync(`${folder}/${name}`))) {
    if (existsSync(`${folder}/throw-${fn}-${superstep}`)) throw new Error("The test has asked for this.");
    await delay(5);
  }
}
