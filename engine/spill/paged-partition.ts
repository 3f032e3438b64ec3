// Implements `partition.batches`, and gives the built-in jobs the pages of their partition.
import { LockstepError } from "../../base/errors.js";
import type { OpenPartition } from "../../io/input/open-partition.js";
import type { Batches, Partition, Table } from "../../io/input/records/partition.js";
import type { PartitionPages } from "./page-list.js";
import { StoredValue } from "./stored-value.js";

/** What `load` gets, with the members that only the built-in jobs know of. */
export type PagedPartition = OpenPartition & Partition & { readonly pages: PartitionPages };

const movedMessage = "These batches belong to a partition that has moved away. Use those that load has returned.";

export function withPages(partition: OpenPartition, pages: PartitionPages): PagedPartition {
  async function batches(names: Parameters<Partition["batches"]>[0]): Promise<Batches> {
    const list = pages.newList<StoredValue<Table>>();
    function take(table: Table): void {
      if (table.rows > 0) list.add((allocate) => new StoredValue(table, allocate));
    }
    const rows = await partition.eachTable(names, { limits: pages.batchLimits, take });
    const { length } = list;
    return {
      rows,
      // A job gets copies. A view that it kept or changed would show whether the page had stayed in memory.
      async *[Symbol.asyncIterator]() {
        for (let index = 0; index < length; index++) {
          if (list.length < length) throw new LockstepError("invalid", movedMessage);
          yield await list.visit(index, (stored) => stored.copy());
        }
      },
    };
  }
  return Object.assign(partition, { pages, batches });
}
