// The changes to the graph that one rank's vertices ask for in a round, and the batches in which they travel.
import { inspect } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { IdDictionary } from "../../io/input/edges/id-dictionary.js";
import type { IdList } from "../../io/input/records/partition.js";
import { pick } from "../graph/arrays.js";
import type { Vertices } from "../graph/graph.js";
import { countUpTo, idCount, isInteger, oneId, pickIds } from "../graph/ids.js";
import { groupByRank } from "../graph/runs.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { ValueList, type PackedValues } from "./value-list.js";

/** Requests of one kind, in the order in which they were made. */
export interface Requests {
  /** The vertex of each, or the source of its edge. */
  readonly ids: IdList;
  /** The target of each edge. */
  readonly targets: IdList;
  /** The weight of each added edge, or the value of each added vertex. */
  readonly values: PackedValues;
}

/** One round's changes from one rank to the owner of their `ids`. A kind without requests is absent. */
export interface ChangeBatch {
  removedEdges?: Requests;
  addedVertices?: Requests;
  addedEdges?: Requests;
  /** The targets of added edges, which their owners add if they are missing. */
  addedTargets?: Requests;
}

/** Collects requests of one kind. An id is its number in the log's dictionary. */
class RequestList {
  readonly ids: number[] = [];
  readonly targets: number[] = [];
  readonly values = new ValueList();

  /** The requests for each rank that has any. `owners` has the rank of each of `named`. */
  split(named: IdList, owners: Uint32Array): [rank: number, Requests][] {
    const ids = Uint32Array.from(this.ids);
    const targets = Uint32Array.from(this.targets);
    const none = new Uint32Array(0);
    const { ranks, starts, order } = groupByRank(pick(owners, ids));
    return Array.from(ranks, (rank, run) => {
      const indices = order.subarray(starts[run], starts[run + 1]);
      const requests = {
        ids: pickIds(named, pick(ids, indices)),
        targets: pickIds(named, targets.length > 0 ? pick(targets, indices) : none),
        values: this.values.pick(this.values.length > 0 ? indices : none),
      };
      return [rank, requests];
    });
  }
}

const refusal = (method: string, given: unknown, reason: string): LockstepError =>
  new LockstepError("invalid", `ctx.${method}() got ${inspect(given)}, ${reason}.`);

/** Checks and collects one round's requests. In an undirected graph, one for an edge is also one for its reverse. */
export class ChangeLog {
  /** How many calls it has taken. */
  calls = 0;
  private readonly named = new IdDictionary();
  private readonly removedEdges = new RequestList();
  private readonly removedVertices: number[] = [];
  private readonly addedVertices = new RequestList();
  private readonly addedEdges = new RequestList();
  private readonly addedTargets = new RequestList();
  private idBytes = Buffer.alloc(32);

  constructor(
    private readonly vertices: Vertices,
    private readonly allowsNegative: boolean,
  ) {}

  removeEdges(from: unknown, to: unknown): void {
    const source = this.numberOf("removeEdges", from);
    const target = this.numberOf("removeEdges", to);
    const { ids, targets } = this.removedEdges;
    ids.push(source);
    targets.push(target);
    if (this.vertices.isUndirected && source !== target) {
      ids.push(target);
      targets.push(source);
    }
    this.calls++;
  }

  removeVertex(id: unknown): void {
    this.removedVertices.push(this.numberOf("removeVertex", id));
    this.calls++;
  }

  /** The value is copied, so that no two vertices share one object. */
  addVertex(id: unknown, value: unknown): void {
    const isPlain = value === undefined || typeof value === "number" || typeof value === "string";
    const copy = isPlain ? value : decodeValue(encodeValue(value, "value"));
    this.addedVertices.ids.push(this.numberOf("addVertex", id));
    this.addedVertices.values.push(copy);
    this.calls++;
  }

  addEdge(from: unknown, to: unknown, weight: unknown = 1): void {
    if (typeof weight !== "number" || Number.isNaN(weight)) throw refusal("addEdge", weight, "which is not a weight");
    if (weight < 0 && !this.allowsNegative) throw refusal("addEdge", weight, "and this job needs weights of 0 or more");
    const source = this.numberOf("addEdge", from);
    const target = this.numberOf("addEdge", to);
    this.pushEdge(source, target, weight);
    if (!this.vertices.isUndirected) this.addedTargets.ids.push(target);
    else if (source !== target) this.pushEdge(target, source, weight);
    this.calls++;
  }

  /** A batch for each rank that is to get one. All must hear of the removed vertices, since any may have edges to them. */
  take(): { batches: Map<number, ChangeBatch>; removedVertices: IdList } {
    const { splitters, isNumeric } = this.vertices;
    const named = this.named.list();
    const owners = new Uint32Array(idCount(named)).map((_, index) => countUpTo(splitters, named, index, isNumeric));
    const batches = new Map<number, ChangeBatch>();
    for (const kind of ["removedEdges", "addedVertices", "addedEdges", "addedTargets"] as const) {
      for (const [rank, requests] of this[kind].split(named, owners))
        batches.set(rank, { ...batches.get(rank), [kind]: requests });
    }
    return { batches, removedVertices: pickIds(named, Uint32Array.from(this.removedVertices)) };
  }

  private pushEdge(source: number, target: number, weight: number): void {
    this.addedEdges.ids.push(source);
    this.addedEdges.targets.push(target);
    this.addedEdges.values.push(weight);
  }

  /** The id's number in the dictionary. It refuses what an edge list of this graph could not hold as an id. */
  private numberOf(method: string, id: unknown): number {
    const text = String(id);
    if (!Number.isSafeInteger(id)) {
      if (typeof id !== "string" && typeof id !== "bigint") {
        throw refusal(method, id, "which is not an id. Give a string, a bigint or an integer below 2^53");
      }
      if (this.vertices.isNumeric && !isInteger(oneId(text), 0)) {
        throw refusal(method, id, "but the ids of this graph are integers of up to 64 bits");
      }
      if (text === "" || /[\t\r\n]/.test(text) || !text.isWellFormed()) {
        throw refusal(method, id, "but an id may not be empty, or have a tab, a line break or a lone surrogate");
      }
    }
    if (3 * text.length > this.idBytes.length) this.idBytes = Buffer.alloc(6 * text.length);
    return this.named.add(this.idBytes, 0, this.idBytes.write(text));
  }
}
