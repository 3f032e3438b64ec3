/** A binary heap of vertices with the least key on top. Each vertex is in it at most once. */
export class VertexHeap {
  size = 0;
  private readonly heap: Uint32Array;
  /** By vertex, one more than its index in `heap`, or 0. */
  private readonly places: Uint32Array;

  constructor(private readonly keys: Float64Array) {
    this.heap = new Uint32Array(keys.length);
    this.places = new Uint32Array(keys.length);
  }

  /** Lowers a vertex's key to `key` and queues the vertex, unless its key is that low already. */
  offer(vertex: number, key: number): void {
    const { heap, keys, places } = this;
    if (key >= keys[vertex]!) return;
    keys[vertex] = key;
    let at = places[vertex] === 0 ? this.size++ : places[vertex]! - 1;
    for (; at > 0 && keys[heap[(at - 1) >>> 1]!]! > key; at = (at - 1) >>> 1) this.put(at, heap[(at - 1) >>> 1]!);
    this.put(at, vertex);
  }

  pop(): number {
    const { heap, keys } = this;
    const top = heap[0]!;
    const last = heap[--this.size]!;
    let at = 0;
    for (let child = 1; child < this.size; child = 2 * at + 1) {
      if (child + 1 < this.size && keys[heap[child + 1]!]! < keys[heap[child]!]!) child++;
      if (keys[heap[child]!]! >= keys[last]!) break;
      this.put(at, heap[child]!);
      at = child;
    }
    this.put(at, last);
    this.places[top] = 0;
    return top;
  }

  private put(at: number, vertex: number): void {
    this.heap[at] = vertex;
    this.places[vertex] = at + 1;
  }
}
