import type { Failure } from "../proto/generated/index.js";
import type { ContainerMessage } from "./assignment.js";
import { ProcessTree } from "./process-tree.js";

/** Ends this container and its children. Unlike `process.exit`, it does not wait for a busy thread. */
export function endGroup(): void {
  ProcessTree.ofThisContainer().killBeforeExit();
  process.kill(-process.pid, "SIGKILL");
}

export function tellWorker(message: ContainerMessage, sent: () => void = () => undefined): void {
  process.send!(message, sent);
}

/** The message goes on a sentence that begins "The container". */
export function endSelf({ code, message }: Failure): void {
  tellWorker({ kind: "ending", cause: message, code }, endGroup);
}
