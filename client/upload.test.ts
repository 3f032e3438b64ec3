import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { LockstepError } from "../base/errors.js";
import { scratch } from "../test/support/scratch.js";
import { SentBundles, Uploader } from "./upload.js";

const lost = () => new LockstepError("unavailable", "The resource-manager has died.");

/** A cluster that names an upload by its text. `onChunk` gets the numbers of the try and the chunk, and may throw. */
function linkWith(onChunk = () => undefined) {
  let tries = 0;
  return {
    async upload(_method, requests) {
      const chunks = [];
      tries++;
      for await (const { chunk } of requests()) await onChunk(tries, chunks.push(chunk));
      return { id: Buffer.concat(chunks).toString() };
    },
  };
}

function digits(seen = {}) {
  return (async function* () {
    try {
      for (seen.taken = 1; seen.taken <= 9; seen.taken++) yield Buffer.from(String(seen.taken));
    } finally {
      seen.isClosed = true;
    }
  })();
}

test("a source is read no faster than the cluster takes it, and leaves no file", async () => {
  const folder = scratch();
  vi.stubEnv("TMPDIR", folder);
  onTestFinished(() => vi.unstubAllEnvs());
  const seen = {};
  const link = linkWith((_try, chunk) => expect([seen.taken, readdirSync(folder)]).toEqual([chunk, []]));
  expect(await new Uploader(link, 0).uploadOnce(digits(seen))).toBe("123456789");
});

test("an upload that is cut off loses and repeats nothing, however long ago it first failed", async () => {
  const link = linkWith((tries, chunk) => (tries < 6 && chunk === 2 ? Promise.reject(lost()) : undefined));
  expect(await new Uploader(link, 1).uploadOnce(digits())).toBe("123456789");
});

test("a chunk that a lost try was waiting for goes to the next", async () => {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  async function* source() {
    await released;
    yield* digits();
  }
  const upload = vi.fn(linkWith().upload).mockImplementationOnce(async (_method, requests) => {
    void requests().next();
    throw lost();
  });
  const uploading = new Uploader({ upload }, 60_000).uploadOnce(source());
  await expect.poll(() => upload.mock.calls.length).toBe(2);
  release();
  expect(await uploading).toBe("123456789");
});

test("an upload that comes no further gives up, and ends its source", async () => {
  const seen = {};
  const link = linkWith(() => Promise.reject(lost()));
  await expect(new Uploader(link, 1).uploadOnce(digits(seen))).rejects.toMatchObject({ code: "unavailable" });
  expect(seen).toEqual({ taken: 1, isClosed: true });
});

test.for([new RangeError("No."), lost(), "text"])(
  "what a source throws is passed on, and not retried: %s",
  async (thrown) => {
    async function* source() {
      yield* digits();
      throw thrown;
    }
    await expect(new Uploader(linkWith(), Infinity).uploadOnce(source())).rejects.toBe(thrown);
  },
);

test("a signal ends an upload whose source never answers", async () => {
  const stop = new AbortController();
  async function* source() {
    yield Buffer.from("1");
    stop.abort(new Error("Enough."));
    await new Promise(() => undefined);
  }
  await expect(new Uploader(linkWith(), Infinity, stop.signal).uploadOnce(source())).rejects.toThrow("Enough.");
});

/** A cluster that keeps uploads in `stored`, and refuses a job that names another, or any job once `isStrict`. */
function bundleCluster() {
  const bundles = new SentBundles();
  const cluster = { stored: new Set(), sent: [], isStrict: false };
  async function send(code) {
    const id = createHash("sha256").update(code).digest("hex");
    cluster.sent.push(String(code));
    cluster.stored.add(id);
    return id;
  }
  const submit = (code) =>
    bundles.submit(send, async (idOf) => {
      if (!cluster.stored.has(await idOf(Buffer.from(code))) || cluster.isStrict)
        throw new LockstepError("invalid", "No.");
    });
  return { cluster, submit };
}

test("a bundle is sent again only if it has changed, or the cluster has removed it", async () => {
  const { cluster, submit } = bundleCluster();
  for (const code of ["a", "a", "b", "a"]) await submit(code);
  expect(cluster.sent).toEqual(["a", "b"]);
  cluster.stored.clear();
  await submit("a");
  expect(cluster.sent).toEqual(["a", "b", "a"]);
});

test("a job that is invalid for another reason is refused, with its bundle sent once for each submission", async () => {
  const { cluster, submit } = bundleCluster();
  cluster.isStrict = true;
  for (const code of ["a", "a"]) await expect(submit(code)).rejects.toThrow("No.");
  expect(cluster.sent).toEqual(["a", "a"]);
});
