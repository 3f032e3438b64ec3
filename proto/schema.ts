import { loadSync, type MessageTypeDefinition } from "@grpc/proto-loader";
import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type * as Proto from "./generated/index.js";

const root = fileURLToPath(new URL(".", import.meta.url));

/** These options must match those in scripts/build-protos.js. */
export const packageDefinition = loadSync(
  readdirSync(`${root}/lockstep/v1`).map((name) => `lockstep/v1/${name}`),
  { includeDirs: [root], keepCase: false, longs: Number, enums: String, defaults: true, oneofs: true },
);

const definitionOf = (name: string): unknown => packageDefinition[`lockstep.v1.${name}`];

export const jobService = definitionOf("JobService") as Proto.JobServiceDefinition;
export const clusterService = definitionOf("ClusterService") as Proto.ClusterServiceDefinition;
export const resourceService = definitionOf("ResourceService") as Proto.ResourceServiceDefinition;
export const taskService = definitionOf("TaskService") as Proto.TaskServiceDefinition;
export const barrierService = definitionOf("BarrierService") as Proto.BarrierServiceDefinition;
export const znodeService = definitionOf("ZnodeService") as Proto.ZnodeServiceDefinition;

export function messageType<Init, Message>(name: string): MessageTypeDefinition<Init, Message> {
  return definitionOf(name) as MessageTypeDefinition<Init, Message>;
}
