// A job's metrics and counters.
import type { VNode } from "preact";
import type { JobStatus } from "../../../../../client/status.js";
import { grouped, quantityOf, type Curve } from "../curves.js";
import { formatNumber } from "../format.js";
import { Card, Note, Table } from "../parts.js";
import { Plot } from "../plot.js";

/** A metric shares its plot with its twin of the held-out rows. */
export function MetricPlots({ curves: all }: { curves: readonly Curve[] }): VNode {
  const plots = grouped(all, ({ metric }) => quantityOf(metric));
  return (
    <>
      {plots.map(([quantity, curves]) => {
        const sorted = curves.toSorted((a, b) => a.metric.localeCompare(b.metric));
        const lines = sorted.map((curve, at) => ({ ...curve, label: curve.metric, colour: `series-${at}` }));
        return <Plot key={quantity} isHistory title={quantity} over={curves[0]!.over} lines={lines} />;
      })}
    </>
  );
}

export function Counters({ counters, metrics }: JobStatus): VNode {
  const rows = [...Object.entries(counters), ...Object.entries(metrics)];
  return (
    <Card title="Counters and latest metrics">
      {rows.length === 0 ? (
        <Note>The job has counted and measured nothing.</Note>
      ) : (
        <Table
          rows={rows}
          columns={[
            { heading: "Name", cell: ([name]) => name },
            { heading: "Value", cell: ([, value]) => formatNumber(value), isNumber: true },
          ]}
        />
      )}
    </Card>
  );
}
