// The report of a job that has trained or scored a model.
import type { VNode } from "preact";
import { counted } from "../../../../../base/wording.js";
import type { Scores } from "../../../../../library/models/metric/scores.js";
import { formatNumber, formatShare, formatValue } from "../format.js";
import { Card, Meter, Note, Table, type Children } from "../parts.js";
import { Plot } from "../plot.js";
import { scoreOf, scoreTitles, type ModelResult } from "../scores.js";

const shown = { classes: 30, importances: 12, trials: 20, features: 200 };

/** A wide figure has a row of the card to itself. */
const Figure = ({ title, isWide, children }: Children & { title: string; isWide?: boolean }): VNode => (
  <figure aria-label={title} class={isWide ? "wide" : undefined}>
    <figcaption>{title}</figcaption>
    {children}
  </figure>
);

function formatScore(scores: Scores | undefined, name: string): string {
  const score = scoreOf(scores, name);
  if (score === undefined) return "-";
  return name === "rmse" || name === "mae" ? formatNumber(score) : Number(score.toFixed(4)).toFixed(4);
}

function ScoreTable({ validation, baseline, folds, refit, isHeldOut }: ModelResult & { isHeldOut: boolean }): VNode {
  const rows = `${formatNumber(validation!.rows)} ${isHeldOut ? "held-out rows" : "rows"}`;
  return (
    <Figure title={`Scores on ${rows}${folds ? ` in ${folds.length} folds` : ""}`}>
      <Table
        rows={Object.entries(scoreTitles).filter(([name]) => name in validation!)}
        columns={[
          { heading: "Score", cell: ([, title]) => title },
          { heading: "Model", cell: ([name]) => <strong>{formatScore(validation, name)}</strong>, isNumber: true },
          baseline !== undefined && {
            heading: "Baseline",
            cell: ([name]) => formatScore(baseline, name),
            isNumber: true,
          },
        ]}
      />
      {baseline && (
        <Note>
          The baseline ignores the features.{refit && " After these scores, the model was trained again on all rows."}
        </Note>
      )}
    </Figure>
  );
}

/** A cell is the darker, the greater its share of the actual class is. */
function Confusion({ confusion, classes }: { confusion: number[][]; classes: string[] }): VNode {
  if (classes.length > shown.classes)
    return <Note>The confusion matrix of {classes.length} classes is in the result.</Note>;
  return (
    <div class="scrolls">
      <table class="confusion">
        <tr>
          <td class="note">actual \ predicted</td>
          {classes.map((name) => (
            <th scope="col">{name}</th>
          ))}
        </tr>
        {confusion.map((cells, actual) => {
          const total = cells.reduce((sum, cell) => sum + cell, 0) || 1;
          return (
            <tr>
              <th scope="row">{classes[actual]}</th>
              {cells.map((cell, predicted) => {
                const colour = `var(--${predicted === actual ? "series-0" : "series-1"}) ${formatShare((0.55 * cell) / total)}`;
                return (
                  <td
                    title={formatShare(cell / total)}
                    style={{ background: `color-mix(in srgb, ${colour}, transparent)` }}
                  >
                    {formatNumber(cell)}
                  </td>
                );
              })}
            </tr>
          );
        })}
      </table>
    </div>
  );
}

function Roc({ roc, classes = [], validation }: ModelResult): VNode {
  const xs = roc!.map((_, at) => at / (roc!.length - 1));
  return (
    <Plot
      title={classes.length > 2 ? "ROC, mean over the classes" : `ROC for class ${String(classes[1])}`}
      over="false-positive rate"
      summary={`A ROC curve with an area of ${formatScore(validation, "auc")}`}
      lines={[
        { label: "true-positive rate", colour: "series-0", xs, ys: roc! },
        { label: "chance", colour: "idle", xs, ys: xs, style: "guide" },
      ]}
    />
  );
}

function Residuals({ residuals }: ModelResult): VNode {
  const [xs, ys] = [residuals!.map(([predicted]) => predicted), residuals!.map(([, residual]) => residual)];
  return (
    <Plot
      title={`Residuals of ${counted(xs.length, "row")}`}
      over="prediction"
      summary={`Residuals from ${formatNumber(Math.min(...ys))} to ${formatNumber(Math.max(...ys))}`}
      lines={[
        { label: "label - prediction", colour: "series-0", xs, ys, style: "points" },
        { label: "no error", colour: "idle", xs, ys: xs.map(() => 0), style: "guide" },
      ]}
    />
  );
}

function Importances({ importance = [] }: ModelResult): VNode | null {
  const used = importance.filter(({ share }) => share > 0);
  if (used.length === 0) return null;
  return (
    <Figure
      title={
        used.length > shown.importances ? `Importance, the first ${shown.importances} of ${used.length}` : "Importance"
      }
    >
      <dl class="importances">
        {used.slice(0, shown.importances).map(({ column, share }) => (
          <div>
            <dt>{column}</dt>
            <dd>
              <Meter value={share} max={used[0]!.share}>
                {formatShare(share)}
              </Meter>
            </dd>
          </div>
        ))}
      </dl>
    </Figure>
  );
}

function Search({ search }: ModelResult): VNode {
  const loss = "rmse" in search!.trials[0]!.validation ? "rmse" : "logLoss";
  const trials = search!.trials.toSorted((a, b) => scoreOf(a.validation, loss)! - scoreOf(b.validation, loss)!);
  return (
    <Figure title={`The search, the best of ${trials.length} first`}>
      <Table
        rows={trials.slice(0, shown.trials)}
        columns={[
          ...Object.keys(search!.best).map((name) => ({
            heading: name,
            cell: ({ params }: (typeof trials)[number]) => formatValue(params[name]),
          })),
          { heading: scoreTitles[loss], cell: ({ validation }) => formatScore(validation, loss), isNumber: true },
        ]}
      />
    </Figure>
  );
}

/** A table with a row for each feature, after one of the model's own. `columns` have the values of all those rows. */
function ByFeature({
  title,
  names,
  columns,
}: {
  title: string;
  names: string[];
  columns: [string, number[]][];
}): VNode {
  const isCut = names.length > shown.features || columns.length > shown.classes;
  return (
    <Figure title={title} isWide={columns.length > 2}>
      <Table
        rows={names.slice(0, shown.features)}
        columns={[
          { heading: "Feature", cell: (name) => name },
          ...columns.slice(0, shown.classes).map(([heading, values]) => ({
            heading,
            cell: (_name: string, at: number) => formatNumber(values[at]!),
            isNumber: true,
          })),
        ]}
      />
      {isCut && <Note>The result has the rest.</Note>}
    </Figure>
  );
}

function Coefficients({ features = [], coefficients, intercept, classes }: ModelResult): VNode {
  const columns = Array.isArray(intercept)
    ? intercept.map((own, at): [string, number[]] => [String(classes![at]), [own, ...(coefficients![at] as number[])]])
    : [["Coefficient", [intercept!, ...(coefficients as number[])]] satisfies [string, number[]]];
  return <ByFeature title="Coefficients" names={["(intercept)", ...features]} columns={columns} />;
}

function Centers({ features = [], centers, sizes }: ModelResult): VNode {
  const columns = centers!.map((center, at): [string, number[]] => [`Cluster ${at}`, [sizes![at]!, ...center]]);
  return <ByFeature title="Centers" names={["(rows)", ...features]} columns={columns} />;
}

function LeftOut({ columns = [], rowsWithoutLabel }: ModelResult): VNode | null {
  const lines = columns.flatMap(({ column, reason }) => (reason === undefined ? [] : `Column ${column}: ${reason}.`));
  if (rowsWithoutLabel) lines.push(`${counted(rowsWithoutLabel, "row")} without a label.`);
  if (lines.length === 0) return null;
  return (
    <Figure title="Left out">
      <ul class="plain scrolls">
        {lines.map((line) => (
          <li>{line}</li>
        ))}
      </ul>
    </Figure>
  );
}

/** Its children are the plots of the job's curves. */
export function ModelReport({
  result,
  isHeldOut,
  children,
}: Children & { result: ModelResult; isHeldOut: boolean }): VNode {
  const { validation, classes, importance, endedBeforeScoring } = result;
  const isScored = validation?.rows !== undefined;
  return (
    <Card title="Model">
      {endedBeforeScoring && <Note>Rows were held out, but the job ended before it had finished scoring them.</Note>}
      {!isScored && !endedBeforeScoring && importance && (
        <Note>No rows were held out and scored. To see how it does on new rows, pass --param validation=0.2.</Note>
      )}
      <div class="plots">
        {isScored && <ScoreTable {...result} isHeldOut={isHeldOut} />}
        {children}
        {result.roc && <Roc {...result} />}
        {result.residuals && <Residuals {...result} />}
        {isScored && "confusion" in validation && (
          <Figure title="Confusion matrix" isWide={validation.confusion.length > 5}>
            <Confusion confusion={validation.confusion} classes={classes!.map(String)} />
          </Figure>
        )}
        <Importances {...result} />
        {result.coefficients && <Coefficients {...result} />}
        {result.centers && <Centers {...result} />}
        {result.search && <Search {...result} />}
        <LeftOut {...result} />
      </div>
    </Card>
  );
}
