/** Items in the order of `compare`, under which no two are equal. An item's place must not change while it is in the list. */
export class SortedList<Item extends Key, Key = Item> {
  private readonly list: Item[] = [];

  constructor(private readonly compare: (a: Key, b: Key) => number) {}

  get items(): readonly Item[] {
    return this.list;
  }

  /** How many items come before `key`. */
  countBefore(key: Key): number {
    let low = 0;
    let high = this.list.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.compare(this.list[middle]!, key) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  add(item: Item): void {
    const { list } = this;
    if (list.length === 0 || this.compare(list.at(-1)!, item) < 0) list.push(item);
    else list.splice(this.countBefore(item), 0, item);
  }

  delete(item: Item): void {
    const at = this.countBefore(item);
    if (this.list[at] === item) this.list.splice(at, 1);
  }
}
