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

export function showTrouble(error: unknown): void {
  const trouble = document.querySelector("#trouble")!;
  const text = error instanceof Error ? error.message : "";
  if (trouble.textContent !== text) trouble.textContent = text;
}

/** Runs `refresh` now and then every second while the tab is in view, until it gives "done". With "again" it does not wait. */
export async function keepFresh(
  signal: AbortSignal,
  refresh: () => Promise<"done" | "again" | "later">,
): Promise<void> {
  while (!signal.aborted) {
    try {
      const next = await refresh();
      showTrouble(undefined);
      if (next === "done") return;
      if (next === "again") continue;
    } catch (error) {
      if (!signal.aborted) showTrouble(error);
    }
    await new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), refreshMs));
  }
}
