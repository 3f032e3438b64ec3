import { execFile, execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { version } from "../../base/package-files.js";
import { Client } from "../../dist/client.js";
import { lacks } from "../support/availability.js";
import { cleanEnv, inCheckout } from "../support/command.js";
import { textFile } from "../support/datasets.js";
import { startReceiver } from "../support/otlp.js";
import { eventually } from "../support/processes.js";
import { findProgram } from "../support/programs.js";
import { startRelay } from "../support/relay.js";
import { startS3 } from "../support/s3.js";
import { findPrometheus } from "../support/servers.js";
import { composeUp, findCompose, readCompose } from "./compose.js";
import { lacksEngine, startEngine } from "./engine.js";
import { listedIds, submitProbe } from "./steering.js";

const lacksCompose = lacks("docker-compose", findCompose());
const python = findProgram("python-with-grpc", { conda: ["python=3.12", "grpcio", "grpcio-tools"], program: "python" });

async function engineForTest() {
  const engine = await startEngine();
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(engine.lastLogs());
    await engine.stop();
  });
  return engine;
}

test.skipIf(lacksCompose)("the file pins every image, publishes on loopback alone, and holds no secret", () => {
  const services = Object.values(readCompose().services);
  for (const { image, ports = [], environment = {} } of services) {
    expect(image).toMatch(image.startsWith("lockstep:") ? `lockstep:${version}` : /:v?\d+\.\d+/);
    for (const port of ports) expect(port.host_ip).toBe("127.0.0.1");
    for (const [name, value] of Object.entries(environment)) {
      if (/TOKEN|PASSWORD|SECRET|REDIS/.test(name) && value) expect(name).toMatch(/_FILE$/);
    }
  }
  const bound = services.flatMap(({ volumes = [] }) => volumes.filter(({ type }) => type === "bind"));
  for (const { source } of bound) {
    const content = statSync(source).isDirectory() ? readdirSync(source) : readFileSync(source);
    expect(content.length).toBeGreaterThan(0);
  }
});

test.skipIf(lacksCompose)("of the services that keep running, only the resource-manager has the teams' tokens", () => {
  const mounts = Object.entries(readCompose().services).flatMap(([name, { volumes = [] }]) =>
    volumes.filter(({ source }) => source === "team-secrets").map(({ read_only }) => [name, read_only ? "ro" : "rw"]),
  );
  expect(Object.fromEntries(mounts)).toEqual({ secrets: "rw", "resource-manager": "ro" });
});

test.skipIf(lacksCompose)("each worker has its work folder on a volume of its own", () => {
  const { environment, volumes } = readCompose().services.worker;
  const mount = volumes.find(({ target }) => target === environment.LOCKSTEP_WORK_DIR);
  expect([mount.type, mount.source]).toEqual(["volume", undefined]);
});

test.skipIf(lacks("promtool", findPrometheus("promtool")))("Prometheus accepts its configuration", () => {
  const args = ["check", "config", "--syntax-only", inCheckout("deploy/compose/prometheus.yml")];
  expect(execFileSync(findPrometheus("promtool"), args, { encoding: "utf8" })).toContain("SUCCESS");
});

describe.skipIf(lacksCompose || lacksEngine())("as separate hosts", { timeout: 240_000 }, () => {
  test("a traced job outlasts Redis's death and a move of each service to another address", async () => {
    const engine = await engineForTest();
    const { ownAddress } = engine.network;
    const jaeger = await startReceiver("http/protobuf");
    onTestFinished(jaeger.close);
    await startRelay(new URL(jaeger.env.OTEL_EXPORTER_OTLP_ENDPOINT).host, { host: ownAddress, port: 4318 });
    const { running, ours, client, probe, recreate } = await composeUp(engine, { names: [["jaeger", ownAddress]] });
    onTestFinished(() => client.close());
    expect(await running["worker-1"].exec(engine.lockstep.healthCheck)).toMatchObject({
      status: 0,
      stdout: "Ready.\n",
    });
    expect(await client.workers()).toHaveLength(2);

    const job = await submitProbe(engine, client, { holds: ["compute-5"], containers: 2 });
    await job.until(({ supersteps }) => supersteps === 5);
    running.redis.signal("SIGKILL");
    await eventually("the sync-barrier to be unready", async () => {
      return (await probe(running["sync-barrier"], "/readyz")).text.includes("Redis");
    });
    expect((await running["sync-barrier"].exec(engine.lockstep.healthCheck)).status).toBe(1);
    for (const each of ours) expect((await probe(each, "/livez")).status).toBe(200);
    await recreate("redis");
    for (const service of ["sync-barrier", "application-master"]) expect(await recreate(service)).toBe(0);
    job.release("compute-5");

    const { traceId } = await job.finished();
    await eventually("the job's span", () => jaeger.spans.some((span) => span.name === "job"));
    const traced = jaeger.spans.filter((span) => span.traceId === traceId);
    expect(new Set(traced.map(({ service }) => service)).size).toBe(4);
  });

  test.skipIf(lacks("Python with grpcio-tools", python))(
    "the Python example runs as one of two teams, whose file can be edited",
    async () => {
      const engine = await engineForTest();
      // An earlier version has left this volume.
      const operatorToken = "operator-token-from-before";
      writeFileSync(join(engine.volume("client-secret", engine.lockstep.user), "token"), operatorToken);
      const folder = engine.volume("teams-folder");
      cpSync(inCheckout("deploy/compose/teams"), folder, { recursive: true });
      const { address, client, makeSecrets } = await composeUp(engine, {
        variables: { WORKERS: "1", TEAMS_FOLDER: folder },
      });
      onTestFinished(() => client.close());
      const tokenOf = (team) => readFileSync(join(engine.volume("team-secrets"), `${team}.token`), "utf8").trim();
      function clientWith(token) {
        const made = new Client({ address, token, tls: false });
        onTestFinished(() => made.close());
        return made;
      }
      const [operator, search, ads] = [operatorToken, tokenOf("search"), tokenOf("ads")].map(clientWith);
      const teamNames = async (viewer) => (await viewer.teams()).map(({ name }) => name);
      expect(await teamNames(operator)).toEqual(["ads", "search"]);

      const input = textFile("line.csv", "x,y\n1,3\n2,5\n4,9\n");
      const args = [inCheckout("examples/python-client.py"), "linear-regression", '{"label":"y"}', input];
      const env = {
        ...cleanEnv(),
        LOCKSTEP_ADDRESS: address,
        LOCKSTEP_TOKEN: tokenOf("search"),
        PYTHONDONTWRITEBYTECODE: "1",
      };
      const { stdout, stderr } = await promisify(execFile)(python, args, { env });
      expect(JSON.parse(stdout)).toMatchObject({ coefficients: [expect.closeTo(2)], intercept: expect.closeTo(1) });
      const [, jobId] = /^Submitted (\S+) as search\.$/m.exec(stderr);
      for (const viewer of [search, operator]) {
        expect(await viewer.status(jobId)).toMatchObject({ team: "search", state: "SUCCEEDED" });
      }
      await expect(ads.status(jobId)).rejects.toMatchObject({ code: "not-found" });
      expect(await listedIds(ads)).toEqual([]);

      const file = join(folder, "teams.yaml");
      function saveByRenaming(text) {
        writeFileSync(`${file}.new`, text);
        renameSync(`${file}.new`, file);
      }
      saveByRenaming(`${readFileSync(file, "utf8")}  - { name: maps, tokenFile: /secrets/teams/maps.token }\n`);
      await makeSecrets();
      await expect.poll(() => teamNames(operator)).toEqual(["ads", "maps", "search"]);
      expect(await teamNames(clientWith(tokenOf("maps")))).toEqual(["maps"]);
      expect(await teamNames(search)).toEqual(["search"]);

      saveByRenaming("teams: []\n");
      await makeSecrets();
      await expect.poll(() => teamNames(operator)).toEqual([]);
      await expect(search.status(jobId)).rejects.toMatchObject({ code: "unauthenticated" });
    },
  );

  test("with S3 and no shared folder, a job gives the same bytes after a worker's link is cut and restored", async () => {
    const engine = await engineForTest();
    const s3 = await startS3();
    onTestFinished(s3.stop);
    const { address } = await startRelay(s3.address, { host: engine.network.ownAddress });
    const variables = {
      ...s3.env,
      LOCKSTEP_S3_ENDPOINT: `http://${address}`,
      LOCKSTEP_STORAGE: `s3://${s3.bucket}/cluster`,
      LOCKSTEP_LEASE: "4s",
    };
    const { running, client } = await composeUp(engine, { variables, sharesStorage: false });
    onTestFinished(() => client.close());
    const workers = await client.workers();

    // A whole worker for each container, and a state so large that it needs checkpoints.
    const size = { containers: 2, threads: workers[0].cores, params: { ballast: 50_000 } };
    const job = await submitProbe(engine, client, { holds: ["compute-5", "compute-8"], ...size });
    await job.entered("compute", ({ superstep }) => superstep === 5);
    const { containers } = await job.until(({ state }) => state === "RUNNING");
    const { worker } = containers.find(({ isMaster }) => isMaster);
    const { host } = Object.values(running).find(({ name }) => worker.startsWith(name));

    host.cut();
    job.release("compute-5");
    await job.until((status) => status.epochs > 1 && status.containers.every((each) => each.worker !== worker));
    await job.entered("compute", ({ superstep }) => superstep === 8);
    host.restore();
    await job.until((status) => status.containers.some((each) => each.worker === worker));
    job.release("compute-8");
    await job.finished();
  });
});
