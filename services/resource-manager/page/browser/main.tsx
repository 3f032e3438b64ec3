// The page's entry point: its header, and the view that the address names.
import { render, type VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { queryOf, replaceAddress, useAddress, type Address } from "./address.js";
import { Cluster } from "./cluster.js";
import { Comparison } from "./comparison.js";
import { formatTime } from "./format.js";
import { filterOf, JobList } from "./job-list.js";
import { Job } from "./job/job.js";
import { Problem } from "./parts.js";
import { session, signIn, signOut, useSession } from "./session.js";
import { SignIn } from "./sign-in.js";

/** `lockstep cluster` prints an address with the token in it. A browser sends nothing that follows a "#". */
function takeToken(): void {
  const [, token] = /^#token=([!-~]+)$/.exec(location.hash) ?? [];
  if (token === undefined) return;
  signIn(token);
  replaceAddress("#/");
}

function View({ steps: [view, jobId = "", ...rest], query }: Address): VNode {
  if (view === undefined || (view === "jobs" && jobId === "")) return <JobList filter={filterOf(query)} />;
  if (view === "jobs" && /^\w[\w.-]*$/.test(jobId) && rest.length === 0) return <Job key={jobId} jobId={jobId} />;
  if (view === "compare") return <Comparison key={String(query)} jobIds={query.getAll("job")} />;
  return view === "cluster" ? <Cluster /> : <Problem text="There is no such page." />;
}

function App(): VNode {
  const address = useAddress();
  const [token, silence] = [useSession("token"), useSession("silence")];
  const [view] = address.steps;
  const main = useRef<HTMLElement>(null);
  // The link to the list leads back to the reader's filter.
  const listQuery = useRef("");
  if (view === undefined) listQuery.current = queryOf({ ...filterOf(address.query) });
  useEffect(() => {
    if (token !== null) main.current!.focus({ preventScroll: true });
  }, [address.steps.join("/"), token]);

  return (
    <>
      <header>
        <a class="brand" href="#/">
          <img src="icon.svg" alt="" width="22" height="22" />
          Lockstep
        </a>
        {token !== null && (
          <nav>
            <a href={`#/${listQuery.current}`} aria-current={view === undefined && "page"}>
              Jobs
            </a>
            <a href="#/cluster" aria-current={view === "cluster" && "page"}>
              Cluster
            </a>
            <button onClick={() => signOut()}>Sign out</button>
          </nav>
        )}
      </header>
      {silence && (
        <p class="silence" role="alert">
          <strong>No contact since {formatTime(session.contactAtMs)}.</strong> {silence} The page keeps trying.
        </p>
      )}
      <main ref={main} tabIndex={-1} class={silence && "stale"}>
        {token === null ? <SignIn /> : <View key={token} {...address} />}
      </main>
    </>
  );
}

// Each view is loaded after its address has changed, so the browser would scroll what is not there yet.
history.scrollRestoration = "manual";
takeToken();
addEventListener("hashchange", takeToken);
render(<App />, document.body);
