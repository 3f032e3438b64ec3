/** A lifetime: the simulator's light stand-in for an AbortSignal. */
export class Scope {
  isOpen = true;
  private readonly cleanUps = new Set<() => void>();

  child(): Scope {
    const child = new Scope();
    child.onClose(this.onClose(() => child.close()));
    return child;
  }

  /** Returns the function that takes `cleanUp` back. */
  onClose(cleanUp: () => void): () => void {
    if (this.isOpen) this.cleanUps.add(cleanUp);
    else cleanUp();
    return () => void this.cleanUps.delete(cleanUp);
  }

  close(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    for (const cleanUp of this.cleanUps) cleanUp();
  }
}
