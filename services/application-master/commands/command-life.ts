import type { AllocateResponse, LedgerEntry } from "../../../proto/generated/index.js";
import { instanceName } from "../../../sdk/commands/names.js";
import { addEntry, type Ledger } from "../../common/command-ledger.js";
import { letThrough, settleBarriers } from "./barriers.js";
import { askForContainers, demandOf, forgetRequests, holderOf, inherit, noteGrant } from "./containers.js";
import { standingOf } from "./standing.js";
import { fail, type CommandLife, type CommandOptions, type Effect, type Instance, type Report } from "./state.js";
import { checkTimeout, judge } from "./verdict.js";

export type Event =
  | { kind: "ledger-read"; ledger: Ledger }
  | { kind: "ledger-unreadable"; cause: string }
  | { kind: "stored"; entry: LedgerEntry }
  /** A use of storage has failed, and is being tried again. */
  | { kind: "storage-obstacle"; cause: string }
  | { kind: "resource-manager-connected" }
  | { kind: "resource-manager-away" }
  | { kind: "allocation"; allocation: AllocateResponse }
  | { kind: "report"; container: string; report: Report }
  | { kind: "detached"; container: string }
  | { kind: "tick"; unixMs: number };

export function adoptCommands(options: CommandOptions): CommandLife {
  const instances = new Map<string, Instance>();
  for (const group of options.commands.groups.toSorted((a, b) => b.priority - a.priority)) {
    for (let index = 0; index < group.instances; index++) {
      const name = instanceName(group.name, index);
      instances.set(name, { name, group, container: undefined, end: undefined, streaks: new Map() });
    }
  }
  return {
    options,
    instances,
    reports: new Map(),
    ledger: undefined,
    unstored: { openedBarriers: new Set(), interrupted: new Set() },
    isStoring: false,
    storageObstacle: "",
    allocation: undefined,
    isOriented: false,
    crossedSinceMs: undefined,
    ending: undefined,
    told: { demand: "", statusReport: "" },
  };
}

export function step(life: CommandLife, event: Event, nowMs: number): Effect[] {
  if (event.kind === "storage-obstacle") life.storageObstacle = event.cause;
  // Storing the end may take long.
  if (life.ending) return event.kind === "tick" ? [{ kind: "statusReport", statusReport: standingOf(life) }] : [];

  const effects = apply(life, event, nowMs);
  if (life.ledger) judge(life);
  if (life.isOriented) settleBarriers(life, nowMs);
  if (life.ending)
    return [...effects, { kind: "finish", ending: life.ending, statusReport: { ...standingOf(life), reason: "" } }];
  if (life.isOriented) {
    askForContainers(life);
    effects.push(...store(life));
  }
  // Every instance reports at every barrier, so what their streams change waits for the next tick.
  return event.kind === "report" || event.kind === "detached" ? effects : [...effects, ...tell(life)];
}

function apply(life: CommandLife, event: Event, nowMs: number): Effect[] {
  switch (event.kind) {
    case "ledger-read":
      life.ledger = event.ledger;
      life.storageObstacle = "";
      for (const instance of event.ledger.ends.keys()) life.instances.delete(instance);
      return [...noteAllocation(life, nowMs), ...(life.isOriented ? [] : answerAll(life))];
    case "ledger-unreadable":
      fail(life, `The record of which instances have finished cannot be read. ${event.cause}`);
      return [];
    case "stored":
      return noteStored(life, event.entry);
    case "resource-manager-connected":
      life.told.demand = life.told.statusReport = "";
      forgetRequests(life);
      return [];
    case "allocation":
      life.allocation = event.allocation;
      return noteAllocation(life, nowMs);
    case "report":
      life.reports.set(event.container, event.report);
      return answer(life, event.container);
    case "detached":
      life.reports.delete(event.container);
      return [];
    case "tick":
      checkTimeout(life, event.unixMs);
      return [];
    case "resource-manager-away":
      if (!life.isOriented) life.allocation = undefined;
      return [];
    case "storage-obstacle":
      return [];
  }
}

/** An open barrier lets a container through even while the resource-manager is away. */
function answer(life: CommandLife, container: string): Effect[] {
  if (life.isOriented) {
    const instance = holderOf(life, container);
    if (!instance) return [{ kind: "dismiss", container }];
    instance.container!.isGranted = true;
  }
  return life.ledger ? letThrough(life, container, life.ledger.openedBarriers) : [];
}

const answerAll = (life: CommandLife): Effect[] => [...life.reports.keys()].flatMap((each) => answer(life, each));

function noteAllocation(life: CommandLife, nowMs: number): Effect[] {
  const { allocation, ledger, isOriented } = life;
  if (!allocation || !ledger) return [];
  // The first answer comes before any demand, and lists what an earlier owner had.
  if (!isOriented) inherit(life, allocation.containers);
  life.isOriented = true;
  return [
    ...allocation.containers.flatMap((grant) => noteGrant(life, grant, nowMs)),
    ...(isOriented ? [] : answerAll(life)),
  ];
}

function noteStored(life: CommandLife, entry: LedgerEntry): Effect[] {
  const { unstored, instances, reports } = life;
  addEntry(life.ledger!, entry);
  life.isStoring = false;
  life.storageObstacle = "";
  for (const { instance } of entry.ends) instances.delete(instance);
  for (const barrier of entry.openedBarriers) unstored.openedBarriers.delete(barrier);
  for (const container of entry.interrupted) unstored.interrupted.delete(container);
  const opened = new Set(entry.openedBarriers);
  if (opened.size > 0) for (const { streaks } of instances.values()) streaks.clear();
  return [...reports.keys()].flatMap((container) => letThrough(life, container, opened));
}

/** One entry is on its way at a time, and the next takes all that has happened meanwhile. */
function store(life: CommandLife): Effect[] {
  if (life.isStoring) return [];
  const index = life.ledger!.length;
  const instances = [...life.instances.values()];
  const ends = instances.flatMap(({ end }) => end ?? []);
  const [openedBarriers, interrupted] = [[...life.unstored.openedBarriers], [...life.unstored.interrupted]];
  const isStarting = index === 0 && instances.some(({ container }) => container!.isGranted);
  if (!isStarting && ends.length + openedBarriers.length + interrupted.length === 0) return [];
  life.isStoring = true;
  return [{ kind: "store", index, entry: { formatVersion: 0, ends, openedBarriers, interrupted } }];
}

/** Tells the resource-manager what has changed. */
function tell(life: CommandLife): Effect[] {
  const demand = life.isOriented ? demandOf(life) : undefined;
  const statusReport = standingOf(life);
  return [
    ...(demand && isNews(life.told, "demand", demand) ? [{ kind: "demand", demand } as const] : []),
    ...(isNews(life.told, "statusReport", statusReport) ? [{ kind: "statusReport", statusReport } as const] : []),
  ];
}

const isNews = (told: CommandLife["told"], topic: "demand" | "statusReport", value: object): boolean =>
  told[topic] !== (told[topic] = JSON.stringify(value));
