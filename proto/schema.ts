import { lockstep } from "./generated/codecs.js";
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

export function messageType<Init, Message>(name: string): MessageType<Init, Message> {
  const codec = lockstep.v1[name] as Codec;
  if (unconverted.includes(name)) {
    return { serialize: (init) => codec.encode(init).finish(), deserialize: (bytes) => codec.decode(bytes) as Message };
  }
  return {
    serialize: (init) => codec.encode(codec.fromObject(init)).finish(),
    deserialize: (bytes) => codec.toObject(codec.decode(bytes), options) as Message,
  };
}

function definitionOf(service: keyof typeof methods): unknown {
  const entries = Object.entries<Signature>(methods[service]).map(([name, signature]) => {
    const [request, response] = [messageType(signature.requestType), messageType(signature.responseType)];
    const method = {
      path: `/lockstep.v1.${service}/${name}`,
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

export const jobService = definitionOf("JobService") as Proto.JobServiceDefinition;
export const clusterService = definitionOf("ClusterService") as Proto.ClusterServiceDefinition;
export const resourceService = definitionOf("ResourceService") as Proto.ResourceServiceDefinition;
export const taskService = definitionOf("TaskService") as Proto.TaskServiceDefinition;
export const barrierService = definitionOf("BarrierService") as Proto.BarrierServiceDefinition;
export const znodeService = definitionOf("ZnodeService") as Proto.ZnodeServiceDefinition;
