import { loadSync } from "@grpc/proto-loader";
import { ReflectionService } from "@grpc/reflection";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../sdk/package-files.js";
import type { RpcServer } from "../common/rpc-server.js";

const publicServices = ["lockstep.v1.JobService", "lockstep.v1.ClusterService"];

/** Lets a tool such as grpcurl learn the public API from the server. */
export function serveReflection(server: RpcServer): void {
  const root = join(packageRoot, "proto");
  const files = readdirSync(join(root, "lockstep/v1")).map((name) => `lockstep/v1/${name}`);
  const definitions = loadSync(files, { includeDirs: [root] });
  new ReflectionService(definitions, { services: publicServices }).addToServer(server.guarded("client"));
}
