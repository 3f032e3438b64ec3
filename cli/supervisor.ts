import { fork, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { LockstepError } from "../sdk/errors.js";
import { programPath } from "../sdk/package-files.js";
import type { ServiceName } from "../services/common/service-names.js";

const stopTimeoutMs = 8_000;
/** A service that lives this long has started well, and is next restarted at once. */
const steadyMs = 1_000;
const longestPauseMs = 5_000;

/** One service's process, which is started again whenever it ends. */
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
    const [message] = (await Promise.race([once(child, "message"), once(child, "exit").then(() => [])])) as unknown[];
    if (!message) throw new LockstepError("invalid", `The ${this.service} did not start.`);
    this.isSupervised = true;
  }

  release(): void {
    this.isSupervised = false;
    clearTimeout(this.restart);
  }

  async stop(): Promise<void> {
    this.release();
    const { child } = this;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    if (child.connected) child.disconnect();
    const overdue = setTimeout(() => child.kill("SIGKILL"), stopTimeoutMs);
    await once(child, "exit");
    clearTimeout(overdue);
  }

  private spawn(): ChildProcess {
    const startedAtMs = performance.now();
    // Standard output is kept for the line that says the cluster is ready.
    const child = (this.child = fork(programPath("cli"), ["serve", this.service], {
      env: this.env,
      stdio: ["ignore", 2, 2, "ipc"],
    }));
    child.on("error", () => undefined);
    child.once("exit", (code, signal) => {
      if (!this.isSupervised) return;
      const isSteady = performance.now() - startedAtMs > steadyMs;
      this.pauseMs = isSteady ? 0 : Math.min(2 * this.pauseMs + 50, longestPauseMs);
      this.restart = setTimeout(() => (this.spawn(), this.restarted(signal ?? `status ${code}`)), this.pauseMs);
    });
    return child;
  }
}
