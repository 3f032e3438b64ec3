// A thread that runs the job's code.
import { parentPort } from "node:worker_threads";
import { smallPositionBytes, type Answer } from "../../../../sdk/engine/roles.js";
import { UncaughtError } from "../../../../sdk/engine/stray-work.js";
import { transferOf } from "../data-plane/memory.js";
import { JobRunner } from "./job-runner.js";
import type { ThreadMessage, ThreadRequest } from "./protocol.js";
import { failureOf } from "./failure-of.js";

const post = (message: ThreadMessage, transfer?: ArrayBuffer[]): void => parentPort!.postMessage(message, transfer);
let queue: Promise<unknown> = Promise.resolve();

function inTurn<Value>(work: () => Promise<Value>): Promise<Value> {
  const done = queue.then(work);
  queue = done.catch(() => undefined);
  return done;
}

const runner = new JobRunner(post, inTurn);

async function serve({ call, args }: ThreadRequest): Promise<void> {
  try {
    const value = await (runner[call] as (...args: unknown[]) => Promise<unknown>)(...args);
    const { position } = (value ?? {}) as Partial<Answer & { kind: "release" }>;
    post(
      { kind: "returned", value },
      position && position.length > smallPositionBytes ? transferOf(position) : undefined,
    );
  } catch (thrown) {
    post({ kind: "threw", failure: failureOf(thrown) });
  }
}

parentPort!.on("message", (request: ThreadRequest) => void inTurn(() => serve(request)));
process.on("uncaughtException", (thrown) => runner.fail(new UncaughtError(thrown)));
process.on("unhandledRejection", (reason) => runner.fail(new UncaughtError(reason)));
