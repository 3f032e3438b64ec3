import type { Task } from "../../../proto/generated/index.js";
import { messageOf } from "../../../sdk/errors.js";
import type { Credentials } from "../../../sdk/rpc/credentials.js";
import { isLaterEpoch } from "../../common/authority.js";
import { every, heartbeatMs } from "../../common/clock.js";
import { systemWorld } from "../../common/world.js";
import type { Assignment } from "../assignment.js";
import { adoptS3Variables } from "../container-env.js";
import { redactor } from "../redaction.js";
import { linksOf, stayAttached } from "./attachment.js";
import { Crew } from "./crew.js";
import { DataPlane } from "./data-plane/data-plane.js";
import { EpochRun } from "./epoch-run.js";
import type { JobThread } from "./job-thread.js";
import { Status } from "./status.js";
import { endSelf } from "./worker-pipe.js";

export { rehearse } from "./rehearsal.js";

/** Stays attached to whichever application-master owns the job, and runs each task that it gives. */
export async function runContainer(assignment: Assignment, credentials: Credentials, spare: JobThread): Promise<void> {
  const { leaseMs, submission } = assignment;
  process.chdir(assignment.folder);
  adoptS3Variables(assignment);
  const forever = new AbortController().signal;
  const redact = redactor(submission.spec.secrets, process.env);
  let dataPlane: DataPlane;
  try {
    dataPlane = await DataPlane.start(assignment);
  } catch (error) {
    return endSelf(
      `could not listen for the job's other containers: ${messageOf(error)}`,
      "FAILURE_CODE_LAUNCH_FAILED",
    );
  }
  const status = new Status(redact, dataPlane.address);
  const crew = new Crew(assignment, spare, {
    waiting: (reason) => status.noteWait("thread", reason),
    uncaught: (message) => status.noteOutcome({ failure: { code: "FAILURE_CODE_JOB_ERROR", message } }),
  });

  const linkTo = linksOf(systemWorld, assignment, credentials);
  let run: EpochRun | undefined;
  function take(task: Task): void {
    const epoch = task.epoch!;
    if (!run || isLaterEpoch(epoch, run.epoch)) {
      run?.abandon();
      status.noteTask(task);
      run = new EpochRun(
        {
          assignment,
          credentials,
          crew,
          status,
          redact,
          dataPlane,
          barrier: linkTo("the sync-barrier", [epoch.barrierAddress]),
        },
        task,
      );
    }
    if (task.shouldPause && run?.epoch.id === epoch.id) run.pause();
  }

  stayAttached(systemWorld, assignment, linkTo, {
    opened(send) {
      status.send = send;
      status.report();
    },
    closed: () => (status.send = undefined),
    received: ({ task }) => (task ? take(task) : endSelf("was dismissed", "FAILURE_CODE_STOPPED")),
  });
  every(heartbeatMs(leaseMs), forever, () => status.report());
}
