import { Outbox } from "./outbox.js";
import type { Message } from "./peer.js";
import type { Departure, Letter, MailRequest } from "./requests.js";
import type { Shipping } from "./shipping.js";

/** Sends each rank one letter for all of a thread's ranks. Letters between those ranks stay on the thread. */
export function departMail(requests: readonly MailRequest[], shipping: Shipping): Departure {
  const sorted = new Map<number, Outbox>();
  for (const { rank, outbox } of requests) {
    outbox.forEach((to, message) => (sorted.get(to) ?? sorted.set(to, new Outbox()).get(to)!).add(rank, message));
  }
  const arrived = new Map(requests.map(({ rank }): [number, Outbox[]] => [rank, []]));
  const letters: Letter[] = [];
  for (const [to, box] of sorted) {
    if (arrived.has(to)) arrived.get(to)!.push(box);
    else {
      const attachments = box.attachments.map((bytes) => shipping.ship(bytes, "offer"));
      letters.push({ to, records: shipping.ship(box.records, "offer"), attachments });
    }
  }
  return {
    postings: { letters },
    arrive: arrival(
      arrived,
      requests.map(({ finish }) => finish),
      shipping,
    ),
  };
}

/** Apart from `departMail`, so that it keeps none of what was sent alive. */
function arrival(
  arrived: Map<number, Outbox[]>,
  finishes: readonly MailRequest["finish"][],
  shipping: Shipping,
): Departure["arrive"] {
  return async ({ letters = [] }) => {
    const own = letters.filter(({ to }) => arrived.has(to));
    const contents = await shipping.collect(
      own.flatMap(({ records, attachments }) => [records, ...attachments]),
      "take",
    );
    for (const { to, attachments } of own) {
      const [records, ...attached] = contents.splice(0, 1 + attachments.length);
      arrived.get(to)!.push(new Outbox(records, attached));
    }
    const boxes = [...arrived.values()];
    return (index) => {
      const inbox: Message[] = [];
      for (const box of boxes[index]!.splice(0)) box.openInto(inbox);
      // The sort is stable, and one sender's messages are all in one letter.
      return finishes[index]!(inbox.sort((a, b) => a.from - b.from));
    };
  };
}
