import { cancel } from "./client.js";
import type { Process } from "./engine/process.js";
import { leaseMs } from "./engine/timers.js";
import type { Trouble } from "./models/worker.js";
import type { World } from "./world.js";

/** Does its harm and says to whom, or returns nothing if there is no one to harm. */
type Fault = (world: World, forMs: number) => string | undefined;

const living = (addresses: readonly { server: Process }[]): Process[] =>
  addresses.map(({ server }) => server).filter(({ isAlive }) => isAlive);

const crashOf =
  (victims: (world: World) => Process[]): Fault =>
  (world) => {
    const victim = world.random.pick(victims(world));
    victim?.die();
    return victim?.name;
  };

/** With `isExcuse`, a container may rightly be given up for it. */
const freezeOf =
  (victims: (world: World) => Process[], isExcuse: boolean): Fault =>
  (world, forMs) => {
    const victim = world.random.pick(victims(world));
    if (!victim) return undefined;
    if (isExcuse) world.referee.excuse(forMs);
    victim.freeze(forMs);
    return `${victim.name} for ${forMs} ms`;
  };

function crashContainers(world: World, isWholeJob: boolean): string | undefined {
  const victim = world.random.pick(world.containers);
  if (!victim) return undefined;
  victim.job.referee.noteInjectedCrash();
  for (const each of world.containers) if (isWholeJob ? each.job === victim.job : each === victim) each.crash();
  return isWholeJob ? victim.job.id : victim.name;
}

function vanish(world: World, candidates: readonly (Process | undefined)[]): string | undefined {
  const victims = candidates.filter((victim) => victim !== undefined);
  if (victims.length === 0) return undefined;
  world.referee.excuse(3 * leaseMs);
  for (const victim of victims) {
    victim.hasVanished = true;
    victim.die();
  }
  return victims.map(({ name }) => name).join(" and ");
}

const troubleOf =
  (kind: Trouble): Fault =>
  (world, forMs) => {
    const { server } = world.random.pick(world.workers)!;
    server.trouble = { kind, untilMs: world.timeline.nowMs + forMs };
    return `${server.name} for ${forMs} ms`;
  };

export const faults: Record<string, Fault> = {
  "container crash": (world) => crashContainers(world, false),
  "crash of all of a job's containers": (world) => crashContainers(world, true),
  "worker crash": crashOf(({ workers }) => living(workers)),
  "resource-manager crash": crashOf(({ resourceManagers }) => living(resourceManagers)),
  "application-master crash": crashOf(({ applicationMasters }) => living(applicationMasters)),
  "sync-barrier crash": crashOf(({ barriers }) => living(barriers)),
  "vanished machine": (world) => vanish(world, [world.random.pick(world.services.filter(({ isAlive }) => isAlive))]),
  "leader vanished with a worker"(world) {
    const leader = world.resourceManagers.find(({ server }) => server.isAlive && server.term)?.server;
    const busy = world.workers.filter(({ name }) => leader?.term!.scheduler.workers.get(name)?.containers.size);
    return vanish(world, [leader, world.random.pick(living(busy))]);
  },
  "cluster crash"(world, forMs) {
    for (const service of world.services) service.die();
    world.store.goAway(forMs, false);
    return "all";
  },
  "frozen container": freezeOf(({ containers }) => containers, true),
  "frozen worker": freezeOf(({ workers }) => living(workers), true),
  "frozen sync-barrier": freezeOf(({ barriers }) => living(barriers), true),
  "frozen resource-manager": freezeOf(({ resourceManagers }) => living(resourceManagers), false),
  "frozen application-master": freezeOf(({ applicationMasters }) => living(applicationMasters), false),
  "machine cut off"(world, forMs) {
    const { host } = world.random.pick(world.services)!;
    world.referee.excuse(forMs);
    world.network.cut((a, b) => a.host === host && b.host !== host, forMs);
    return `${host} for ${forMs} ms`;
  },
  "cut link"(world, forMs) {
    const end = world.random.pick([...world.network.ends]);
    if (!end) return undefined;
    const [one, other] = [end.process.name, end.peer.process.name];
    world.referee.excuse(forMs);
    world.network.cut((a, b) => a.name === one && b.name === other, forMs);
    return `${one} and ${other} for ${forMs} ms`;
  },
  "noisy network": ({ network }, forMs) => (network.makeNoise(forMs), `${forMs} ms`),
  "store down": ({ store }, forMs) => (store.goAway(forMs, false), `${forMs} ms`),
  "store hung": ({ store }, forMs) => (store.goAway(forMs, true), `${forMs} ms`),
  "store roll-back"(world, forMs) {
    const { store, random, jobs } = world;
    const running = jobs.filter(({ final }) => !final);
    const commits = running.map(({ id }) => store.commits.get(id));
    const byMs = random.between(10, 3_000);
    store.goAway(forMs, false);
    store.rollBack(byMs);
    if (running.some(({ id }, index) => store.commits.get(id) !== commits[index])) world.reach("commit rolled back");
    return `by ${byMs} ms, and down for ${forMs} ms`;
  },
  "failing launches": troubleOf("failing"),
  "slow launches": troubleOf("slow"),
  "stuck launches": troubleOf("stuck"),
  drain({ random, workers }) {
    const worker = random.pick(workers.filter(({ server }) => server.isAwake && !server.isDraining))?.server;
    worker?.drain();
    return worker?.name;
  },
  cancel(world) {
    const job = world.random.pick(world.jobs.filter(({ isSubmitted, final }) => isSubmitted && !final));
    if (job) cancel(world, job);
    return job?.id;
  },
};
