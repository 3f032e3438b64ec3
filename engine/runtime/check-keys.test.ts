import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../client/client.js";
import { iterative, loadModel, runLocal, testContext } from "../../sdk/index.js";

function client() {
  const made = new Client({ address: "127.0.0.1:1", token: "a-token-that-is-long-enough-to-be-taken", tls: false });
  onTestFinished(() => made.close());
  return made;
}

const job = iterative({
  init: () => ({ model: 0 }),
  compute: () => 0,
  combine: (a) => a,
  update: () => ({ result: 0 }),
});

test.each([
  ["Client", "adress", "address", (options) => new Client(options)],
  ['Client\'s "tls"', "caFile", "ca", (tls) => new Client({ address: "127.0.0.1:1", tls })],
  ["submit()", "memory", "memoryBytes", (options) => client().submit("logreg", options)],
  ["resume()", "params", "containers", (options) => client().resume("job-1", options)],
  ["wait()", "timeoutMs", "signal", (options) => client().wait("job-1", options)],
  ["jobs()", "state", "states", (options) => client().jobs(options)],
  ["logs()", "container", "containerId", (options) => client().logs("job-1", options)],
  ["download()", "force", "overwrite", (options) => client().download("job-1", "out", options)],
  ["drain()", "wait", "undo", (options) => client().drain("worker-1", options)],
  ["runLocal()", "input", "inputs", (options) => runLocal(job, options)],
  ["testContext()", "param", "params", (options) => testContext(options)],
  ["loadModel()", "unseen", "unseenLevels", (options) => loadModel({}, options)],
])("%s refuses %s, and names %s", async (what, wrong, right, call) => {
  const error = await (async () => call({ [wrong]: 1 }))().catch((thrown) => thrown);
  expect(error.code).toBe("invalid");
  expect(error.message).toContain(`${what} does not take "${wrong}".`);
  expect(error.message.split("It takes ")[1].split(/[,.] ?/)).toContain(right);
});
