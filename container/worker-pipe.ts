import type { Exit } from "../proto/generated/index.js";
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

export function endSelf(cause: string, code: Exit["code"]): void {
  tellWorker({ kind: "ending", cause, code }, endGroup);
}
