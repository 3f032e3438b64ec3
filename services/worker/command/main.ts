// The program of a command's container: the keeper. It starts the command, and ends it if the worker goes.
import type { Credentials } from "../../../sdk/rpc/credentials.js";
import { messageOf } from "../../../sdk/errors.js";
import { every, heartbeatMs } from "../../common/clock.js";
import type { Assignment, WorkerMessage } from "../assignment.js";
import { endSelf, tellWorker } from "../container/worker-pipe.js";
import { BarrierDesk } from "./barrier-desk.js";
import { RunningCommand } from "./running-command.js";

let running: RunningCommand | undefined;

async function keep(assignment: Assignment, credentials: Credentials): Promise<void> {
  const command = assignment.command!;
  const desk = await BarrierDesk.open(command.socket);
  running = new RunningCommand(command);
  // Loading gRPC takes longer than many a command runs, so it comes second.
  const { stayAttached, linksOf } = await import("../container/attachment.js");
  stayAttached(assignment, linksOf(assignment, credentials), {
    opened: (send) => desk.reportTo((barriers) => send({ pid: process.pid, barriers })),
    received: ({ openedBarrier }) =>
      openedBarrier
        ? desk.letThrough(openedBarrier)
        : running!.stop({ cause: "was dismissed", code: "FAILURE_CODE_STOPPED" }),
  });
  const beat = (): void => tellWorker({ kind: "alive" });
  beat();
  every(heartbeatMs(assignment.leaseMs), new AbortController().signal, beat);
}

function abandon(): void {
  running?.kill();
  process.exit(1);
}

process.title = "lockstep-keeper";
process.on("disconnect", abandon);
if (!process.connected) abandon();
process.on("SIGTERM", () =>
  running ? running.stop({ cause: "was stopped by SIGTERM", code: "FAILURE_CODE_LOST" }) : abandon(),
);

const credentials = { token: "" };
process.on("message", (message: WorkerMessage) => {
  Object.assign(credentials, message.credentials);
  if (!message.assignment) return;
  keep(message.assignment, credentials).catch((error: unknown) =>
    endSelf(`could not start: ${messageOf(error)}`, "FAILURE_CODE_LAUNCH_FAILED"),
  );
});
tellWorker({ kind: "ready" });
