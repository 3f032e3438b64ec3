import type { MessagePort } from "node:worker_threads";
import { smallPositionBytes, type Answer } from "../../../../sdk/engine/roles.js";
import type { LockstepError } from "../../../../sdk/errors.js";
import { childScope } from "../../../../base/scope.js";
import { dialBarrier } from "../dial.js";
import type { SyncMessage } from "../dial.js";
import type { Arrival, Release } from "../dial.js";
import { preciseNow } from "../../../common/traceparent.js";
import { transferOf } from "../data-plane/memory.js";
import type { MasterTerms } from "../master-terms.js";
import { createParticipant, step, type Event } from "../participant.js";
import type { FromDirectLine, Timed, ToDirectLine } from "./protocol.js";
import { failureOf } from "./failure-of.js";

export interface DirectWork {
  readonly terms: MasterTerms;
  compute(release: Release): Promise<Arrival>;
  update(delivery: Arrival, wantsPosition: boolean): Promise<Timed<Answer>>;
}

/**
 * Takes one epoch's supersteps straight from the barrier, on a thread that has loaded and is its container's only one.
 * The main thread says when to dial, hears how each line ends, and closes `port` when the epoch does. It is told each of
 * the master's answers, and waited for only where one has to be stored first.
 */
export function followDirectly(port: MessagePort, work: DirectWork): void {
  const scope = childScope();
  const participant = { ...createParticipant(), isComputing: false };
  const post = (message: FromDirectLine, transfer?: ArrayBuffer[]): void => port.postMessage(message, transfer);
  const computed = (arrival: Arrival): void => handle({ kind: "computed", arrival });
  const threw = (thrown: unknown): void => post({ kind: "threw", failure: failureOf(thrown) });
  let send: (message: SyncMessage) => void;

  async function update(delivery: Arrival): Promise<void> {
    if (delivery.superstep < 0) return post({ kind: "loaded", delivery });
    const deliveredMs = preciseNow();
    const answer = await work.update(delivery, work.terms.wantsPosition);
    const { superstep, timings } = delivery;
    const updated = { superstep, timings, answer, deliveredMs, updatedMs: preciseNow(), hasGoneOn: false };
    if (answer.kind === "result") return post({ kind: "updated", updated });
    const isLarge = (answer.position?.length ?? 0) > smallPositionBytes;
    updated.hasGoneOn = !isLarge && !answer.checkpointFiles && !work.terms.mustWait;
    if (updated.hasGoneOn)
      handle({ kind: "answered", release: { superstep: answer.supersteps, value: answer.release } });
    post({ kind: "updated", updated }, isLarge ? transferOf(answer.position) : undefined);
  }

  function handle(event: Event): void {
    if (scope.signal.aborted) return;
    for (const effect of step(participant, event)) {
      if (effect.kind === "send") send(effect.request);
      else if (effect.kind === "compute") work.compute(effect.release).then(computed, threw);
      else update(effect.delivery).catch(threw);
    }
  }

  port.on("close", () => scope.abort());
  port.on("message", (message: ToDirectLine) => {
    if (message.kind === "answered") return handle(message);
    dialBarrier(message.target, scope.signal, {
      opened: (write) => ((send = write), handle({ kind: "connected" })),
      established: () => post({ kind: "established" }),
      received: ({ release, arrival }) =>
        handle(release ? { kind: "released", release } : { kind: "delivered", delivery: arrival }),
    }).catch(({ code, message }: LockstepError) => post({ kind: "lost", code, message }));
  });
}
