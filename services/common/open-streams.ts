import { LockstepError } from "../../sdk/errors.js";
import { onAbort } from "./scope.js";
import { identify, type Tokens } from "./tokens.js";

/** A service's long-lived streams. A token that has been withdrawn keeps none open. */
export class OpenStreams {
  /** The token with which each was opened, by the function that ends it. */
  private readonly streams = new Map<(error: LockstepError) => void, string>();

  /** `over` aborts when the stream has ended. */
  add(token: string, over: AbortSignal, end: (error: LockstepError) => void): void {
    this.streams.set(end, token);
    onAbort(over, () => this.streams.delete(end));
  }

  /** Whoever has a newer token opens the stream again. */
  endWithdrawn(tokens: Tokens): void {
    for (const [end, token] of this.streams) {
      if (!identify(token, tokens)) end(new LockstepError("unavailable", "The stream's token has been withdrawn."));
    }
  }
}
