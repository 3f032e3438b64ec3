// The form that asks for a token.
import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Note, Problem } from "./parts.js";
import { signIn, useSession } from "./session.js";

export function SignIn(): VNode {
  const refusal = useSession("refusal");
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current!.focus(), []);
  function submit(event: Event): void {
    event.preventDefault();
    signIn(input.current!.value.trim());
  }
  return (
    <form class="card sign-in" onSubmit={submit}>
      <h1>Sign in</h1>
      <label>
        The cluster's client token
        <input ref={input} type="password" required pattern="\s*[!-~]+\s*" autocomplete="off" />
      </label>
      <Problem text={refusal} />
      <Note>It is the value of LOCKSTEP_TOKEN. This browser keeps it until you sign out.</Note>
      <button class="primary">Sign in</button>
    </form>
  );
}
