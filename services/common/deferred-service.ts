import type { MethodDefinition, Server } from "@grpc/grpc-js";

export type ServiceHost = Pick<Server, "addService">;

type Method = MethodDefinition<unknown, unknown>;
type Loaded = Method & { readonly handle: (...args: unknown[]) => void };

/** One of gRPC's standard services, from a library that takes longer to load than all the rest of a start. */
export interface DeferredService {
  /** All that `addTo` adds. */
  readonly methods: readonly Pick<Method, "path" | "requestStream" | "responseStream">[];
  readonly addTo: (host: ServiceHost) => void;
}

/** By path. */
export function loadMethods({ addTo }: DeferredService): Map<string, Loaded> {
  const loaded = new Map<string, Loaded>();
  addTo({
    addService(definitions, handlers) {
      for (const [name, method] of Object.entries<Method>(definitions)) {
        const handle = (handlers[name] ?? handlers[method.originalName!]) as Loaded["handle"];
        loaded.set(method.path, { ...method, handle });
      }
    },
  });
  return loaded;
}

/** Adds the service's methods now, and loads it when the first is called. */
export function addDeferred(host: ServiceHost, service: DeferredService): void {
  let loaded: Map<string, Loaded> | undefined;
  for (const signature of service.methods) {
    const real = (): Loaded => (loaded ??= loadMethods(service)).get(signature.path)!;
    const method: Partial<Method> = {
      ...signature,
      requestDeserialize: (bytes) => real().requestDeserialize(bytes),
      responseSerialize: (response) => real().responseSerialize(response),
    };
    host.addService({ method: method as Method }, { method: (...args: unknown[]) => real().handle(...args) });
  }
}
