// A thread that runs the job's code.
import { parentPort } from "node:worker_threads";
import { describeThrown, JobFailure } from "../../../../sdk/engine/job-failure.js";
import { Abandoned } from "../../../../sdk/engine/roles.js";
import { JobRunner } from "./job-runner.js";
import type { Setback, ThreadMessage, ThreadRequest } from "./protocol.js";

const post = (message: ThreadMessage): void => parentPort!.postMessage(message);
const runner = new JobRunner(post);

function setbackOf(thrown: unknown): Setback {
  if (thrown instanceof Abandoned) return { kind: "abandoned" };
  if (thrown instanceof JobFailure) return { kind: thrown.isRetryable ? "retry" : "failed", message: thrown.message };
  return { kind: "failed", message: describeThrown(thrown) };
}

async function serve({ call, args }: ThreadRequest): Promise<void> {
  try {
    post({ kind: "returned", value: await (runner[call] as (...args: unknown[]) => Promise<unknown>)(...args) });
  } catch (thrown) {
    post({ kind: "threw", setback: setbackOf(thrown) });
  }
}

let queue = Promise.resolve();
parentPort!.on("message", (request: ThreadRequest) => void (queue = queue.then(() => serve(request))));
process.on("uncaughtException", (thrown) =>
  post({ kind: "uncaught", message: `The job's code threw outside any call: ${describeThrown(thrown)}` }),
);
