import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { znodeService } from "../../proto/schema.js";
import { GrpcLink } from "./grpc-link.js";

vi.mock("node:dns/promises", () => ({
  lookup: async () => ["127.0.0.2", "127.0.0.3"].map((address) => ({ address, family: 4 })),
}));

const refuse = (_call, respond) => respond({ code: status.UNAVAILABLE, details: "It is a standby." });

async function serve(address, handlers) {
  const server = new Server();
  server.addService(znodeService, handlers);
  onTestFinished(() => server.forceShutdown());
  return promisify(server.bindAsync).call(server, address, ServerCredentials.createInsecure());
}

function linkTo(address, leaseMs) {
  const link = new GrpcLink({ peer: "the peer", addresses: [address], credentials: { token: "a" }, leaseMs });
  onTestFinished(() => link.close());
  return link;
}

test.runIf(process.platform === "linux")("of two replicas behind one name, the second is found too", async () => {
  const port = await serve("127.0.0.2:0", { ListChildren: refuse });
  await serve(`127.0.0.3:${port}`, { ListChildren: (_call, respond) => respond(null, { names: ["leader"] }) });
  const link = linkTo(`replicas.test:${port}`, 8_000);
  let answer;
  for (let tries = 0; tries < 60 && !answer; tries++) {
    answer = await link.call(znodeService.ListChildren, {}).catch(() => undefined);
  }
  expect(answer).toEqual({ names: ["leader"] });
});

test("a call that is refused does not end a stream on the same channel, also after several keepalives", async () => {
  const leaseMs = 4_000;
  const port = await serve("127.0.0.1:0", {
    ListChildren: refuse,
    WatchZnodes(call) {
      call.write({ path: "first" });
      setTimeout(() => call.write({ path: "later" }), leaseMs / 2 + 100);
    },
  });
  const link = linkTo(`127.0.0.1:${port}`, leaseMs);
  const stream = link.stream(znodeService.WatchZnodes, {});
  await stream.next();
  await expect(link.call(znodeService.ListChildren, {})).rejects.toThrow("It is a standby.");
  expect((await stream.next()).value.path).toBe("later");
  await stream.return();
});
