// The part of the address after "#". It holds all that chooses what is shown, so any view can be reloaded or shared.
import { useEffect, useState } from "preact/hooks";

export interface Address {
  /** As in ["jobs", JOB_ID]. */
  readonly steps: readonly string[];
  readonly query: URLSearchParams;
}

function currentAddress(): Address {
  const [, path = "", query] = /^#?([^?]*)(.*)$/.exec(location.hash)!;
  return { steps: path.split("/").filter((step) => step !== ""), query: new URLSearchParams(query) };
}

export function useAddress(): Address {
  const [address, setAddress] = useState(currentAddress);
  useEffect(() => {
    const follow = (): void => setAddress(currentAddress());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address;
}

/** Empty values are left out, and a list repeats its name. */
export function queryOf(values: Record<string, string | readonly string[]>): string {
  const entries = Object.entries(values).flatMap(([name, given]) => [given].flat().map((value) => [name, value]));
  const query = new URLSearchParams(entries.filter(([, value]) => value !== "")).toString();
  return query && `?${query}`;
}

export const jobAddress = (jobId: string): string => `#/jobs/${jobId}`;

export const comparisonAddress = (jobIds: readonly string[]): string => `#/compare${queryOf({ job: jobIds })}`;

/** Changes the address without a step in the browser's history, as typing should. */
export function replaceAddress(hash: string): void {
  history.replaceState(null, "", hash);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function useTitle(title: string | undefined): void {
  useEffect(() => {
    document.title = title ? `${title} - Lockstep` : "Lockstep";
  }, [title]);
}
