// What every view shares: the reader's token, and whether the resource-manager answers.
import { useEffect, useState } from "preact/hooks";

interface Session {
  readonly token: string | null;
  /** Why the last token was turned down. */
  readonly refusal: string;
  /** Unix time of the last answer, or of the page's start. */
  readonly contactAtMs: number;
  /** Present while there is no contact. */
  readonly silence?: string;
}

/** All tabs share it, and clusters under several prefixes of one proxy each have their own. */
const tokenKey = `lockstep-token ${location.pathname.replace(/\/+$/, "")}`;

export let session: Session = { token: localStorage.getItem(tokenKey), refusal: "", contactAtMs: Date.now() };
const changes = new EventTarget();

function change(fields: Partial<Session>): void {
  session = { ...session, ...fields };
  changes.dispatchEvent(new Event("change"));
}

export function signIn(token: string): void {
  localStorage.setItem(tokenKey, token);
  change({ token, refusal: "" });
}

export function signOut(refusal = ""): void {
  localStorage.removeItem(tokenKey);
  change({ token: null, refusal, silence: undefined });
}

export const noteContact = (): void => change({ contactAtMs: Date.now(), silence: undefined });

export const noteSilence = (silence: string): void => change({ silence });

addEventListener("storage", () => change({ token: localStorage.getItem(tokenKey) }));

/** One field of the session. The component is drawn again when that changes. */
export function useSession<Name extends keyof Session>(name: Name): Session[Name] {
  const [value, setValue] = useState(session[name]);
  useEffect(() => {
    const follow = (): void => setValue(session[name]);
    changes.addEventListener("change", follow);
    follow();
    return () => changes.removeEventListener("change", follow);
  }, [name]);
  return value;
}
