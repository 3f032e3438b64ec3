import type { MethodDefinition } from "@grpc/proto-loader";
import { grpc, lockstep } from "./generated/codecs.js";
import type * as Proto from "./generated/index.js";
import { methods } from "./generated/methods.js";

/** These must match the type generator's, in scripts/build-protos.js. */
const options = { longs: Number, enums: String, defaults: true, oneofs: true };

/**
 * Converting these from and to plain objects would be a tenth of an empty superstep. A field that is not on the wire is
 * only on the prototype of what they decode to, and is lost on the way to another thread, so senders set all that are not optional.
 */
const unconverted = ["SyncRequest", "SyncResponse", "Contribution"];

interface Codec {
  fromObject(init: unknown): unknown;
  encode(message: unknown): { finish(): Buffer };
  decode(bytes: Buffer): unknown;
  toObject(message: unknown, as: typeof options): unknown;
}

interface Signature {
  requestType: string;
  responseType: string;
  requestStream?: boolean;
  responseStream?: boolean;
}

export interface MessageType<Init, Message> {
  readonly serialize: (init: Init) => Buffer;
  readonly deserialize: (bytes: Buffer) => Message;
}

export function messageType<Init, Message>(name: string, codecs = lockstep.v1): MessageType<Init, Message> {
  const codec = codecs[name] as Codec;
  if (unconverted.includes(name)) {
    return { serialize: (init) => codec.encode(init).finish(), deserialize: (bytes) => codec.decode(bytes) as Message };
  }
  return {
    serialize: (init) => codec.encode(codec.fromObject(init)).finish(),
    deserialize: (bytes) => codec.toObject(codec.decode(bytes), options) as Message,
  };
}

function definitionOf(service: string, signatures: Record<string, Signature>, codecs = lockstep.v1): unknown {
  const entries = Object.entries(signatures).map(([name, signature]) => {
    const request = messageType(signature.requestType, codecs);
    const response = messageType(signature.responseType, codecs);
    const method = {
      path: `/${service}/${name}`,
      requestStream: signature.requestStream ?? false,
      responseStream: signature.responseStream ?? false,
      requestSerialize: request.serialize,
      requestDeserialize: request.deserialize,
      responseSerialize: response.serialize,
      responseDeserialize: response.deserialize,
    };
    return [name, method] as const;
  });
  return Object.fromEntries(entries);
}

const ownService = (name: keyof typeof methods): unknown => definitionOf(`lockstep.v1.${name}`, methods[name]);

export const jobService = ownService("JobService") as Proto.JobServiceDefinition;
export const clusterService = ownService("ClusterService") as Proto.ClusterServiceDefinition;
export const resourceService = ownService("ResourceService") as Proto.ResourceServiceDefinition;
export const taskService = ownService("TaskService") as Proto.TaskServiceDefinition;
export const barrierService = ownService("BarrierService") as Proto.BarrierServiceDefinition;
export const znodeService = ownService("ZnodeService") as Proto.ZnodeServiceDefinition;

export interface HealthRequest {
  readonly service: string;
}

const healthCheck = { requestType: "HealthCheckRequest", responseType: "HealthCheckResponse" };

/** gRPC's standard service, from the proto in the package grpc-health-check. */
export const healthService = definitionOf(
  "grpc.health.v1.Health",
  {
    Check: healthCheck,
    Watch: { ...healthCheck, responseStream: true },
    List: { requestType: "HealthListRequest", responseType: "HealthListResponse" },
  },
  grpc.health.v1,
) as Record<"Check" | "Watch" | "List", MethodDefinition<unknown, unknown>>;
