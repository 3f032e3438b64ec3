// The tracking page as a whole: signing in, following a job, and the list.
import { describe, expect, test } from "vitest";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { containerToken } from "../../cluster/tokens.js";
import { openStorage } from "../../io/storage/open-storage.js";
import { pageRoutes } from "../../services/resource-manager/page/routes.js";
import { browserForSuite, card, lacksChromium, pageUrlOf } from "../support/browser.js";
import { serviceToken } from "../support/cluster.js";
import { jobWith } from "../support/job-files.js";
import { signal } from "../support/processes.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [4], env: { LOCKSTEP_TRACE_URL: "http://127.0.0.1:1/trace/{traceId}" } });
const markup = `<script>document.title="x"</script><img src=x onerror=alert(1)>`;

test("the page's calls take the client token alone", async () => {
  const tokens = [
    undefined,
    "wrong",
    serviceToken,
    containerToken(serviceToken, "a", "1"),
    cluster.clientEnv.LOCKSTEP_TOKEN,
  ];
  for (const route of pageRoutes.keys()) {
    const [method, path] = route.split(" ");
    const statusWith = async (token) =>
      (await fetch(pageUrlOf(cluster) + path, { method, headers: token && { authorization: `Bearer ${token}` } }))
        .status;
    expect(await Promise.all(tokens.map(statusWith)), route).toEqual([
      401,
      401,
      403,
      403,
      path.includes("ID") ? 404 : 200,
    ]);
  }
});

describe.skipIf(lacksChromium())("in Chromium", () => {
  const open = browserForSuite();
  const signedIn = (hash, options) =>
    open(`${pageUrlOf(cluster)}/${hash}`, { token: cluster.clientEnv.LOCKSTEP_TOKEN, ...options });

  test("a job is followed live and cancelled by keyboard, and its name and log stay text", async () => {
    const job = jobWith(`async update(_total, position, ctx) {
      if (ctx.superstep === 1) console.log(ctx.params.markup);
      ctx.metric(ctx.params.markup, 1 / (1 + ctx.superstep));
      ctx.count("rounds");
      return new Promise((resolve) => setTimeout(resolve, 50, position));
    },`);
    const submitted = await cluster.client.submit(job, { name: markup, params: { markup }, containers: 2 });
    const page = await open(submitted.pageUrl);
    const signIn = async (token) => {
      await page.locator("input:focus").waitFor();
      await page.keyboard.type(`${token}\n`);
    };
    await signIn("not-the-token");
    await page.getByText("The token is wrong.").waitFor();
    await signIn(cluster.clientEnv.LOCKSTEP_TOKEN);

    await page.getByRole("heading", { name: markup }).waitFor();
    await page.getByRole("log").getByText(`[superstep 1] ${markup}`).waitFor();
    const plot = card(page, "Metrics").getByRole("img");
    const first = await plot.getAttribute("aria-label");
    expect(first).toContain(`${markup}: 1 at first`);
    await expect.poll(() => plot.getAttribute("aria-label")).not.toBe(first);
    expect(await plot.locator("canvas").count()).toBe(1);
    await page.getByRole("cell", { name: "rounds" }).waitFor();
    await card(page, "Where the time went").getByRole("listitem").getByText("update").waitFor();
    const link = page.getByRole("link", { name: submitted.traceId });
    expect(await link.getAttribute("href")).toBe(`http://127.0.0.1:1/trace/${submitted.traceId}`);

    signal((await cluster.client.status(submitted.jobId)).containers[0].pid, "SIGKILL");
    await card(page, "Containers").getByText("was ended by SIGKILL").waitFor();
    await expect.poll(() => card(page, "Containers").getByRole("img").count()).toBe(3);
    expect(await page.locator("main script, main img").count()).toBe(0);
    expect(await page.title()).toBe(`${markup} - Lockstep`);

    page.once("dialog", (dialog) => dialog.accept());
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    await page.getByRole("status").getByText("cancelled").waitFor();
    expect(await cluster.client.status(submitted.jobId)).toMatchObject({ state: "CANCELLED" });
  });

  test("a new tab is signed in, also with a slash after the address, and signing out ends that in all", async () => {
    const { jobId } = await cluster.run(jobWith(""), { name: "short", containers: 1 });
    const first = await signedIn("#/");
    const second = await first.context().newPage();
    await second.goto(`${pageUrlOf(cluster)}//#/jobs/${jobId}/`);
    await second.getByRole("heading", { name: "short" }).waitFor();
    await first.getByRole("button", { name: "Sign out" }).click();
    await second.getByLabel("client token").waitFor();
    expect(await second.evaluate("localStorage.length")).toBe(0);
  });

  test("a thousand jobs are paged, searched and filtered, and the list holds still while it changes", async () => {
    const { jobId } = await cluster.run(jobWith(""), { containers: 1 });
    const storage = openStorage(cluster.storage);
    const submission = records.submission.decode(await storage.read(keys.submission(jobId)));
    const final = records.final.decode(await storage.read(keys.final(jobId)));
    await cluster.resourceManagers[0].kill("SIGINT");
    const copies = Array.from({ length: 1_000 }, (_, at) => ({
      ...final.job,
      jobId: `copy-${at}`,
      name: `copy ${at}`,
      builtin: at % 100 === 7 ? "k-means" : "",
      submittedAtMs: final.job.submittedAtMs - 1 - at,
    }));
    await Promise.all(
      copies.flatMap((job) => [
        storage.write(keys.submission(job.jobId), records.submission.encode({ ...submission, jobId: job.jobId })),
        storage.write(keys.final(job.jobId), records.final.encode({ job })),
      ]),
    );
    const from = cluster.logs.length;
    await cluster.resourceManagers[0].start();
    await cluster.logged(({ msg }) => msg === "Leading.", from);

    const page = await open(`${pageUrlOf(cluster)}/#token=${cluster.clientEnv.LOCKSTEP_TOKEN}`);
    const search = page.getByLabel("Search jobs");
    await search.waitFor();
    expect(page.url()).toBe(`${pageUrlOf(cluster)}/#/`);
    await search.pressSequentially("K-means  copy");
    await page.getByText("10 jobs").waitFor();
    await search.fill("COPY");
    await page.getByText("1000 jobs").waitFor();
    const links = card(page, "Jobs").getByRole("link");
    expect(await links.count()).toBe(50);
    await page.getByRole("button", { name: "Older" }).click();
    await page.getByText("page 2").waitFor();
    await page.reload();
    expect([await links.first().textContent(), await search.inputValue()]).toEqual(["copy 50", "COPY"]);
    await page.getByLabel("State").selectOption("failed");
    await page.getByText("No job matches.").waitFor();
    expect(page.url()).toBe(`${pageUrlOf(cluster)}/#/?search=COPY&state=failed`);

    await page.getByRole("link", { name: "Lockstep" }).click();
    const row = page.getByRole("row").filter({ hasText: "copy 25" });
    await row.scrollIntoViewIfNeeded();
    await row.locator("time").selectText();
    const seen = async () => [await page.evaluate("String(getSelection())"), (await row.boundingBox()).y];
    const [selected, top] = await seen();
    expect(selected).toMatch(/\d:\d\d/);
    await cluster.run(jobWith(""), { name: "newcomer", containers: 1 });
    await page.getByRole("row").filter({ hasText: "newcomer" }).getByText("succeeded").waitFor();
    expect(await seen()).toEqual([selected, expect.closeTo(top, -0.5)]);
    await row.getByText("succeeded").click();
    await page.waitForURL(/#\/jobs\/copy-25$/);
    await page.getByRole("heading", { name: "copy 25" }).waitFor();
    await page.goBack();
    expect((await row.boundingBox()).y).toBeCloseTo(top, -0.5);
  });

  test("at 390 pixels nothing is wider than the screen", async () => {
    const name = "a-long-name-".repeat(12);
    const failing = jobWith(`compute() { throw new Error("${"word".repeat(60)}"); },`);
    const { jobId } = await cluster.run(failing, { name, labels: { owner: "someone".repeat(8) }, containers: 1 });
    for (const [hash, title] of [
      ["#/", "Jobs"],
      [`#/jobs/${jobId}`, "Request"],
      ["#/cluster", "Workers"],
    ]) {
      const page = await signedIn(hash, { viewport: { width: 390, height: 800 } });
      await card(page, title).locator("td, pre").first().waitFor();
      const overflowing = await page
        .locator("html, .card, .scrolls")
        .evaluateAll((all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.className));
      expect(overflowing, hash).toEqual([]);
    }
  });

  test("it follows the system's light or dark colours, and each phase has its own", async () => {
    const { jobId } = await cluster.run(jobWith(""), { containers: 1 });
    const phases = Object.keys((await cluster.client.explain(jobId)).phasesMs);
    async function brightness(colorScheme) {
      const page = await open(pageUrlOf(cluster), { colorScheme });
      const styleOf = (name) => page.evaluate(`getComputedStyle(document.body).getPropertyValue("${name}")`);
      const colours = await Promise.all(phases.map((phase) => styleOf(`--${phase}`)));
      expect(new Set(colours.filter(Boolean)).size).toBe(phases.length);
      return Number(/\d+/.exec(await styleOf("background-color"))[0]);
    }
    expect(await brightness("light")).toBeGreaterThan(200);
    expect(await brightness("dark")).toBeLessThan(50);
  });
});
