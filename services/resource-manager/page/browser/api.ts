// The page's calls to the resource-manager, and the polling that keeps a view up to date.
const tokenKey = "lockstep-token";
const refreshMs = 1_000;

/** The token lasts as long as the tab, and is never in an address that leaves the browser. */
export const token = {
  get: (): string | null => sessionStorage.getItem(tokenKey),
  set: (value: string): void => sessionStorage.setItem(tokenKey, value),
};

/** Dispatches "refused" when the server turns the token down. */
export const session = new EventTarget();

export async function call<Answer>(path: string, signal: AbortSignal, method = "GET"): Promise<Answer> {
  const headers = { authorization: `Bearer ${token.get()}` };
  const response = await fetch(`api/${path}`, { method, headers, signal }).catch(() => {
    throw new Error("The resource-manager does not answer.");
  });
  const body = (await response.json()) as Answer & { error: string };
  if (response.ok) return body;
  if (response.status === 401 || response.status === 403) {
    sessionStorage.removeItem(tokenKey);
    session.dispatchEvent(new CustomEvent("refused", { detail: body.error }));
  }
  throw new Error(body.error);
}

export function showError(error: unknown): void {
  const banner = document.querySelector("#trouble")!;
  const text = error instanceof Error ? error.message : "";
  if (banner.textContent !== text) banner.textContent = text;
}

/** Runs `refresh` at once, and then every second while the tab is in view, until it is "done". "again" skips the wait. */
export async function poll(signal: AbortSignal, refresh: () => Promise<"done" | "again" | "later">): Promise<void> {
  while (!signal.aborted) {
    try {
      const next = await refresh();
      showError(undefined);
      if (next === "done") return;
      if (next === "again") continue;
    } catch (error) {
      if (!signal.aborted) showError(error);
    }
    await new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), refreshMs));
  }
}
