import { fork, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { LockstepError } from "../sdk/errors.js";
import { programPath } from "../sdk/package-files.js";
import { formatDuration } from "../sdk/quantities.js";
import type { ServiceName } from "../services/common/service-names.js";

const startTimeoutMs = 60_000;
const stopTimeoutMs = 8_000;
/** A service that lives this long has started well, and is next restarted at once. */
const steadyMs = 1_000;
const longestPauseMs = 5_000;

/** A process that could not even be made has an error and no exit. */
function onEnd(child: ChildProcess, ended: (cause: string) => void): void {
  child.once("exit", (status, signal) => ended(signal ?? `status ${status}`));
  child.on("error", (error) => child.pid === undefined && ended(error.message));
}

/**
 * One service's process, which is started again whenever it ends. Each restart is reported, and has no end, since
 * the cause may be mended while the cluster's jobs wait.
 */
export class Supervised {
  private child: ChildProcess | undefined;
  private restart: NodeJS.Timeout | undefined;
  private pauseMs = 0;
  private isSupervised = false;

  /** @param restarted Hears how the last process ended, once a new one has been started. */
  constructor(
    readonly service: ServiceName,
    private readonly env: NodeJS.ProcessEnv,
    private readonly restarted: (cause: string) => void,
  ) {}

  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Resolves once the service listens. One that cannot even start is not restarted. */
  async start(): Promise<void> {
    const child = this.spawn();
    let overdue: NodeJS.Timeout | undefined;
    const failure = await new Promise<string | undefined>((resolve) => {
      child.once("message", () => resolve(undefined));
      onEnd(child, (cause) => resolve(`It ended with ${cause}.`));
      overdue = setTimeout(resolve, startTimeoutMs, `It was not listening after ${formatDuration(startTimeoutMs)}.`);
    });
    clearTimeout(overdue);
    if (failure) throw new LockstepError("invalid", `The ${this.service} did not start. ${failure}`);
    this.isSupervised = true;
  }

  release(): void {
    this.isSupervised = false;
    clearTimeout(this.restart);
  }

  async stop(): Promise<void> {
    this.release();
    const { child } = this;
    if (child?.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    if (child.connected) child.disconnect();
    const overdue = setTimeout(() => child.kill("SIGKILL"), stopTimeoutMs);
    await once(child, "exit");
    clearTimeout(overdue);
  }

  private spawn(): ChildProcess {
    const startedAtMs = performance.now();
    // Standard output is kept for the line that says the cluster is ready.
    const child = fork(programPath("cli"), ["serve", this.service], {
      env: this.env,
      stdio: ["ignore", 2, 2, "ipc"],
    });
    this.child = child;
    onEnd(child, (cause) => {
      if (!this.isSupervised) return;
      const isSteady = performance.now() - startedAtMs > steadyMs;
      this.pauseMs = isSteady ? 0 : Math.min(2 * this.pauseMs + 50, longestPauseMs);
      this.restart = setTimeout(() => {
        this.spawn();
        this.restarted(cause);
      }, this.pauseMs);
    });
    return child;
  }
}
