// Amazon's answers come from a mock on loopback, as its documentation gives them.
import { once } from "node:events";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadWithS3Settings } from "../../test/support/s3-settings.js";

const keys = { LOCKSTEP_S3_ACCESS_KEY_ID: "id", LOCKSTEP_S3_SECRET_ACCESS_KEY: "secret" };

async function serve(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const refuse = (response, status, code, headers) =>
  response.writeHead(status, headers).end(`<Error><Code>${code}</Code><Message>${code}.</Message></Error>`);

const listing = (names, more = "") =>
  `<ListBucketResult>${names.map((name) => `<Contents><Key>${name}</Key><Size>1</Size><ETag>e</ETag></Contents>`).join("")}${more}</ListBucketResult>`;

describe("credentials", () => {
  test("that cannot be fetched for a moment are waited for", async () => {
    let isAway = true;
    const fetched = {
      AccessKeyId: "id",
      SecretAccessKey: "secret",
      Token: "token",
      Expiration: "2100-01-01T00:00:00Z",
    };
    const { checkStorageAccess, pinFile } = await loadWithS3Settings({
      LOCKSTEP_S3_ENDPOINT: await serve((_request, response) => response.writeHead(200, { etag: "e" }).end()),
      AWS_CONTAINER_CREDENTIALS_FULL_URI: await serve((_request, response) =>
        isAway ? response.writeHead(503).end() : response.end(JSON.stringify(fetched)),
      ),
    });
    await checkStorageAccess("s3://bucket/ours");
    await expect(pinFile("s3://bucket/a")).rejects.toMatchObject({
      code: "unavailable",
      message: expect.stringMatching(/^Cannot get credentials for s3:\/\/bucket\/a .*LOCKSTEP_S3_ACCESS_KEY_ID/),
    });
    isAway = false;
    expect(await pinFile("s3://bucket/a")).toMatchObject({ version: "e" });
  }, 60_000);

  test("that have no source at all are a mistake", async () => {
    const { checkStorageAccess } = await loadWithS3Settings({ LOCKSTEP_S3_ENDPOINT: await serve(() => undefined) });
    await expect(checkStorageAccess("s3://bucket/ours")).rejects.toMatchObject({ code: "invalid" });
  });
});

describe("a policy that allows only our prefix", () => {
  /** Without ListBucket on the whole bucket, Amazon answers 403 for a key that does not exist. */
  const amazon = (objects) => (request, response) => {
    const url = new URL(request.url, "http://s3");
    const prefix = url.searchParams.get("prefix");
    const key = (request.headers["x-amz-copy-source"] ?? url.pathname).replace(/^\/?bucket\/?/, "");
    if (prefix?.startsWith("ours/")) response.end(listing(objects.filter((name) => name.startsWith(prefix))));
    else if (objects.includes(key) && key !== "ours/locked") response.writeHead(200, { etag: "e" }).end("x");
    else refuse(response, 403, "AccessDenied");
  };

  test("on Amazon, tells a missing key from a forbidden one", async () => {
    const endpoint = await serve(amazon(["ours/a", "ours/absent-not", "ours/locked"]));
    const { checkStorageAccess, openStorage, pinInputs } = await loadWithS3Settings({
      ...keys,
      LOCKSTEP_S3_ENDPOINT: endpoint,
    });
    await checkStorageAccess("s3://bucket/ours");
    const storage = openStorage("s3://bucket/ours");
    expect([await storage.has("absent"), await storage.read("absent")]).toEqual([false, undefined]);
    expect(await pinInputs(["s3://bucket/ours"])).toHaveLength(3);
    await expect(storage.has("locked")).rejects.toThrow("S3 refuses s3://bucket/ours/locked (status 403)");
    await expect(checkStorageAccess("s3://bucket/theirs")).rejects.toThrow("--storage cannot be used");
  });

  test("on Amazon, finds a key that appears between its 403 and the listing", async () => {
    const objects = [];
    const endpoint = await serve((request, response) => {
      amazon(objects)(request, response);
      objects[0] = "ours/new";
    });
    const { openStorage } = await loadWithS3Settings({ ...keys, LOCKSTEP_S3_ENDPOINT: endpoint });
    expect(String(await openStorage("s3://bucket/ours").read("new"))).toBe("x");
  });
});

test.for([
  [{}, "set LOCKSTEP_S3_REGION to the bucket's region"],
  [{ "x-amz-bucket-region": "af-south-1" }, "Set LOCKSTEP_S3_REGION=af-south-1"],
])("a 400 from an opt-in region, with the headers %j, says what to set", async ([headers, advice]) => {
  const endpoint = await serve((_request, response) =>
    refuse(response, 400, "IllegalLocationConstraintException", headers),
  );
  const { checkStorageAccess, pinFile } = await loadWithS3Settings({ ...keys, LOCKSTEP_S3_ENDPOINT: endpoint });
  await expect(pinFile("s3://bucket/a")).rejects.toThrow(advice);
  await expect(checkStorageAccess("s3://bucket/a")).rejects.toThrow(advice);
});

test.for(["", "<NextContinuationToken>same</NextContinuationToken>"])(
  "a listing that is cut off and cannot go on is an error: %j",
  async (token) => {
    const page = listing(["a/1"], `<IsTruncated>true</IsTruncated>${token}`);
    const endpoint = await serve((_request, response) => response.end(page));
    const { openStorage } = await loadWithS3Settings({ ...keys, LOCKSTEP_S3_ENDPOINT: endpoint });
    await expect(openStorage("s3://bucket").list("a")).rejects.toThrow("listing does not go on");
  },
);
