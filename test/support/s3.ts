// A real S3 server on loopback.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
import { lacks } from "./availability.js";
import { freePorts } from "./ports.js";
import { eventually } from "./processes.js";
import { findProgram } from "./programs.js";

export const findSeaweed = () => findProgram("weed", { conda: ["seaweedfs"] });
const findMinio = () => findProgram("minio", { conda: ["minio-server"] });

export const lacksS3 = () => lacks("minio", findMinio());

/** `env` lets Lockstep use it, `bucket` is empty, and `api` is a client that is not Lockstep's. */
export async function startS3() {
  const folder = mkdtempSync(join(tmpdir(), "lockstep-s3-"));
  const [address, consoleAddress] = (await freePorts(2)).map((port) => `127.0.0.1:${port}`);
  const credentials = { accessKeyId: "lockstep-test", secretAccessKey: randomUUID() };
  const child = spawn(findMinio(), ["server", "--address", address, "--console-address", consoleAddress, folder], {
    env: {
      ...{ PATH: process.env.PATH, HOME: folder, MINIO_UPDATE: "off", MINIO_BROWSER: "off", MINIO_DRIVE_SYNC: "off" },
      ...{ MINIO_ROOT_USER: credentials.accessKeyId, MINIO_ROOT_PASSWORD: credentials.secretAccessKey },
    },
    stdio: "ignore",
  });
  const exited = once(child, "exit");
  const [endpoint, bucket] = [`http://${address}`, "lockstep"];
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const api = new S3({ endpoint, credentials, region: "us-east-1", forcePathStyle: true, maxAttempts: 1 });
  await eventually("S3 to answer", () => api.createBucket({ Bucket: bucket }).catch(() => undefined), { everyMs: 50 });
  return {
    address,
    bucket,
    api,
    env: {
      LOCKSTEP_S3_ENDPOINT: endpoint,
      LOCKSTEP_S3_ACCESS_KEY_ID: credentials.accessKeyId,
      LOCKSTEP_S3_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
    },
    async stop() {
      api.destroy();
      child.kill("SIGKILL");
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
