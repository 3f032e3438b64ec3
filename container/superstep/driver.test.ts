import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../base/clock.js";
import { LockstepError } from "../../base/errors.js";
import { CommitFlags } from "../commit/machine.js";
import { createParticipant, step, SuperstepDriver } from "./driver.js";
import { encodeArrival } from "./messages.js";

const release = (superstep) => ({ superstep, value: Buffer.alloc(0) });
const computed = (superstep) => ({ superstep, parts: [], reports: [] });
const arrival = (superstep) => encodeArrival(computed(superstep));
const delivery = (superstep) => ({ superstep, contributions: [], placements: [], arrivedMs: [] });

function loaded() {
  const participant = createParticipant(arrival(-1));
  return (event) => step(participant, event);
}

test("computes each release once", () => {
  const hear = loaded();
  expect(hear({ kind: "released", release: release(0) })).toEqual([{ kind: "compute", release: release(0) }]);
  expect(hear({ kind: "computed", arrival: arrival(0) })).toEqual([{ kind: "send", request: { arrival: arrival(0) } }]);
  expect(hear({ kind: "released", release: release(0) })).toEqual([]);
});

test("gives the master each delivery once", () => {
  const hear = loaded();
  expect(hear({ kind: "delivered", delivery: delivery(-1) })).toEqual([{ kind: "update", delivery: delivery(-1) }]);
  expect(hear({ kind: "delivered", delivery: delivery(-1) })).toEqual([]);
});

test("after reconnecting, sends its answer before the arrival that depends on it", () => {
  const hear = loaded();
  expect(hear({ kind: "answered", release: release(0) }).map(({ kind }) => kind)).toEqual(["send", "compute"]);
  hear({ kind: "computed", arrival: arrival(0) });
  expect(hear({ kind: "connected" }).map(({ request }) => request)).toEqual([
    { release: release(0) },
    { arrival: arrival(0) },
  ]);
});

test("skips to the latest release when it falls behind a partial barrier", () => {
  const hear = loaded();
  hear({ kind: "released", release: release(0) });
  expect([1, 2].flatMap((superstep) => hear({ kind: "released", release: release(superstep) }))).toEqual([]);
  expect(hear({ kind: "computed", arrival: arrival(0) }).slice(1)).toEqual([{ kind: "compute", release: release(2) }]);
});

describe("a driver", () => {
  const broken = new LockstepError("unavailable", "The connection was closed.");
  const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

  beforeEach(() => vi.useFakeTimers());
  afterEach(() => vi.useRealTimers());

  /** A master's driver whose gRPC stream has joined. `grpc` has what it sent there, and `dials` its framed sessions. */
  function connected(settings = {}) {
    const life = new AbortController();
    onTestFinished(() => life.abort());
    const [grpc, posted, dials] = [[], [], []];
    const framedSession = ({ address }, _method, _signal, { opened, received }) =>
      new Promise((_resolve, fail) => {
        const sent = [];
        dials.push({ address, sent, open: () => opened((request) => sent.push(request)), received, fail });
      });
    const driver = new SuperstepDriver(
      { clock: systemClock, random: { fraction: () => 0 }, transport: { framedSession } },
      { epochId: "1-a", framedAddress: "barrier", loaded: computed(-1), flags: new CommitFlags().cells, ...settings },
      {
        compute: async ({ superstep }) => computed(superstep),
        update: async ({ superstep }) => ({ supersteps: superstep + 1, release: Buffer.alloc(0) }),
      },
      (message) => (message.kind === "send" ? grpc.push(message.request) : posted.push(message)),
      life.signal,
    );
    const connect = () => driver.receive({ kind: "connected", credentials: {} });
    connect();
    return { grpc, posted, dials, connect, overGrpc: (response) => driver.receive({ kind: "received", response }) };
  }

  function join(dial) {
    dial.open();
    dial.received({ joined: true });
  }

  test("starts on gRPC, and stays there until its framed session has joined", async () => {
    const { grpc, dials, overGrpc } = connected();
    dials[0].open();
    overGrpc({ release: release(0) });
    await pass(0);
    expect(grpc).toEqual([{ route: 1 }, { arrival: arrival(-1) }, { arrival: arrival(0) }]);
    expect(dials).toMatchObject([{ address: "barrier", sent: [{ join: { epochId: "1-a" } }] }]);
  });

  test("dials nothing if it is to use gRPC alone", () => {
    const { grpc, dials } = connected({ framedAddress: undefined });
    expect([grpc, dials]).toEqual([[{ route: 1 }, { arrival: arrival(-1) }], []]);
  });

  test("moves to a framed session that has joined, and stays there when gRPC reconnects", async () => {
    const { grpc, dials, connect } = connected();
    grpc.length = 0;
    join(dials[0]);
    connect();
    dials[0].received({ release: release(0) });
    await pass(0);
    expect(dials[0].sent.slice(1)).toEqual([{ route: 2 }, { arrival: arrival(-1) }, { arrival: arrival(0) }]);
    expect([grpc, dials.length]).toEqual([[], 1]);
  });

  test("sends its last messages again on a higher route when the session breaks, and when the next joins", async () => {
    const { grpc, dials } = connected();
    grpc.length = 0;
    join(dials[0]);
    dials[0].received({ delivery: delivery(0) });
    await pass(0);
    dials[0].fail(broken);
    await pass(10);
    const last = [{ release: release(1) }, { arrival: arrival(1) }];
    expect(grpc).toEqual([{ route: 3 }, ...last]);
    join(dials[1]);
    expect(dials[1].sent.slice(1)).toEqual([{ route: 4 }, ...last]);
  });

  test("reports a slow carrier only when gRPC has delivered something since a dial failed", async () => {
    const { posted, dials, overGrpc } = connected();
    overGrpc({ release: release(0) });
    dials[0].fail(broken);
    await pass(10);
    expect(posted).toEqual([]);
    overGrpc({ release: release(1) });
    overGrpc({ release: release(2) });
    expect(posted).toEqual([{ kind: "slow-carrier", cause: broken.message }]);
  });

  test("reports no slow carrier once a later dial has joined", async () => {
    const { posted, dials, overGrpc } = connected();
    dials[0].fail(broken);
    await pass(100);
    join(dials[1]);
    overGrpc({ release: release(0) });
    expect(posted).toEqual([]);
  });

  test("reports no slow carrier for a session that broke after it had joined", async () => {
    const { posted, dials, overGrpc } = connected();
    join(dials[0]);
    dials[0].fail(broken);
    await pass(0);
    overGrpc({ release: release(0) });
    expect(posted).toEqual([]);
  });
});
