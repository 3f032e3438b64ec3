import { vertexCount, type Vertices } from "./graph.js";

/** Estimates, in nanoseconds of one core. Those for a checkpoint err high, and callers' for their work should err low. */
const superstepNs = 1e6;
const checkpointNs = 30e6;
const storedEdgeNs = 50;
const storedVertexNs = 200;
/** Running time for each unit of time spent on checkpoints. */
const spacing = 20;

/**
 * Says when to checkpoint. A checkpoint is a superstep, so a clock would make the superstep count depend on timing. This
 * goes by estimates from counts that every rank shares, and a new schedule is as one that has just said yes.
 */
export class CheckpointSchedule {
  private readonly graphNs: number;
  private sinceNs = 0;

  constructor(vertices: Vertices) {
    this.graphNs = checkpointNs + storedEdgeNs * vertices.storedEdgeCount + storedVertexNs * vertexCount(vertices);
  }

  /** Call once a superstep, with all ranks' work in it. `extraNs` is for storing more than the graph and its numbers. */
  isDue(workNs: number, extraNs = 0): boolean {
    this.sinceNs += superstepNs + workNs;
    if (this.sinceNs < spacing * (this.graphNs + extraNs)) return false;
    this.sinceNs = 0;
    return true;
  }
}
