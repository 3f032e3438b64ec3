import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { lacksS3, startS3 } from "../../test/support/s3.js";
import { testStorageConformance } from "../../test/support/storage-conformance.js";
import { openStorage, prepareStorage } from "./open-storage.js";

describe.skipIf(lacksS3())("S3", () => {
  let s3;
  beforeAll(async () => {
    s3 = await startS3();
    for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
  });
  afterAll(() => (vi.unstubAllEnvs(), s3?.stop()));

  testStorageConformance(() => `s3://${s3.bucket}/${randomUUID()}`);

  test("no upload is left half done", async () => {
    expect((await s3.api.listMultipartUploads({ Bucket: s3.bucket })).Uploads ?? []).toEqual([]);
  });

  test("a bucket that is missing is not taken for an empty one", async () => {
    await expect(prepareStorage("s3://missing/a")).rejects.toThrow(/--storage cannot be used.*bucket does not exist/);
    for (const use of ["read", "list"]) {
      await expect(openStorage("s3://missing/a")[use]("b")).rejects.toMatchObject({ code: "unavailable" });
    }
  });
});
