import { vertexCount, type Vertices } from "./graph.js";

/**
 * These are estimates, in nanoseconds of one core. Those for a checkpoint err high, and a caller's estimate of its work
 * should err low, so that checkpoints are never too frequent.
 */
const superstepNs = 1e6;
const checkpointNs = 30e6;
const storedEdgeNs = 50;
const storedVertexNs = 200;
/** A checkpoint is due once the work since the last one has cost this many times as much as a checkpoint does. */
const workPerCheckpoint = 20;

/**
 * Decides when a graph job checkpoints. A checkpoint is a superstep, so a clock would make the superstep count depend
 * on timing. The schedule therefore uses estimates from counts that every rank shares. A new schedule equals one that
 * has just been due, so a restored run checkpoints at the same supersteps.
 */
export class CheckpointSchedule {
  private readonly graphNs: number;
  private sinceNs = 0;

  constructor(vertices: Vertices) {
    this.graphNs = checkpointNs + storedEdgeNs * vertices.storedEdgeCount + storedVertexNs * vertexCount(vertices);
  }

  /** Must be called once a superstep, with the work of all ranks. `extraNs` is the cost of storing further state. */
  isDue(workNs: number, extraNs = 0): boolean {
    this.sinceNs += superstepNs + workNs;
    if (this.sinceNs < workPerCheckpoint * (this.graphNs + extraNs)) return false;
    this.sinceNs = 0;
    return true;
  }
}
