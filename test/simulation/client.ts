import type { Job } from "./job.js";
import type { Term } from "./models/term.js";
import type { World } from "./world.js";

/** Waits for a replica that believes that it leads. */
function withLeader(world: World, action: (term: Term) => void): void {
  const leaders = world.resourceManagers.filter(({ server }) => server.isAwake && server.term);
  const term = world.random.pick(leaders)?.server.term;
  if (term) action(term);
  else world.timeline.after(250, () => withLeader(world, action));
}

export function submit(world: World, job: Job): void {
  withLeader(world, (term) => {
    world.transcript.voiceOf("client")?.(`submits ${job}`);
    job.isSubmitted = true;
    term.find(job);
  });
}

export function cancel(world: World, job: Job): void {
  withLeader(world, (term) => term.find(job) && term.end(job, { state: "JOB_STATE_CANCELLED" }));
}
