import type * as ProtoLoader from "@grpc/proto-loader";
import type * as Reflection from "@grpc/reflection";
import { readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { packageRoot } from "../../sdk/package-files.js";
import type { DeferredService } from "../common/deferred-service.js";

const publicServices = ["lockstep.v1.JobService", "lockstep.v1.ClusterService"];

/** Lets a tool such as grpcurl learn the public API from the server. */
export const reflection: DeferredService = {
  methods: ["v1", "v1alpha"].map((version) => ({
    path: `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
    requestStream: true,
    responseStream: true,
  })),
  addTo(host) {
    const load = createRequire(import.meta.url);
    const { loadSync } = load("@grpc/proto-loader") as typeof ProtoLoader;
    const { ReflectionService } = load("@grpc/reflection") as typeof Reflection;
    const root = join(packageRoot, "proto");
    const files = readdirSync(join(root, "lockstep/v1")).map((name) => `lockstep/v1/${name}`);
    new ReflectionService(loadSync(files, { includeDirs: [root] }), { services: publicServices }).addToServer(host);
  },
};
