import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { lacks } from "./availability.js";
import { findProgram } from "./programs.js";

/** Debian's command is a script that expects to be installed, so the program behind it is taken. */
export const findChromium = () => findProgram("chromium", { debian: ["chromium"], within: "usr/lib/chromium" });

export const lacksChromium = () => lacks("Chromium", findChromium());

/** No name resolves, so the browser reaches nothing but loopback. */
export const browserFlags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];

/** Where a cluster serves its tracking page. */
export const pageUrlOf = (cluster) => cluster.logs.findLast(({ httpUrl }) => httpUrl).httpUrl;

/**
 * Gives the tests of the current suite a function that opens an address in a fresh profile, signed in if it has a `token`.
 * The test fails if a tab of that profile has an error, or asks for anything from elsewhere.
 */
export function browserForSuite() {
  let browser;
  beforeAll(async () => void (browser = await chromium.launch({ executablePath: findChromium(), args: browserFlags })));
  afterAll(() => browser?.close());

  return async function open(url, { token, ...options } = {}) {
    const context = await browser.newContext({ locale: "en-US", ...options });
    // A wait for an element lasts as long as its test may.
    context.setDefaultTimeout(0);
    const faults = [];
    context.on("weberror", (thrown) => faults.push(thrown.error().stack));
    context.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
    context.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
    onTestFinished(() => context.close().then(() => expect(faults).toEqual([])));
    const page = await context.newPage();
    if (token) {
      await page.goto(`${url.split("#")[0]}#token=${token}`);
      await page.getByRole("navigation").waitFor();
    }
    await page.goto(url);
    return page;
  };
}

export const card = (page, name) => page.getByRole("region", { name, exact: true });

/** The texts of the cells in each row of the tables in `locator`, once there is a row. */
export async function cellsIn(locator) {
  await locator.locator("td").first().waitFor();
  return locator
    .locator("tr")
    .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
}
