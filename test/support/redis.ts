import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Redis } from "ioredis";
import { lacks } from "./availability.js";
import { freePort } from "./ports.js";
import { findProgram } from "./programs.js";

const host = "127.0.0.1";
const patienceMs = 45_000;

let program;
export const findRedis = () =>
  (program ??= findProgram("redis-server", { debian: ["redis-server", "redis-tools"], conda: ["redis-server"] }));

export const lacksRedis = () => lacks("redis-server", findRedis());

/** Redis announces neither a replica's progress nor a Sentinel's view of it, so these are asked for. */
async function until(what, holds) {
  const giveUpAt = Date.now() + patienceMs;
  while (!(await holds())) {
    if (Date.now() > giveUpAt) throw new Error(`Gave up waiting for ${what}.`);
    await delay(20);
  }
}

/** Kills the process whose id it read last, and removes the folder, once its input closes: so also if we are killed. */
function startJanitor(folder) {
  const script = 'while read -r line; do pid=$line; done; [ -z "$pid" ] || kill -9 "$pid"; rm -rf "$0"';
  return spawn("sh", ["-c", script, folder], { stdio: ["pipe", "ignore", "ignore"], detached: true });
}

function untilReady(child) {
  return new Promise((resolve, reject) => {
    let output = "";
    const read = (text) => {
      output = (output + text).slice(-4_000);
      if (/Ready to accept connections|\+monitor master/.test(output)) resolve(undefined);
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    child.once("error", reject).once("close", () => reject(new Error(`redis-server did not start:\n${output}`)));
  });
}

async function startServer({ port, config, flags = [], password }) {
  const path = findRedis();
  if (!path) throw new Error("redis-server is not on PATH, and could not be installed.");
  const folder = mkdtempSync(join(tmpdir(), "lockstep-redis-"));
  const janitor = startJanitor(folder);
  const cleaned = once(janitor, "exit");
  const configPath = join(folder, "redis.conf");
  writeFileSync(configPath, [`bind ${host}`, ...config, ""].join("\n"));
  let child;
  let exited;

  const launch = async (moreFlags = []) => {
    child = spawn(path, [configPath, ...flags, "--port", String(server.port), ...moreFlags], { cwd: folder });
    exited = new Promise((resolve) => child.once("close", resolve));
    child.once("exit", () => janitor.stdin.write("\n"));
    janitor.stdin.write(`${child.pid ?? ""}\n`);
    await untilReady(child);
  };

  const server = {
    port: port ?? (await freePort()),
    get url() {
      return `redis://${password ? `:${encodeURIComponent(password)}@` : ""}${host}:${server.port}`;
    },
    get pid() {
      return child.pid;
    },
    /** Sends one command, on a connection of its own. */
    async command(name, ...args) {
      const options = { protocol: 2, retryStrategy: null, enableReadyCheck: false, commandTimeout: patienceMs };
      const client = new Redis(server.url, { ...options, disconnectTimeout: 0 }).on("error", () => undefined);
      return client.call(name, ...args).finally(() => client.disconnect());
    },
    freeze: () => void child.kill("SIGSTOP"),
    thaw: () => void child.kill("SIGCONT"),
    /** SIGKILL. The files stay, for `restart`. */
    async kill() {
      child.kill("SIGKILL");
      await exited;
    },
    /** Kills the server if it runs, and starts it again on the same port and files. */
    async restart(moreFlags = []) {
      await server.kill();
      await launch(moreFlags);
    },
    /** Ends the server for good, and removes its files. Safe to repeat. */
    async stop() {
      await server.kill();
      janitor.stdin.end();
      await cleaned;
    },
  };

  try {
    await launch();
    return server;
  } catch (error) {
    await server.stop();
    throw error;
  }
}

/** A Redis on loopback. With `persist` it keeps an AOF. `config` holds further lines of redis.conf. */
export function startRedis({ persist = false, port = undefined, password = undefined, config = [] } = {}) {
  const lines = ['save ""', `appendonly ${persist ? "yes" : "no"}`, "repl-diskless-sync-delay 0", ...config];
  if (password) lines.push(`requirepass ${JSON.stringify(password)}`);
  return startServer({ port, password, config: lines });
}

async function replicationField(server, name) {
  return new RegExp(`^${name}:(.*)$`, "m").exec(await server.command("INFO", "replication"))?.[1];
}

/**
 * A primary, a replica and a Sentinel. To roll writes back, call `cutReplication`, write, and then call `failOver`
 * within ten seconds: Sentinel promotes no replica that has been cut off for longer.
 */
export async function startSentinelGroup() {
  const name = "lockstep";
  const servers = [];
  const keep = (server) => (servers.push(server), server);
  const stop = async () => void (await Promise.all(servers.map((server) => server.stop())));
  let primary, replica, sentinel;

  const untilReplicated = async () => {
    await until("the replica to connect", async () => (await replicationField(replica, "master_link_status")) === "up");
    const offset = Number(await replicationField(primary, "master_repl_offset"));
    await until(
      "the replica to catch up",
      async () => (await replicationField(replica, "slave_repl_offset")) >= offset,
    );
  };
  const untilPromotable = async () => {
    await untilReplicated();
    await until("Sentinel to know the replica", async () => {
      const [fields = []] = await sentinel.command("SENTINEL", "REPLICAS", name);
      const field = (key) => fields[fields.indexOf(key) + 1];
      return field("flags") === "slave" && field("master-port") === String(primary.port);
    });
  };

  try {
    primary = keep(await startRedis());
    replica = keep(await startRedis());
    await replica.command("REPLICAOF", host, primary.port);
    await untilReplicated();
    const config = [
      `sentinel monitor ${name} ${host} ${primary.port} 1`,
      `sentinel down-after-milliseconds ${name} 1000`,
      `sentinel failover-timeout ${name} 5000`,
    ];
    sentinel = keep(await startServer({ config, flags: ["--sentinel"] }));
    await untilPromotable();
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    url: `redis+sentinel://${host}:${sentinel.port}/${name}`,
    sentinel,
    get primary() {
      return primary;
    },
    /** Sends one command to the current primary. */
    command: (...args) => primary.command(...args),
    /** What was written before this call outlasts a failover, and what is written after it does not. */
    async cutReplication() {
      await untilReplicated();
      await replica.command("CONFIG", "SET", "masteruser", "nobody");
      await replica.command("CONFIG", "SET", "masterauth", "wrong");
      await replica.command("CLIENT", "KILL", "TYPE", "master");
    },
    /** Fails the primary, by "kill" or "freeze", and resolves once Sentinel names the replica in its place. */
    async failOver(how = "kill") {
      await primary[how]();
      await until("Sentinel to promote the replica", async () => {
        const [, port] = await sentinel.command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name);
        return Number(port) === replica.port;
      });
      [primary, replica] = [replica, primary];
    },
    /** Brings the failed server back as the replica, so that the group can fail over again. */
    async heal() {
      await replica.restart(["--replicaof", host, String(primary.port), "--masteruser", "", "--masterauth", ""]);
      await untilPromotable();
    },
    stop,
  };
}
