import { MessageChannel, type MessagePort } from "node:worker_threads";
import type { Failure } from "../../../../proto/generated/index.js";
import { onAbort } from "../../../../base/scope.js";
import type { FromExchange, ToExchange } from "../thread/protocol.js";
import type { EpochPlane } from "./epoch-plane.js";
import { transferOf } from "./memory.js";

/** A thread's line to the data plane, for the holders that it runs. It closes when `signal` aborts. */
export function openThreadPort(
  plane: EpochPlane,
  holders: readonly number[],
  signal: AbortSignal,
  failed: (failure: Failure) => void,
): MessagePort {
  const { port1: own, port2: theirs } = new MessageChannel();
  const post = (message: ToExchange, bytes?: Uint8Array): void => own.postMessage(message, transferOf(bytes));
  for (const holder of holders) plane.makers.set(holder, (ticket) => post({ kind: "make", ticket }));
  plane.onRelay = (superstep) => post({ kind: "relaying", superstep });
  own.on("message", (message: FromExchange) => {
    if (message.kind === "advance") return plane.advance(message.superstep);
    if (message.kind === "put") return plane.put(message.ticket, message.bytes);
    if (message.kind === "spooled") return plane.putFile(message.ticket, message.address);
    if (message.kind === "threw") return failed(message.failure);
    void plane.obtain(message).then((bytes) => post({ kind: "pulled", id: message.id, bytes }, bytes));
  });
  onAbort(signal, () => own.close());
  return theirs;
}
