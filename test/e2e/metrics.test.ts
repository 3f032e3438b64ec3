import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../../dist/client.js";
import { lacks } from "../support/availability.js";
import { inCheckout } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { findPrometheus, startPrometheus } from "../support/servers.js";
import { clusterForTest } from "../support/test-cluster.js";

const promtool = findPrometheus("promtool");
const monitoring = (name) => readFileSync(inCheckout(`deploy/monitoring/${name}`), "utf8");

describe.skipIf(lacks("Prometheus", promtool && findPrometheus("prometheus")))("Prometheus", () => {
  test("fires each alert when it should, and not before", () => {
    const said = execFileSync(promtool, ["test", "rules", inCheckout("test/e2e/alerts.test.yml")], {
      encoding: "utf8",
    });
    expect(said).toContain("SUCCESS");
  });

  test("scrapes every service, and has data for every query of the dashboard and every metric of the alerts", async () => {
    const token = "search-token-for-tests";
    const teams = "teams: [{ name: search, tokenFile: search.token, cores: 2, maxCores: 10 }]";
    const teamsFile = join(scratch({ "teams.yaml": teams, "search.token": token }), "teams.yaml");
    const env = { LOCKSTEP_HTTP_LISTEN: "127.0.0.1:0", LOCKSTEP_TEAMS: teamsFile };
    const cluster = await clusterForTest({ workers: [3], env });
    const search = new Client({ address: cluster.clientEnv.LOCKSTEP_ADDRESS, token, tls: false });
    onTestFinished(() => search.close());
    const targets = cluster.logs.flatMap(({ httpUrl }) => (httpUrl ? new URL(httpUrl).host : []));
    const query = await startPrometheus(targets);
    const valueOf = async (expression) => (await query(expression))[0]?.value;
    const job = jobWith(`init: () => ({ model: new Float64Array(20_000) }),
      update: (_total, position) => new Promise((resolve) => setTimeout(resolve, 20, position)),`);
    const { jobId } = await search.submit(job, { containers: 2 });
    await search.submit(job, { containers: 8 });
    const { containers } = await cluster.until(jobId, ({ supersteps }) => supersteps > 3);
    signal(containers[0].pid, "SIGKILL");

    const expected = {
      "sum(up)": 4,
      'lockstep_jobs{state="running"}': 1,
      'lockstep_jobs{state="pending"}': 1,
      'lockstep_capacity_cores{use="free"}': 1,
      'lockstep_ended_epochs_total{cause="recovery"}': 1,
      'lockstep_container_exits_total{cause="job"}': 1,
      'lockstep_moved_bytes_total{kind="data-plane"} > bool 160000': 1,
      "lockstep_superstep_seconds_sum / lockstep_superstep_seconds_count > bool 0.02": 1,
      'lockstep_team_share_cores{team="search"}': 2,
      'lockstep_team_max_cores{team="search"}': 10,
      'lockstep_team_used_cores{team="search"}': 2,
      'lockstep_team_pending_jobs{team="search"}': 1,
      'lockstep_team_running_jobs{team="search"}': 1,
      'lockstep_team_core_seconds_total{team="search"} > bool 0': 1,
      lockstep_teams_file_refused: 0,
    };
    for (const [expression, value] of Object.entries(expected)) {
      await expect.poll(() => valueOf(expression), { message: expression }).toBe(value);
    }
    const panels = JSON.parse(monitoring("dashboard.json")).panels.flatMap(({ targets }) => targets);
    const expressions = panels.map(({ expr }) => expr.replaceAll("$__rate_interval", "1m"));
    for (const expression of [...expressions, ...monitoring("alerts.yml").match(/lockstep_\w+/g)]) {
      await eventually(expression, async () => Number.isFinite(await valueOf(expression)));
    }
    writeFileSync(teamsFile, "teams: [{ name: search }]");
    await expect.poll(() => valueOf("lockstep_teams_file_refused")).toBe(1);
    const labels = new Set((await query('{__name__=~"lockstep_.*"}')).flatMap(Object.values));
    expect([jobId, "worker-1"].filter((name) => labels.has(name))).toEqual([]);
  });
});
