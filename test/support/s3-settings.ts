import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { scratch } from "./scratch.js";

/** Fresh storage modules, whose S3 client sees these variables and none of the machine's own settings. */
export async function loadWithS3Settings(env: Record<string, string>) {
  for (const name of Object.keys(process.env)) if (/^(AWS_|LOCKSTEP_S3_)/.test(name)) vi.stubEnv(name, undefined);
  const none = join(scratch(), "none");
  const closed = { AWS_EC2_METADATA_DISABLED: "true", AWS_CONFIG_FILE: none, AWS_SHARED_CREDENTIALS_FILE: none };
  for (const [name, value] of Object.entries({ ...closed, ...env })) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.resetModules();
  return { ...(await import("../../io/storage/open-storage.js")), ...(await import("../../io/input/files/pin.js")) };
}
