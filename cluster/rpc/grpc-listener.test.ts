import * as grpc from "@grpc/grpc-js";
import { service } from "grpc-health-check";
import { once } from "node:events";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "./grpc-listener.js";
import { reflectionPaths } from "./reflection.js";

async function connect() {
  const listener = await listen({ address: "127.0.0.1:0", leaseMs: 60_000, maxMessageBytes: 2 ** 20 });
  listener.addReflection(["lockstep.v1.JobService"], () => undefined);
  const Health = grpc.makeGenericClientConstructor(service, "Health");
  const client = new Health(`127.0.0.1:${listener.port}`, grpc.credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
  onTestFinished(() => [client, listener].forEach((each) => each.close()));
  return client;
}

test("the standard client reads each kind of health check", async () => {
  const client = await connect();
  const [check, list] = [client.Check, client.List].map((method) => promisify(method.bind(client)));
  expect(await check({})).toEqual({ status: "SERVING" });
  await expect(check({ service: "other" })).rejects.toMatchObject({ code: grpc.status.NOT_FOUND });
  expect(await list({})).toEqual({ statuses: { "": { status: "SERVING" } } });
  for (const [name, status] of Object.entries({ "": "SERVING", other: "SERVICE_UNKNOWN" })) {
    const watch = client.Watch({ service: name }).on("error", () => undefined);
    expect(await once(watch, "data")).toEqual([{ status }]);
    watch.cancel();
  }
});

test.each(reflectionPaths)("%s refuses a damaged request, and answers the next caller", async (path) => {
  const client = await connect();
  const same = (bytes) => bytes;
  const ask = (bytes) => client.makeBidiStreamRequest(path, same, same).end(Buffer.from(bytes)).toArray();
  const listServices = [0x3a, 0];
  await expect(ask([0x3f])).rejects.toMatchObject({ code: grpc.status.INVALID_ARGUMENT });
  expect((await ask(listServices)).map(String)).toEqual([expect.stringContaining("lockstep.v1.JobService")]);
});
