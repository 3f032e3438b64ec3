// The page's entry point: it asks for the token, and shows the view that the address names.
import { session, showError, token } from "./api.js";
import { element, note } from "./dom.js";
import { showJob } from "./job.js";
import { showOverview } from "./overview.js";

const main = document.querySelector("main")!;
let current = new AbortController();

function askForToken(problem: string): void {
  const input = element("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const form = element(
    "form",
    { className: "card sign-in" },
    element("h1", {}, "Sign in"),
    element("label", {}, "The cluster's client token", input),
    problem
      ? element("p", { className: "problem", role: "alert" }, problem)
      : note("It is the value of LOCKSTEP_TOKEN."),
    element("button", { className: "primary" }, "Sign in"),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    route();
  });
  main.append(form);
  input.focus();
}

function route(problem = ""): void {
  if (location.hash.startsWith("#token=")) {
    token.set(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
  }
  current.abort();
  current = new AbortController();
  const { signal } = current;
  main.replaceChildren();
  showError(undefined);
  document.title = "Lockstep";
  if (token.get() === null) return askForToken(problem);
  const [, jobId] = /^#\/jobs\/([\w.-]+)$/.exec(location.hash) ?? [];
  if (jobId) showJob(main, jobId, signal);
  else showOverview(main, signal);
  main.focus({ preventScroll: true });
}

addEventListener("hashchange", () => route());
session.addEventListener("refused", (event) => route((event as CustomEvent<string>).detail));
route();
