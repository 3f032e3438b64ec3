import { AssumeRoleCommand, STSClient } from "@aws-sdk/nested-clients/sts";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadWithS3Settings } from "../../test/support/s3-settings.js";
import { lacksS3, startS3 } from "../../test/support/s3.js";

describe("a policy that allows only our prefix", () => {
  test.skipIf(lacksS3())(
    "on MinIO, serves as storage, input and output",
    async () => {
      const minio = await startS3();
      onTestFinished(minio.stop);
      const [objectActions, bucket] = [
        ["Get", "Put", "Delete"].map((verb) => `s3:${verb}Object`),
        "arn:aws:s3:::lockstep",
      ];
      const Statement = [
        { Effect: "Allow", Action: objectActions, Resource: [`${bucket}/ours/*`] },
        {
          Effect: "Allow",
          Action: ["s3:ListBucket"],
          Resource: [bucket],
          Condition: { StringLike: { "s3:prefix": ["ours/*"] } },
        },
      ];
      const { LOCKSTEP_S3_ENDPOINT: endpoint } = minio.env;
      const sts = new STSClient({ endpoint, region: "us-east-1", credentials: await minio.api.config.credentials() });
      const Policy = JSON.stringify({ Version: "2012-10-17", Statement });
      const { Credentials: limited } = await sts.send(new AssumeRoleCommand({ Policy, RoleSessionName: "test" }));
      const { openOutput, pinInputs, prepareStorage } = await loadWithS3Settings({
        LOCKSTEP_S3_ENDPOINT: endpoint,
        AWS_ACCESS_KEY_ID: limited.AccessKeyId,
        AWS_SECRET_ACCESS_KEY: limited.SecretAccessKey,
        AWS_SESSION_TOKEN: limited.SessionToken,
      });
      await prepareStorage("s3://lockstep/ours");
      expect(await pinInputs(["s3://lockstep/ours"])).toHaveLength(1);
      expect(await pinInputs(["s3://lockstep/ours/lock*"])).toHaveLength(1);
      const output = openOutput("s3://lockstep/ours");
      expect([await output.has("absent"), await output.move("absent", "b")]).toEqual([false, false]);
      await output.remove("");
      expect(await output.list("")).toEqual([]);
      await expect(prepareStorage("s3://lockstep/theirs")).rejects.toThrow("--storage cannot be used");
    },
    60_000,
  );
});
