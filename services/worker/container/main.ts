// A container's program. This thread talks to the services, and never runs the job's code.
import type { WorkerMessage } from "../assignment.js";
import { JobThread } from "./job-thread.js";
import { endGroup, tellWorker } from "./worker-pipe.js";

process.title = "lockstep-container";
process.on("disconnect", endGroup);
if (!process.connected) endGroup();

// The thread starts up while this one loads gRPC.
const spare = new JobThread();
const { rehearse, runContainer } = await import("./container.js");
const credentials = { token: "" };
process.on("message", ({ rehearsal, assignment, credentials: given }: WorkerMessage) => {
  Object.assign(credentials, given);
  if (rehearsal) void Promise.all([rehearse(rehearsal, given), spare.call("rehearse", rehearsal, given)]);
  if (assignment) void runContainer(assignment, credentials, spare);
});
tellWorker({ kind: "ready" });
