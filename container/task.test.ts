import { expect, test, vi } from "vitest";
import { LockstepError } from "../base/errors.js";
import { peerFinder } from "./task.js";

const peerAt = (index) => ({ containerId: `c${index}`, dataAddress: `host:${index}` });
const epoch = { id: "e", master: "c7", masterIndex: 7, masterAddress: "host:7" };

/** A sync-barrier that answers with ten peers at a time. */
function finder(placements = []) {
  const call = vi.fn(async (_method, { index }) => {
    const first = index - (index % 10);
    return { first, peers: Array.from({ length: 10 }, (_, at) => peerAt(first + at)) };
  });
  return { call, find: peerFinder({ epoch, placements }, { call }) };
}

test("nobody asks for the master, and the master asks for nobody", async () => {
  const [other, master] = [finder(), finder([0, 1].map(peerAt))];
  expect([await other.find(7), await master.find(1)]).toEqual([peerAt(7), peerAt(1)]);
  expect([other.call.mock.calls, master.call.mock.calls]).toEqual([[], []]);
});

test("peers that are wanted together and come in one answer cost one call", async () => {
  const { call, find } = finder();
  const wanted = [11, 12, 35, 19, 30];
  expect(await Promise.all(wanted.map(find))).toEqual(wanted.map(peerAt));
  expect(call).toHaveBeenCalledTimes(2);
});

test("a call that has failed is made again for the next who asks", async () => {
  const { call, find } = finder();
  call.mockRejectedValueOnce(new LockstepError("unavailable", "Away."));
  await expect(find(11)).rejects.toThrow("Away.");
  expect(await find(11)).toEqual(peerAt(11));
});
