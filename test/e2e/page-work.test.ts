// What the tracking page shows of a job's work, in Chromium.
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { browserForSuite, card, cellsIn, lacksChromium, pageUrlOf } from "../support/browser.js";
import { cleanEnv, program } from "../support/command.js";
import { csvFile, textFile } from "../support/datasets.js";
import { jobWith } from "../support/job-files.js";
import { customers, learning } from "../support/models.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

describe.skipIf(lacksChromium())("a job's page", () => {
  const cluster = clusterForSuite({ workers: [2] });
  const open = browserForSuite();
  const signedIn = (hash) => open(`${pageUrlOf(cluster)}/${hash}`, { token: cluster.clientEnv.LOCKSTEP_TOKEN });
  const pageOf = ({ jobId }) => signedIn(`#/jobs/${jobId}`);
  const fact = (page, name) => page.locator(`dt:text-is("${name}") + dd`);

  async function download(page, name) {
    const [saved] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name }).click()]);
    return [saved.suggestedFilename(), readFileSync(await saved.path(), "utf8")];
  }

  test("has the request, the result and the files, and its command runs the same job again", async () => {
    const job = jobWith(`update(_total, _position, ctx) {
      ctx.save("deep/it's \\"é\\";.html", "<script>alert(1)</script>");
      return { result: { params: ctx.params, random: ctx.random(), mood: process.env.MOOD } };
    },`);
    const params = {
      quote: `it's $(touch owned) "a"\n\\`,
      digits: "007",
      json: "[1]",
      nested: { a: [1, null] },
      empty: "",
    };
    const output = join(scratch(), "out");
    const first = await cluster.run(job, {
      ...{ params, output, overwrite: true, name: "-- `id`", labels: { owner: "a b" }, env: { MOOD: "quite-private" } },
      ...{ inputs: [textFile("a b.csv", "x;y\n1;2\n")], inputOptions: { delimiter: ";" } },
      ...{ seed: 7, partitions: 3, containers: 1, timeoutMs: 600_001, priority: -2 },
    });
    const page = await pageOf(first);
    expect(await fact(page, "Parameters").textContent()).toContain('nested = {"a":[1,null]}');
    expect(await fact(page, "Inputs").textContent()).toBe(first.inputs[0]);
    expect(await fact(page, "Labels").textContent()).toBe("owner = a b");
    expect(JSON.parse(await card(page, "Result and output").locator("pre").textContent())).toEqual(first.result);
    expect(JSON.parse((await download(page, "The result"))[1])).toEqual(first.result);
    expect(await download(page, "deep/")).toEqual([
      expect.stringMatching(/^it's .é.;\.html$/),
      "<script>alert(1)</script>",
    ]);
    expect(await card(page, "Request").textContent()).not.toContain("quite-private");

    const command = `lockstep() { "${process.execPath}" "${program}" "$@"; }\n${await page.getByLabel("Command").textContent()}`;
    const env = { ...cleanEnv(), ...cluster.clientEnv, MOOD: "quite-private" };
    const { stdout } = await promisify(execFile)("bash", ["-c", `${command} --json`], { env, cwd: scratch() });
    const second = await cluster.client.wait(JSON.parse(stdout).jobId);
    const asked = ({ name, labels, params, inputs, outputFolder, seed, partitions, result }) => [
      name,
      labels,
      params,
      inputs,
      outputFolder,
      seed,
      partitions,
      result,
    ];
    expect(asked(second)).toEqual(asked(first));
    expect(await (await pageOf(second)).getByLabel("Command").textContent()).toBe(
      await page.getByLabel("Command").textContent(),
    );

    writeFileSync(join(output, `deep/it's "é";.html`), "something else");
    await page.getByRole("button", { name: "deep/" }).click();
    await page.getByRole("alert").getByText("has been changed").waitFor();
  });

  test("a link for a download opens that one file, and only as it was given", async () => {
    const { jobId } = await cluster.run(jobWith(""), { containers: 1 });
    const headers = { authorization: `Bearer ${cluster.clientEnv.LOCKSTEP_TOKEN}` };
    const at = (path, options) => fetch(`${pageUrlOf(cluster)}/${path}`, options);
    const { link } = await (await at(`api/jobs/${jobId}/link`, { method: "POST", headers })).json();
    expect(link).not.toContain(cluster.clientEnv.LOCKSTEP_TOKEN);
    expect(await (await at(link)).json()).toBe(24);
    for (const changed of [link.replace(jobId, "job-other"), link.slice(0, -2), "api/download"])
      expect((await at(changed)).status).toBe(403);
    expect((await at(`api/jobs/${jobId}/link?name=../../final`, { method: "POST", headers })).status).toBe(404);
  });

  test("a classifier has its curves, scores, confusion, ROC and importance, and two runs are compared", async () => {
    const inputs = [csvFile(customers(600))];
    const train = (name, depth) =>
      cluster.run("boosted-trees", { name, inputs, containers: 1, params: { ...learning("left"), trees: 20, depth } });
    const [deep, shallow] = await Promise.all([train("deep run", 5), train("shallow run", 1)]);
    const { validation, baseline, importance } = deep.result;
    const page = await pageOf(deep);
    const figure = (name) => card(page, "Model").getByRole("figure", { name });
    expect(await cellsIn(figure("Scores on 120 held-out rows"))).toContainEqual([
      "AUC",
      validation.auc.toFixed(4),
      baseline.auc.toFixed(4),
    ]);
    expect((await cellsIn(figure("Confusion matrix"))).slice(1)).toEqual(
      ["no", "yes"].map((name, at) => [name, ...validation.confusion[at].map(String)]),
    );
    await page
      .getByRole("img", { name: /^training\.logLoss: .* at tree 20\. validation\.logLoss: .* at tree 20$/ })
      .waitFor();
    await page.getByRole("img", { name: `A ROC curve with an area of ${validation.auc.toFixed(4)}` }).waitFor();
    expect(await figure("Importance").locator("dt").first().textContent()).toBe(importance[0].column);

    await page.getByRole("link", { name: "Jobs" }).click();
    for (const { name } of [deep, shallow]) await page.getByLabel(`Compare ${name}`).check();
    await page.getByRole("button", { name: "Compare 2" }).click();
    expect(await cellsIn(card(page, "What differs").getByRole("table").first())).toEqual([
      ["", "deep run", "shallow run"],
      ["--param depth", "5", "1"],
    ]);
    const curves = page.getByRole("figure", { name: "validation.logLoss" }).getByRole("img");
    expect(await curves.getAttribute("aria-label")).toMatch(/^deep run: .* at tree 20\. shallow run: .* at tree 20$/);
    expect((await cellsIn(card(page, "Outcomes"))).map(([name]) => name)).toContain("held-out AUC");

    await cluster.client.delete(shallow.jobId);
    await page.reload();
    await page.getByText(`There is no job ${shallow.jobId}.`).waitFor();
    await card(page, "Outcomes").getByRole("link", { name: "deep run" }).waitFor();
  });

  test("a regression in the tens of millions has its residuals, and ticks that fit", async () => {
    const inputs = [csvFile(customers(300).map((row) => ({ ...row, spend: 3e6 * row.spend })))];
    const job = await cluster.run("boosted-trees", {
      inputs,
      containers: 1,
      params: { ...learning("spend"), trees: 10 },
    });
    const page = await signedIn("#/");
    await page.evaluate(`{
      const { fillText } = CanvasRenderingContext2D.prototype;
      window.labels = [];
      CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
        if (this.textAlign === "right") labels.push({ text, left: x - this.measureText(text).width });
        fillText.call(this, text, x, y);
      };
    }`);
    await page.goto(job.pageUrl);
    await page.getByRole("figure", { name: "Residuals of 60 rows" }).locator("canvas").waitFor();
    const labels = () => page.evaluate("labels");
    await expect.poll(labels).toContainEqual(expect.objectContaining({ text: "30M" }));
    expect((await labels()).filter(({ left }) => left < 0)).toEqual([]);
  });

  test("a loss that falls to 1e-300 is plotted, and a zoom outlasts its new values", async () => {
    const job = jobWith(`update(_total, position, ctx) {
      ctx.metric("loss", Math.max(1e-300, 10 ** (-40 * ctx.superstep)));
      return new Promise((resolve) => setTimeout(resolve, 50, position));
    },`);
    const { jobId } = await cluster.client.submit(job, { containers: 1 });
    const page = await pageOf({ jobId });
    const plot = page.getByRole("img", { name: "loss: 1 at first, and 1e-300 at" });
    const { x, y, width } = await plot.locator(".u-over").boundingBox();
    /** What the legend says of the plot's right end. */
    async function lastShown() {
      for (const short of [3, 1]) await page.mouse.move(x + width - short, y + 50);
      return Number(await plot.locator(".u-value").first().textContent());
    }
    await page.mouse.move(x + 2, y + 50);
    await page.mouse.down();
    await page.mouse.move(x + width / 2, y + 50, { steps: 4 });
    await page.mouse.up();
    const [zoomedTo, label] = [await lastShown(), await plot.getAttribute("aria-label")];
    await expect.poll(() => plot.getAttribute("aria-label")).not.toBe(label);
    expect(await lastShown()).toBeLessThanOrEqual(zoomedTo);
    await cluster.client.cancel(jobId);
  });

  test("a built-in that fails gives no advice on code", async () => {
    const failed = await cluster.run("pagerank", {
      inputs: [textFile("edges.txt", "1 2\n2 3\n")],
      maxSupersteps: 2,
      containers: 1,
    });
    const page = await pageOf(failed);
    await page.getByText("The job went past --max-supersteps 2. Raise the limit.").waitFor();
    expect(await page.locator("main").textContent()).not.toMatch(/ctx\.|`?(compute|update|load)\(|your code/);
  });

  test("a map shows its progress, the time left and then its failed rows, and a job after it shows the chain", async () => {
    const folder = scratch({
      "rows.jsonl": Array.from({ length: 20_000 }, (_, n) => `{"n":${n},"id":1234567890123456789}\n`).join(""),
      "slow.ts": `import { existsSync } from "node:fs"; import { map } from "lockstep";
        export default map({ toleratedFailures: 5, concurrency: 1, async each({ n }, ctx) {
          if (!existsSync(ctx.params.hurry)) await new Promise((resolve) => setTimeout(resolve, 20));
          if (Number(n) === 3) throw new Error("<b>three</b>");
          return { n };
        } });`,
    });
    const hurry = join(folder, "hurry");
    const slow = await cluster.client.submit(join(folder, "slow.ts"), {
      inputs: [join(folder, "rows.jsonl")],
      params: { hurry },
      containers: 1,
    });
    const next = await cluster.client.submit(jobWith(""), { name: "next", after: [slow.jobId], containers: 1 });
    const last = await cluster.client.submit(jobWith(""), { name: "last", after: [next.jobId], containers: 1 });
    const page = await pageOf(slow);
    await fact(page, "Time left")
      .getByText(/^about \d/)
      .waitFor();
    await card(page, "Rows")
      .getByText(/^[1-9][\d,]* of 20,000 rows$/)
      .waitFor();
    writeFileSync(hurry, "");
    expect((await cellsIn(card(page, "Rows"))).slice(1)).toEqual([
      ["rows.jsonl row 4", "Error: <b>three</b>", '{"n":3,"id":1234567890123456789}'],
    ]);

    await cluster.client.wait(last.jobId);
    await card(page, "Chain").getByRole("link", { name: "last" }).click();
    await page.getByRole("heading", { name: "last" }).waitFor();
    expect((await cellsIn(card(page, "Chain"))).slice(1)).toEqual([
      ["slow", "succeeded", ""],
      ["next", "succeeded", "After slow"],
      ["last (this job)", "succeeded", "After next"],
    ]);
  });

  test("a running graph job shows its supersteps so far", async () => {
    const folder = scratch({
      "edges.txt": "1 2\n2 1\n",
      "endless.ts": `import { vertexProgram } from "lockstep";
        export default vertexProgram({ initial: () => 0, compute(vertex) { vertex.send(vertex.id, 1); } });`,
    });
    const job = await cluster.client.submit(join(folder, "endless.ts"), {
      inputs: [join(folder, "edges.txt")],
      containers: 1,
    });
    const status = await cluster.until(job.jobId, ({ uncommittedSupersteps }) => uncommittedSupersteps > 10);
    const shown = Number((await fact(await pageOf(job), "Supersteps").textContent()).replaceAll(",", ""));
    expect(shown).toBeGreaterThanOrEqual(status.supersteps + status.uncommittedSupersteps);
    await cluster.client.cancel(job.jobId);
  });

  test("a failed job is resumed with a higher limit, and each of the two links to the other", async () => {
    const failed = await cluster.run(jobWith(""), { maxSupersteps: 1, containers: 1 });
    const page = await pageOf(failed);
    await page.getByRole("button", { name: "Resume…" }).click();
    await page.getByLabel("Most supersteps").fill("many");
    await page.keyboard.press("Enter");
    await page.getByText('"many" is not a number of supersteps.').waitFor();
    await page.getByLabel("Most supersteps").fill("10");
    await page.keyboard.press("Enter");
    await page.getByRole("status").getByText("succeeded").waitFor();
    const resumedId = page.url().split("/").at(-1);
    expect((await cluster.client.wait(resumedId)).result).toBe(24);
    await page.getByText("It resumes").getByRole("link", { name: failed.jobId }).click();
    await page.getByText("It was resumed as").getByRole("link", { name: resumedId }).waitFor();
  });
});
