// The tracking page on a cluster that is shared, and behind a proxy, in Chromium.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:https";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { browserForSuite, card, cellsIn, lacksChromium, pageUrlOf } from "../support/browser.js";
import { contentsOf, createAuthority, lacksOpenssl } from "../support/certificates.js";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterWithTeams, tokenOf } from "../support/teams.js";
import { clusterForTest } from "../support/test-cluster.js";

const endless = () =>
  jobWith(`update: (_total, position) => new Promise((resolve) => setTimeout(resolve, 50, position)),`);
const isRunning = ({ supersteps }) => supersteps > 0;

/** A proxy with TLS on both sides. It takes `prefix` off a path, and `fails` chooses the requests that get a 502. */
async function startProxy({ ca, cert, key }) {
  const proxy = { target: "", prefix: "/tools/lockstep", fails: () => false };
  const server = createServer({ cert, key }, (incoming, response) => {
    const fail = () => response.writeHead(502, { "content-type": "text/html" }).end("<h1>Bad Gateway</h1>");
    if (!incoming.url.startsWith("/tools/lockstep")) return response.writeHead(404).end();
    if (proxy.fails(incoming)) return fail();
    const path = incoming.url.slice(proxy.prefix.length) || "/";
    const outgoing = request(proxy.target, { path, method: incoming.method, headers: incoming.headers, ca }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(outgoing.on("error", () => response.headersSent || fail()));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(proxy, { url: `https://127.0.0.1:${server.address().port}/tools/lockstep` });
}

describe.skipIf(lacksChromium())("the page", () => {
  const open = browserForSuite();

  test("shows the teams, their queues and the workers' jobs, and for whom a job was preempted", async () => {
    const cluster = await clusterWithTeams({ search: { cores: 2, maxCores: 2 }, ads: { cores: 1 } }, { workers: [3] });
    const [search, ads] = [cluster.as("search"), cluster.as("ads")];
    const groupsFile = join(
      scratch({ "sleep.yaml": `groups: [{ name: sleeper, command: [sleep, "600"] }]` }),
      "sleep.yaml",
    );
    const groups = await search.client.submit(groupsFile);
    const low = await search.client.submit(endless(), { name: "low", containers: 1 });
    const other = await ads.client.submit(endless(), { name: "secret campaign", containers: 1 });
    await search.until(groups.jobId, ({ containers }) => containers?.[0].pid > 0);
    await Promise.all([search.until(low.jobId, isRunning), ads.until(other.jobId, isRunning)]);
    const urgent = await search.client.submit(endless(), { name: "urgent", containers: 2, priority: 5 });
    await search.until(urgent.jobId, isRunning);
    await search.client.submit(endless(), { name: "later", containers: 1, priority: 1 });

    const page = await open(`${pageUrlOf(cluster)}/#/cluster`, { token: tokenOf("search") });
    const queued = async () => (await cellsIn(card(page, "Queue of team search"))).slice(1).map(([name]) => name);
    await expect.poll(queued).toEqual(["later", "sleep", "low"]);
    expect((await cellsIn(card(page, "Teams"))).slice(1)).toEqual([
      ["search", "2 of 2", "2", "3", "1", expect.any(String)],
    ]);
    expect((await card(page, "Workers").getByRole("listitem").allInnerTexts()).sort()).toEqual([
      "Other teams 1 container, 1 core",
      "urgent team search 2 containers, 2 cores",
    ]);
    const asOperator = await open(page.url(), { token: cluster.clientEnv.LOCKSTEP_TOKEN });
    await card(asOperator, "Workers").getByRole("link", { name: "secret campaign" }).waitFor();

    await page.goto(low.pageUrl);
    await card(page, "Containers")
      .getByRole("listitem")
      .getByText("preempted for")
      .getByRole("link", { name: urgent.jobId })
      .waitFor();
    expect(await page.locator("main").textContent()).not.toContain("changing its size");
    await page.goto(groups.pageUrl);
    const [, [name, , failures, restarts, lost, cause]] = await cellsIn(card(page, "Groups"));
    expect([name, failures, restarts]).toEqual(["sleeper", "0", "1"]);
    expect(lost).toMatch(/^\d/);
    expect(cause).toContain(`preempted for ${urgent.jobId}`);
  });

  test.skipIf(lacksOpenssl())("works behind TLS and a proxy's prefix, and says when it has no contact", async () => {
    const { ca, issue } = createAuthority();
    const { cert, key } = issue("service", "IP:127.0.0.1");
    const proxy = await startProxy(contentsOf({ ca, cert, key }));
    const cluster = await clusterForTest({
      workers: [2],
      // The resource-manager keeps its lease through the freeze.
      lease: "60s",
      env: { LOCKSTEP_TLS_CA: ca, LOCKSTEP_TLS_CERT: cert, LOCKSTEP_TLS_KEY: key, LOCKSTEP_PAGE_URL: `${proxy.url}/` },
      tls: contentsOf({ ca }),
    });
    proxy.target = pageUrlOf(cluster);
    const done = await cluster.run(jobWith(""), { containers: 1 });
    const running = await cluster.client.submit(endless(), { containers: 1 });
    expect(running.pageUrl).toBe(`${proxy.url}/#/jobs/${running.jobId}`);

    const page = await open(running.pageUrl, { token: cluster.clientEnv.LOCKSTEP_TOKEN, ignoreHTTPSErrors: true });
    // A proxy may leave the prefix on, and a reader may leave out the slash after it.
    for (const prefix of ["", proxy.prefix]) {
      proxy.prefix = prefix;
      await page.goto(`${proxy.url}#/jobs/${done.jobId}`, { waitUntil: "commit" });
      await page.waitForURL(done.pageUrl);
      const [saved] = await Promise.all([
        page.waitForEvent("download"),
        page.getByRole("button", { name: "The result" }).click(),
      ]);
      expect(readFileSync(await saved.path(), "utf8").trim()).toBe("24");
    }

    await page.goto(running.pageUrl);
    await page.getByRole("status").getByText("running").waitFor();
    const silence = page.getByRole("alert").filter({ hasText: /^No contact since .*\d:\d\d/ });
    cluster.resourceManagers[0].freeze();
    await silence.getByText("does not answer").waitFor();
    cluster.resourceManagers[0].thaw();
    await silence.waitFor({ state: "detached" });
    proxy.fails = () => true;
    await silence.getByText("A proxy answers with status 502").waitFor();

    proxy.fails = ({ method }) => method === "POST";
    await silence.waitFor({ state: "detached" });
    page.on("dialog", (dialog) => dialog.accept());
    await page.getByRole("button", { name: "Cancel job" }).click();
    const refusal = page.getByRole("alert").getByText("The cancel was not confirmed.");
    await refusal.waitFor();
    for (let polls = 0; polls < 2; polls++)
      await page.waitForResponse((answer) => answer.url().endsWith(running.jobId));
    expect(await refusal.isVisible()).toBe(true);
    proxy.fails = () => false;
    await page.getByRole("button", { name: "Cancel job" }).click();
    await page.getByRole("status").getByText("cancelled").waitFor();
  });
});
