import { programPath } from "../../../sdk/package-files.js";
import type { Exit } from "../../../proto/generated/index.js";
import { every, heartbeatMs } from "../../common/clock.js";
import type { CommandAssignment, ContainerMessage, WorkerMessage } from "../assignment.js";
import { containerEnv } from "../container-env.js";
import { ContainerProcess, type Ending } from "../container-process.js";
import { wordsOf, type ProcessEntry } from "../process-list.js";

const program = programPath("keeper");

const isBarrier = (pid: number): boolean =>
  wordsOf(pid, "cmdline").slice(1, 3).join() === `${programPath("cli")},barrier`;

/** A worker's view of a command's container. If the keeper in it dies or freezes, the command is ended from here. */
export class KeeperProcess extends ContainerProcess {
  /** The keeper is Lockstep's own, so its death is not the command's failure. */
  protected override readonly codeOfDeath: Exit["code"] = "FAILURE_CODE_LOST";
  private overdue: NodeJS.Timeout | undefined;

  constructor(
    private readonly command: CommandAssignment,
    private readonly leaseMs: number,
  ) {
    super(containerEnv({ env: [], secrets: [] }), "FAILURE_CODE_LAUNCH_FAILED", program);
    const running = new AbortController();
    // Counted in this process's own beats, so that a worker that was frozen itself blames nobody.
    let silentMs = -Infinity;
    every(heartbeatMs(leaseMs), running.signal, () => {
      silentMs += heartbeatMs(leaseMs);
      if (silentMs > leaseMs) this.kill({ cause: "was silent for too long", code: "FAILURE_CODE_LOST" });
    });
    this.child.on("message", (message: ContainerMessage) => {
      if (message.kind === "command-started") this.tree.addGroup(message.pid);
      if (message.kind === "alive") silentMs = 0;
    });
    void this.ended.then(() => {
      running.abort();
      clearTimeout(this.overdue);
    });
  }

  override tell({ assignment, credentials }: WorkerMessage): void {
    super.tell({ assignment: assignment && { ...assignment, command: this.command }, credentials });
  }

  override release(ending: Ending): void {
    if (this.pid === undefined) return;
    this.ending ??= ending;
    this.child.kill("SIGTERM");
    this.overdue = setTimeout(() => this.kill(ending), this.command.stopGraceMs + this.leaseMs);
  }

  /** Neither the keeper nor a waiting `lockstep barrier` counts against the command. */
  override residentBytes(all: readonly ProcessEntry[]): number {
    const counted = this.tree.members(all).filter(({ pid }) => pid !== this.pid && !isBarrier(pid));
    return counted.reduce((sum, member) => sum + member.residentBytes(), 0);
  }
}
