import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { containerToken } from "../../cluster/tokens.js";
import { openStorage } from "../../io/storage/open-storage.js";
import { lacks } from "../support/availability.js";
import { browserFlags, findChromium } from "../support/browser.js";
import { serviceToken } from "../support/cluster.js";
import { jobWith } from "../support/job-files.js";
import { signal } from "../support/processes.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [4], env: { LOCKSTEP_TRACE_URL: "http://127.0.0.1:1/trace/{traceId}" } });
const markup = `<script>document.title="x"</script><img src=x onerror=alert(1)>`;
const pageUrl = () => cluster.logs.findLast(({ httpUrl }) => httpUrl).httpUrl;
const executablePath = findChromium();

test("the page's calls take the client token alone", async () => {
  const statusWith = async (token, path, method) =>
    (await fetch(`${pageUrl()}/api/${path}`, { method, headers: token && { authorization: `Bearer ${token}` } }))
      .status;
  for (const [path, method] of [["overview"], ["jobs/a"], ["jobs/a/logs"], ["jobs/a/cancel", "POST"]]) {
    const tokens = [
      undefined,
      "wrong",
      serviceToken,
      containerToken(serviceToken, "a", "1"),
      cluster.clientEnv.LOCKSTEP_TOKEN,
    ];
    const statuses = await Promise.all(tokens.map((token) => statusWith(token, path, method)));
    expect(statuses, path).toEqual([401, 401, 403, 403, path === "overview" ? 200 : 404]);
  }
});

describe.skipIf(lacks("Chromium", executablePath))("in Chromium", () => {
  let browser;
  beforeAll(async () => void (browser = await chromium.launch({ executablePath, args: browserFlags })));
  afterAll(() => browser?.close());

  /** A page that fails its test if it has an error, or asks for anything from elsewhere. */
  async function open(url, options) {
    const page = await browser.newPage(options);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => request.url().startsWith(pageUrl()) || faults.push(request.url()));
    onTestFinished(() => page.close().then(() => expect(faults).toEqual([])));
    await page.goto(url);
    return page;
  }

  test("a job is followed live and cancelled by keyboard, and its name and log stay text", async () => {
    const job = jobWith(`async update(_total, position, ctx) {
      if (ctx.superstep === 1) console.log(ctx.params.markup);
      ctx.metric(ctx.params.markup, 1 / (1 + ctx.superstep));
      ctx.count("rounds");
      return new Promise((resolve) => setTimeout(resolve, 50, position));
    },`);
    const submitted = await cluster.client.submit(job, { name: markup, params: { markup }, containers: 2 });
    const page = await open(submitted.pageUrl);
    const type = (text) => page.keyboard.type(`${text}\n`);
    await page.getByLabel("client token").waitFor();
    await type("not-the-token");
    await page.getByText("The token is wrong.").waitFor();
    await type(cluster.clientEnv.LOCKSTEP_TOKEN);

    await page.getByRole("heading", { name: markup }).waitFor();
    await page.getByRole("log").getByText(`[superstep 1] ${markup}`).waitFor();
    const plot = page.getByRole("region", { name: "Metrics", exact: true }).getByRole("img");
    const first = await plot.getAttribute("aria-label");
    expect(first).toContain(`${markup}: 1 at first`);
    await expect.poll(() => plot.getAttribute("aria-label")).not.toBe(first);
    expect(await plot.locator("canvas").count()).toBe(1);
    await page.getByRole("cell", { name: "rounds" }).waitFor();
    await page.getByText("The master's update took").waitFor({ timeout: 60_000 });
    const link = page.getByRole("link", { name: submitted.traceId });
    expect(await link.getAttribute("href")).toBe(`http://127.0.0.1:1/trace/${submitted.traceId}`);

    signal((await cluster.client.status(submitted.jobId)).containers[0].pid, "SIGKILL");
    const timeline = page.getByRole("region", { name: "Containers" });
    await timeline.getByText("was ended by SIGKILL").waitFor();
    await expect.poll(() => timeline.getByRole("img").count()).toBe(3);
    expect(await page.locator("main script, main img").count()).toBe(0);
    expect(await page.title()).toBe(`${markup} - Lockstep`);

    page.once("dialog", (dialog) => dialog.accept());
    for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await page.getByRole("status").getByText("cancelled").waitFor();
    expect(await cluster.client.status(submitted.jobId)).toMatchObject({ state: "CANCELLED" });
  });

  test("a thousand jobs are paged, searched and filtered", async () => {
    const { jobId } = await cluster.run(jobWith(""), { containers: 1 });
    const storage = openStorage(cluster.storage);
    const submission = await storage.read(keys.submission(jobId));
    const final = records.final.decode(await storage.read(keys.final(jobId)));
    await cluster.resourceManagers[0].kill("SIGINT");
    const copies = Array.from({ length: 1_000 }, (_, at) => ({
      ...final.job,
      jobId: `copy-${at}`,
      name: `copy ${at}`,
      submittedAtMs: final.job.submittedAtMs - 1 - at,
    }));
    await Promise.all(
      copies.flatMap((job) => [
        storage.write(keys.submission(job.jobId), submission),
        storage.write(keys.final(job.jobId), records.final.encode({ job })),
      ]),
    );
    const from = cluster.logs.length;
    await cluster.resourceManagers[0].start();
    await cluster.logged(({ msg }) => msg === "Leading.", from);

    const page = await open(`${pageUrl()}/#token=${cluster.clientEnv.LOCKSTEP_TOKEN}`);
    await page.getByRole("cell", { name: "worker-1" }).waitFor();
    expect(page.url()).toBe(`${pageUrl()}/#/`);
    await page.getByLabel("Search jobs").fill("COPY");
    await page.getByText("1000 jobs").waitFor();
    const links = page.getByRole("region", { name: "Jobs" }).getByRole("link");
    expect(await links.count()).toBe(50);
    await page.getByRole("button", { name: "Older" }).click();
    await page.getByText("page 2").waitFor();
    expect(await links.first().textContent()).toBe("copy 50");
    await page.getByLabel("State").selectOption("FAILED");
    await page.getByText("No job matches.").waitFor();
  });

  test("it follows the system's light or dark colours", async () => {
    const brightness = async (colorScheme) => {
      const page = await open(pageUrl(), { colorScheme });
      const colour = await page.evaluate("getComputedStyle(document.body).backgroundColor");
      return Number(/\d+/.exec(colour)[0]);
    };
    expect(await brightness("light")).toBeGreaterThan(200);
    expect(await brightness("dark")).toBeLessThan(50);
  });
});
