// The program of the thread that answers reflection's requests.
import type { MethodDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { ReflectionService } from "@grpc/reflection";
import { EventEmitter } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../base/errors.js";
import { packageRoot } from "../../base/package-files.js";
import type { ReflectionAnswer, ReflectionQuestion } from "./reflection.js";

const send = (answer: ReflectionAnswer): void => parentPort!.postMessage(answer);

/** By path. Each gives a request to the library, which answers it at once on a stream that never ends. */
const methods = new Map<string, (request: Buffer) => void>();

const root = join(packageRoot(), "proto");
const files = readdirSync(join(root, "lockstep/v1")).map((name) => `lockstep/v1/${name}`);
new ReflectionService(loadSync(files, { includeDirs: [root] }), { services: workerData as string[] }).addToServer({
  addService(definitions, handlers) {
    for (const [name, method] of Object.entries<MethodDefinition<unknown, unknown>>(definitions)) {
      const write = (response: unknown): void => send({ response: method.responseSerialize(response) });
      const stream = Object.assign(new EventEmitter(), { write });
      (handlers[name] as (stream: unknown) => void)(stream);
      methods.set(method.path, (request) => stream.emit("data", method.requestDeserialize(request)));
    }
  },
});

parentPort!.on("message", ({ path, request }: ReflectionQuestion) => {
  try {
    methods.get(path)!(Buffer.from(request));
  } catch (error) {
    send({ error: messageOf(error) });
  }
});
