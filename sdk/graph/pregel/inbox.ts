import { inspect } from "node:util";
import { resized } from "../../input/resized.js";
import type { Vertices } from "../graph.js";
import { findId, idCount, idValue } from "../ids.js";
import { Mailbag, type Combine } from "./mailbag.js";
import { noSuchVertex, type Mail } from "./outbox.js";

/** Sorts a superstep's mail by vertex, in time that does not grow with the vertices that get none. */
export class Inbox {
  private readonly bag: Mailbag;
  /** Each vertex's messages are a chain. A link is one more than a message's index, and 0 ends the chain. */
  private readonly heads: Uint32Array;
  private links = new Uint32Array(0);

  constructor(
    private readonly vertices: Vertices,
    combine: Combine | undefined,
  ) {
    this.heads = new Uint32Array(idCount(vertices.ids));
    this.bag = new Mailbag(this.heads.length, combine);
  }

  /** Gives the vertex of each message. `take` must be called for each of them before the next `fill`. */
  fill(mail: readonly Mail[]): Uint32Array {
    const { bag, heads } = this;
    bag.clear();
    for (const one of mail) this.unpack(one);
    const addresses = bag.addresses();
    if (this.links.length < addresses.length) this.links = resized(this.links, 0, addresses.length);
    const { links } = this;
    for (let index = addresses.length - 1; index >= 0; index--) {
      links[index] = heads[addresses[index]!]!;
      heads[addresses[index]!] = index + 1;
    }
    return addresses;
  }

  take(vertex: number): unknown[] {
    const { links, heads, bag } = this;
    const head = heads[vertex]!;
    if (head === 0) return [];
    heads[vertex] = 0;
    const messages = [bag.messages.get(head - 1)];
    for (let link = links[head - 1]!; link > 0; link = links[link - 1]!) messages.push(bag.messages.get(link - 1));
    return messages;
  }

  private unpack({ to, messages, named }: Mail): void {
    const { bag } = this;
    const { ids, isNumeric } = this.vertices;
    const count = idCount(ids);
    for (let at = 0; at < to.length; at++) {
      const vertex = to[at]! < count ? to[at]! : findId(ids, named, to[at]! - count, isNumeric);
      if (vertex < 0) throw noSuchVertex(inspect(idValue(named, to[at]! - count, isNumeric)));
      bag.add(vertex, messages[at]);
    }
  }
}
