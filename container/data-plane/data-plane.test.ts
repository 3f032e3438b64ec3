import fc from "fast-check";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { LockstepError } from "../../base/errors.js";
import { systemTimers } from "../../base/retry.js";
import { layoutOf } from "../../cluster/layout.js";
import { DataPlane } from "./data-plane.js";
import { openPullNetwork } from "./pull-client.js";
import { encodeAddress, MemoryFile, SharedFilePool } from "./shared-files.js";

const valueOf = (length) => new Uint8Array(length).map((_, at) => at % 251);
const isValue = (bytes, length) => Buffer.compare(bytes, valueOf(length)) === 0;

/** One container for each transport, holding the partition of its index. `reroute` may change where they dial. */
async function startEpoch(
  transports,
  { isShared = false, usesTls = false, leaseMs = 8_000, reroute = (address) => address, beforeLookUp = () => {} } = {},
) {
  const dataPlane = { listenHost: "127.0.0.1", advertiseHost: "127.0.0.1", jobKey: crypto.randomUUID() };
  const servers = await Promise.all(
    transports.map((transport, index) =>
      DataPlane.start(
        systemTimers,
        { containerId: `c${index}`, leaseMs, dataPlane: { ...dataPlane, transport, usesTls } },
        openPullNetwork,
      ),
    ),
  );
  const sharedFiles = new SharedFilePool({ maxMappedBytes: 0 });
  onTestFinished(() => [sharedFiles, ...servers].forEach((each) => each.close()));
  const placements = await Promise.all(
    servers.map(async ({ address }, index) => ({
      containerId: `c${index}`,
      partitions: [index],
      dataAddress: await reroute(address),
    })),
  );
  const [reasons, failures] = [[], []];
  const listener = { waiting: (reason) => reasons.push(reason), failed: (failure) => failures.push(failure) };
  const planes = servers.map((server, index) =>
    server.enter(
      { id: "e", quorum: 0, index, ...layoutOf({ master: "c0", placements }) },
      async (at) => {
        beforeLookUp();
        return placements[at];
      },
      isShared,
      listener,
    ),
  );
  function put(ref, length, inFile = false) {
    const address = inFile && sharedFiles.write(ref.superstep, valueOf(length));
    if (address) planes[ref.producer].putFile(ref, address);
    else planes[ref.producer].put(ref, valueOf(length));
  }
  return { servers, planes, put, reasons, failures };
}

const ref = { producer: 0, superstep: 0, name: "value" };

test("every container gets a value whole, whatever the transports and whether it asks before or after the put", async () => {
  const cases = fc.record({
    transports: fc.array(fc.constantFrom("auto", "tcp"), { minLength: 1, maxLength: 14, size: "max" }),
    origin: fc.nat(),
    length: fc.constantFrom(1, 70_001, 1_200_003),
    how: fc.constantFrom("take", "receive"),
    isShared: fc.boolean(),
    inFile: fc.boolean(),
    isPutFirst: fc.boolean(),
    usesTls: fc.boolean(),
  });
  const property = fc.asyncProperty(
    cases,
    async ({ transports, origin, length, how, isShared, inFile, isPutFirst, usesTls }) => {
      const { planes, put, failures } = await startEpoch(transports, { isShared, usesTls });
      const request = { ref: { ...ref, producer: origin % planes.length }, how };
      if (isPutFirst) put(request.ref, length, inFile);
      const pulls = planes.slice(how === "take" ? -1 : 0).map((plane) => plane.obtain(request));
      if (!isPutFirst) put(request.ref, length, inFile);
      const all = await Promise.all(pulls);
      expect(failures).toEqual([]);
      expect(all.every((bytes) => isValue(bytes, length))).toBe(true);
      if (isShared && how === "receive") expect((await planes.at(-1).obtain(request)).buffer).toBe(all.at(-1).buffer);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test.runIf(process.platform === "linux")("a container that cannot open a file gets its bytes", async () => {
  const { planes, put } = await startEpoch(["auto", "auto"]);
  put(ref, 300_000, true);
  const open = vi.spyOn(MemoryFile, "open").mockReturnValue(undefined);
  onTestFinished(() => open.mockRestore());
  expect(isValue(await planes[1].obtain({ ref, how: "take" }), 300_000)).toBe(true);
  expect(open).toHaveBeenCalledOnce();
});

test.runIf(process.platform === "linux")(
  "a container's Unix socket has no name by which another user could dial it",
  async () => {
    const sockets = () => readFileSync("/proc/net/unix", "utf8").match(/\S*lockstep-\S*/g) ?? [];
    const before = new Set(sockets());
    await startEpoch(["auto"]);
    const own = sockets().filter((name) => !before.has(name));
    expect(own).toContainEqual(expect.stringMatching(/^\/dev\/shm\//));
    expect(own.filter((name) => name.startsWith("/dev/shm") && existsSync(name))).toEqual([]);
  },
);

test.runIf(process.platform === "linux")("a value that a thread has shared can also be pulled", async () => {
  const { planes, failures } = await startEpoch(Array(6).fill("tcp"));
  const sharedFiles = new SharedFilePool({ maxMappedBytes: 0 });
  onTestFinished(() => sharedFiles.close());
  const location = encodeAddress(sharedFiles.write(0, valueOf(300_000)));
  const all = await Promise.all(planes.map((plane) => plane.obtain({ ref: { ...ref, location }, how: "receive" })));
  expect([all.every((bytes) => isValue(bytes, 300_000)), failures]).toEqual([true, []]);
});

test("a pull whose connections keep breaking goes on from where it was", async () => {
  async function reroute(address) {
    const relay = createServer((near) => {
      const far = connect(Number(address.split(":")[1]), "127.0.0.1");
      let leftBytes = 400_001;
      near.on("error", () => undefined).pipe(far);
      far.on("error", () => undefined);
      far.on("data", (chunk) => {
        near.write(chunk.subarray(0, leftBytes));
        if ((leftBytes -= chunk.length) > 0) return;
        near.end();
        far.destroy();
      });
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void relay.close());
    await once(relay, "listening");
    return `127.0.0.1:${relay.address().port}`;
  }
  const { planes, put, reasons } = await startEpoch(["tcp", "tcp"], { reroute });
  put(ref, 1_500_000);
  expect(isValue(await planes[1].obtain({ ref, how: "take" }), 1_500_000)).toBe(true);
  expect(reasons.at(-1)).toBeUndefined();
});

test.each([true, false])("with TLS %s, a value is readable on the wire only without it", async (usesTls) => {
  const seen = [];
  async function reroute(address) {
    const tap = createServer((near) => {
      const far = connect(Number(address.split(":")[1]), "127.0.0.1");
      for (const socket of [near, far]) socket.on("error", () => undefined).on("data", (chunk) => seen.push(chunk));
      near.pipe(far).pipe(near);
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void tap.close());
    await once(tap, "listening");
    return `127.0.0.1:${tap.address().port}`;
  }
  const { planes, put } = await startEpoch(["tcp", "tcp"], { usesTls, reroute });
  put(ref, 100_000);
  expect(isValue(await planes[1].obtain({ ref, how: "take" }), 100_000)).toBe(true);
  expect(Buffer.concat(seen).includes(valueOf(32))).toBe(!usesTls);
});

test.each([true, false])("with TLS %s, another job's container gives nothing away", async (usesTls) => {
  const other = await startEpoch(["tcp"], { usesTls });
  other.put(ref, 100);
  const reroute = () => other.servers[0].address;
  const { planes, reasons } = await startEpoch(["tcp", "tcp"], { usesTls, reroute, leaseMs: 200 });
  expect(await planes[1].obtain({ ref, how: "take" })).toBeUndefined();
  expect(reasons[0]).toMatch(usesTls ? /bad record mac/ : /refused this job's token/);
});

test("a source that cannot be reached is named while the pull waits, and when it gives up", async () => {
  const { servers, planes, reasons, failures } = await startEpoch(["tcp", "tcp"], { leaseMs: 200 });
  const source = `a value of superstep 0 from container c0 at ${servers[0].address}`;
  servers[0].close();
  expect(await planes[1].obtain({ ref, how: "take" })).toBeUndefined();
  expect(reasons[0]).toContain(`Container c1 is waiting for ${source}`);
  expect(failures[0]).toEqual({
    code: "FAILURE_CODE_PEER_UNREACHABLE",
    message: expect.stringContaining(`could not pull ${source}`),
  });
});

const failOnce = (code) =>
  vi.fn().mockImplementationOnce(() => {
    throw new LockstepError(code, "No address.");
  });

test("a pull says that it waits for its source's address while the sync-barrier is away, and then goes on", async () => {
  const { planes, put, reasons, failures } = await startEpoch(["tcp", "tcp"], {
    beforeLookUp: failOnce("unavailable"),
  });
  put(ref, 100);
  expect(isValue(await planes[1].obtain({ ref, how: "take" }), 100)).toBe(true);
  expect(reasons[0]).toBe("Container c1 is waiting for the address of another: No address.");
  expect([reasons.at(-1), failures]).toEqual([undefined, []]);
});

test.each([
  ["not-found", "lost a value of superstep 0"],
  ["invalid", "could not get the address of another: No address."],
])("a look-up that fails with %s ends the pull and the epoch", async (code, cause) => {
  const { planes, failures } = await startEpoch(["tcp", "tcp"], { beforeLookUp: failOnce(code) });
  expect(await planes[1].obtain({ ref, how: "take" })).toBeUndefined();
  expect(failures[0]).toEqual({ code: "FAILURE_CODE_EPOCH_BROKEN", message: expect.stringContaining(cause) });
});

test("a value is dropped when the next superstep starts", async () => {
  const { planes, put, failures } = await startEpoch(["auto", "auto"]);
  put(ref, 100);
  planes[0].advance(1);
  expect(await planes[1].obtain({ ref, how: "take" })).toBeUndefined();
  expect(failures).toMatchObject([{ code: "FAILURE_CODE_EPOCH_BROKEN" }]);
});
