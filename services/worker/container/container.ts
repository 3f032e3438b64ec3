import type { Task } from "../../../proto/generated/index.js";
import { barrierService, taskService } from "../../../proto/schema.js";
import { messageOf } from "../../../sdk/errors.js";
import type { Credentials } from "../../../sdk/rpc/credentials.js";
import { Link } from "../../../sdk/rpc/link.js";
import { keepRunning } from "../../../sdk/rpc/retry.js";
import { every, heartbeatMs } from "../../common/clock.js";
import type { Assignment } from "../assignment.js";
import { redactor } from "../redaction.js";
import { Crew } from "./crew.js";
import { DataPlane } from "./data-plane/data-plane.js";
import { EpochRun } from "./epoch-run.js";
import type { JobThread } from "./job-thread.js";
import { Status } from "./status.js";
import { endSelf } from "./worker-pipe.js";

/** Stays attached to whichever application-master owns the job, and runs each task that it gives. */
export async function runContainer(assignment: Assignment, credentials: Credentials, spare: JobThread): Promise<void> {
  const { leaseMs, syncBarriers, submission } = assignment;
  process.chdir(assignment.folder);
  const forever = new AbortController().signal;
  const redact = redactor(submission.spec.secrets, process.env);
  let dataPlane: DataPlane;
  try {
    dataPlane = await DataPlane.start(assignment);
  } catch (error) {
    return endSelf(`could not listen for the job's other containers: ${messageOf(error)}`, "BLAME_WORKER");
  }
  const status = new Status(redact, dataPlane.address);
  const crew = new Crew(assignment, spare, {
    waiting: (reason) => status.noteWait("thread", reason),
    uncaught: (failed) => status.noteOutcome({ failed }),
  });

  const links = new Map<string, Link>();
  function linkTo(peer: string, addresses: readonly string[]): Link {
    const key = addresses.join();
    if (!links.has(key)) links.set(key, new Link({ peer, addresses, credentials, leaseMs }));
    return links.get(key)!;
  }

  let run: EpochRun | undefined;
  function take(task: Task): void {
    const epoch = task.epoch!;
    if (epoch.number > (run?.epoch.number ?? 0)) {
      run?.abandon();
      status.noteTask(task);
      run = new EpochRun(
        { assignment, crew, status, redact, dataPlane, barrier: linkTo("the sync-barrier", [epoch.barrierAddress]) },
        task,
      );
    }
    if (task.shouldPause && run?.epoch.id === epoch.id) run.pause();
  }

  let owner = "";
  async function attach(): Promise<void> {
    // While the store is away, the last known owner is the best guess.
    const found = await linkTo("the sync-barrier", syncBarriers)
      .call(barrierService.GetOwner, {}, { timeoutMs: leaseMs / 4 })
      .catch(() => undefined);
    owner = found?.address || owner;
    if (owner === "") return;
    await linkTo("the application-master", [owner]).session(taskService.Attach, forever, {
      opened(send) {
        status.send = send;
        status.report();
      },
      received: ({ task }) => (task ? take(task) : endSelf("was dismissed", "BLAME_NOBODY")),
    });
  }

  // The application-master reports a container that does not attach.
  void keepRunning(forever, attach, () => undefined);
  every(heartbeatMs(leaseMs), forever, () => status.report());
}
