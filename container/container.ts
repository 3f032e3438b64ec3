import { messageOf } from "../base/errors.js";
import { isLaterEpoch } from "../cluster/authority.js";
import type { Credentials } from "../cluster/credentials.js";
import { heartbeatMs } from "../cluster/failure-table.js";
import type { Assignment } from "./assignment.js";
import { linksOf, stayAttached } from "./attachment.js";
import { DataPlane } from "./data-plane/data-plane.js";
import type { ContainerPlatform } from "./platform.js";
import { redactor } from "./redaction.js";
import { Status } from "./status.js";
import { EpochRun } from "./superstep/epoch.js";
import { decodeTask, type Task } from "./task.js";
import { ThreadPool } from "./threads/thread-pool.js";

/**
 * Stays attached to whichever application-master owns the job, and runs each task that it gives. The caller changes
 * `credentials` in place when the tokens are rotated.
 */
export async function runContainer(
  platform: ContainerPlatform,
  assignment: Assignment,
  credentials: Credentials,
): Promise<void> {
  const { world } = platform;
  const redact = redactor(assignment.submission.spec.secrets, platform.env);
  let dataPlane: DataPlane;
  try {
    dataPlane = await DataPlane.start(world, assignment, platform.openPullNetwork);
  } catch (error) {
    const message = `could not listen for the job's other containers: ${messageOf(error)}`;
    return platform.end({ code: "FAILURE_CODE_LAUNCH_FAILED", message });
  }
  const status = new Status(world.clock, redact, { pid: platform.pid, dataAddress: dataPlane.address });
  const threads = new ThreadPool(platform, assignment, {
    waiting: (reason) => status.noteWait("thread", reason),
    uncaught: (failure) => status.noteOutcome({ failure }),
  });
  const linkTo = linksOf(world, assignment, credentials);
  let run: EpochRun | undefined;
  let hasNotedSlowCarrier = false;

  function noteSlowCarrier(cause: string): void {
    if (hasNotedSlowCarrier) return;
    hasNotedSlowCarrier = true;
    const advice = "If a proxy or mesh is in the way, start the workers with --sync-carrier grpc.";
    platform.log("warn", `Supersteps go over gRPC, since the faster connection cannot be made. ${cause} ${advice}`);
  }

  function take(task: Task): void {
    const { epoch } = task;
    if (!run || isLaterEpoch(epoch, run.epoch)) {
      run?.abandon();
      status.noteTask(task);
      const barrier = linkTo("the sync-barrier", [epoch.barrierAddress]);
      const context = {
        platform,
        assignment,
        credentials,
        threads,
        status,
        redact,
        dataPlane,
        barrier,
        noteSlowCarrier,
      };
      run = new EpochRun(context, task);
    }
    if (task.shouldPause && run.epoch.id === epoch.id) run.pause();
  }

  stayAttached(world, assignment, linkTo, {
    opened(send) {
      status.send = send;
      status.report();
    },
    closed: () => (status.send = undefined),
    received: ({ task }) =>
      task ? take(decodeTask(task)) : platform.end({ code: "FAILURE_CODE_STOPPED", message: "was dismissed" }),
  });
  world.clock.every(heartbeatMs(assignment.leaseMs), new AbortController().signal, () => status.report());
}
