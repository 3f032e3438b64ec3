import { expect, test } from "vitest";
import { singleUseRequestId } from "../../../cluster/submission.js";
import { messageType } from "../../../proto/schema.js";
import { differenceFrom, hashRequest } from "./repeated-request.js";

const received = (name, message) => messageType(name).deserialize(messageType(name).serialize(message));
const spec = { builtin: "k-means", paramsJson: '{"k":2}', inputs: ["/data/a.csv"], env: [{ name: "A", value: "b" }] };
const newer = { timeZone: "Asia/Tokyo", locale: "de_DE", paramTexts: [{ name: "k", value: "2" }] };

test("a request has the hash that 0.1.0 stored for it", () => {
  expect(hashRequest(received("SubmitJobRequest", { spec: { ...spec, ...newer }, requestId: "nightly" }))).toBe(
    "cf166f95ce375c0fb5ba22a0321c3daa867ebffd634c3c079c4a64675bf92ada",
  );
  expect(hashRequest(received("ResumeJobRequest", { jobId: "job-1", requestId: "nightly", threads: 2 }))).toBe(
    "e79a43bca4b0b0c1fe870af951f08b891c38afda2568eff377a9a160976f3395",
  );
});

test("fields that 0.1.0 did not store make no difference to its jobs, and do to later ones", async () => {
  const stored = (fields) => received("Submission", { jobId: "job-1", spec: fields });
  const asked = received("JobSpec", newer);
  expect(await differenceFrom(stored({}), asked, "nightly", "/storage")).toBeUndefined();
  expect(await differenceFrom(stored(newer), asked, "nightly", "/storage")).toBeUndefined();
  expect(await differenceFrom(stored({ ...newer, timeZone: "UTC" }), asked, "nightly", "/storage")).toMatch(
    /time zone/,
  );
});

test("a client's own retry gets its job though a file has gone", async () => {
  const stored = received("Submission", { jobId: "job-1", spec: {}, inputs: [{ path: "/absent/a.csv" }] });
  expect(await differenceFrom(stored, stored.spec, singleUseRequestId(), "/storage")).toBeUndefined();
  expect(await differenceFrom(stored, stored.spec, "nightly", "/storage")).toContain("/absent/a.csv");
});

test("a key, a table or a job to wait for makes another request", () => {
  const variants = [
    {},
    { after: ["job-1"] },
    { partitionBy: "a" },
    { partitionBy: "b" },
    { tables: [{ name: "t", value: "/t.csv" }] },
  ];
  const hashes = variants.map((more) => hashRequest(received("SubmitJobRequest", { spec: { ...spec, ...more } })));
  expect(new Set(hashes).size).toBe(variants.length);
});
