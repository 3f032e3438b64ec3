import { Redis } from "ioredis";
import { LockstepError } from "../../../../sdk/errors.js";
import { closedError } from "../requests.js";
import { clientOptions } from "./client-options.js";
import { explain, spoilsConnection } from "./failures.js";
import { checkServer, openNamespace } from "./handshake.js";
import type { RedisTarget } from "./redis-url.js";
import { scriptRunner, type Argument, type Replies, type RunScript } from "./scripts.js";
import { keepTrying, systemTimers } from "../../../../base/retry.js";

export interface ConnectionOptions {
  readonly target: RedisTarget;
  readonly namespace: string;
  readonly keyExpiryMs?: number;
  readonly timeoutMs: number;
}

/** One socket's life, from after its handshake. */
interface Session {
  readonly client: Redis;
  readonly run: RunScript;
}

/** A connection that comes back by itself. While it is down, every call rejects at once, with the reason. */
export class Connection {
  private readonly scope = new AbortController();
  /** The open session, or why there is none. */
  private state: Session | LockstepError = closedError();
  /** Ends the current attempt. */
  private drop: (error: unknown) => void = () => undefined;
  private attempts = 0;

  constructor(private readonly options: ConnectionOptions) {}

  /** Resolves after the first attempt, with its failure if it had one. */
  start(): Promise<LockstepError | undefined> {
    return new Promise((resolve) => {
      const failed = (error: unknown): void => resolve((this.state = explain(error, this.options.target)));
      void keepTrying(systemTimers, this.scope.signal, () => this.attempt(() => resolve(undefined)), failed);
    });
  }

  run<Name extends keyof Replies>(name: Name, ...args: Argument[]): Promise<Replies[Name]> {
    return this.use((session) => session.run(name, ...args));
  }

  /** Calls `send` at once, so commands reach Redis in the order of these calls. */
  async use<Value>(send: (session: Session) => Promise<Value>): Promise<Value> {
    const session = this.state;
    if (session instanceof LockstepError) throw new LockstepError("unavailable", session.message);
    try {
      return await send(session);
    } catch (error) {
      if (session === this.state && spoilsConnection(error)) this.drop(error);
      throw new LockstepError("unavailable", explain(error, this.options.target).message);
    }
  }

  close(): void {
    this.scope.abort();
    this.drop((this.state = closedError()));
  }

  /** Connects, and rejects when the connection is lost. */
  private async attempt(opened: () => void): Promise<void> {
    const { target, namespace, keyExpiryMs, timeoutMs } = this.options;
    const client = new Redis(clientOptions(target, timeoutMs, this.attempts++));
    const lost = new Promise<never>((_, reject) => (this.drop = reject));
    // A refused SELECT shows only as this event, after which ioredis would carry on in database 0.
    client.on("error", this.drop);
    client.once("end", this.drop.bind(undefined, new Error("Connection is closed")));
    try {
      await Promise.race([lost, client.connect()]);
      const { history, evictsExpiringKeys } = await Promise.race([lost, checkServer(client, target.label)]);
      // The store survives the loss of all its keys, but not of a few.
      const run = scriptRunner(client, namespace, evictsExpiringKeys ? undefined : keyExpiryMs);
      await Promise.race([lost, openNamespace(run, history, target.label)]);
      this.scope.signal.throwIfAborted();
      this.state = { client, run };
      opened();
      await lost;
    } finally {
      client.disconnect();
    }
  }
}
