// The page's calls to the resource-manager, and the polling that keeps a view up to date.
import { useEffect, useState } from "preact/hooks";
import { LockstepError, messageOf, type ErrorCode } from "../../../../base/errors.js";
import { noteContact, noteSilence, session, signOut } from "./session.js";

/** The call did not reach a resource-manager that leads, or got no answer. */
class NoContactError extends Error {}

/** After the first of these times without an answer the page says so, and after the second it gives the call up. */
const patienceMs = 4_000;
const timeoutMs = 20_000;
const noAnswer = "The resource-manager does not answer.";

export const refreshMs = 1_000;

async function send<Answer>(method: string, path: string, signal: AbortSignal): Promise<Answer> {
  const { token } = session;
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`api/${path}`, { method, headers, signal }).catch(() => undefined);
  const body = (await response?.json().catch(() => undefined)) as { error?: string; code?: ErrorCode } | undefined;
  if (!response || signal.aborted) throw new NoContactError(noAnswer);
  if (response.ok && body) return body as Answer;
  // The resource-manager's own errors have a code. Any other comes from something in front of it.
  if (!body?.code || !body.error) {
    throw new NoContactError(`A proxy answers with status ${response.status} in place of the resource-manager.`);
  }
  if (body.code === "unavailable") throw new NoContactError(body.error);
  // A team may be forbidden an action, and still be signed in.
  const isRefused = body.code === "unauthenticated" || (body.code === "forbidden" && method === "GET");
  if (isRefused && token === session.token) signOut(body.error);
  throw new LockstepError(body.code, body.error);
}

export async function call<Answer>(method: "GET" | "POST", path: string, signal?: AbortSignal): Promise<Answer> {
  const timeout = AbortSignal.timeout(timeoutMs);
  const startedAtMs = Date.now();
  const waiting = setTimeout(() => session.contactAtMs <= startedAtMs && noteSilence(noAnswer), patienceMs);
  try {
    const answer = await send<Answer>(method, path, signal ? AbortSignal.any([signal, timeout]) : timeout);
    noteContact();
    return answer;
  } catch (error) {
    if (!(error instanceof NoContactError)) noteContact();
    else if (!signal?.aborted && method === "GET") noteSilence(error.message);
    throw error;
  } finally {
    clearTimeout(waiting);
  }
}

export interface Polled<Value> {
  /** The latest that was loaded. It stays while later loads fail, and until a new `key` has been loaded. */
  readonly value?: Value;
  /** Why the resource-manager has refused the last load. */
  readonly error?: string;
}

/**
 * Loads a value at once, and again `pauseMs` after each answer while the tab is in view. A pause of Infinity ends that, and
 * a new `key` starts it anew. A load that fails is repeated.
 */
export function usePolled<Value>(
  key: string,
  load: (signal: AbortSignal, last: Value | undefined) => Promise<Value>,
  pauseMs: (value: Value) => number = () => refreshMs,
): Polled<Value> {
  const [polled, setPolled] = useState<Polled<Value>>({});
  useEffect(() => {
    const polling = new AbortController();
    const { signal } = polling;
    async function poll(last?: Value): Promise<void> {
      let [value, pause] = [last, refreshMs];
      try {
        value = await load(signal, last);
        pause = pauseMs(value);
        if (!signal.aborted) setPolled({ value });
      } catch (thrown) {
        const error = thrown instanceof NoContactError ? undefined : messageOf(thrown);
        if (!signal.aborted) setPolled((before) => ({ ...before, error }));
      }
      // A browser gives no frames to a tab that is out of view.
      if (pause < Infinity) setTimeout(() => requestAnimationFrame(() => void (signal.aborted || poll(value))), pause);
    }
    void poll();
    return () => polling.abort();
  }, [key]);
  return polled;
}

export interface Action {
  readonly isBusy: boolean;
  /** Why the last try has failed. It stays until the next. */
  readonly error: string;
  readonly run: (act: () => Promise<unknown>) => void;
}

/** The state of something that the reader does, such as a cancel. */
export function useAction(): Action {
  const [state, setState] = useState({ isBusy: false, error: "" });
  function run(act: () => Promise<unknown>): void {
    if (state.isBusy) return;
    setState({ isBusy: true, error: "" });
    act().then(
      () => setState({ isBusy: false, error: "" }),
      (error: unknown) => setState({ isBusy: false, error: messageOf(error) }),
    );
  }
  return { ...state, run };
}
