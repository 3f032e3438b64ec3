// The small components that the views share.
import type { ComponentChild, ComponentChildren, VNode } from "preact";
import { jobAddress } from "./address.js";

export interface Children {
  children?: ComponentChildren;
}

export const Card = ({ title, children }: Children & { title: string }): VNode => (
  <section class="card" aria-label={title}>
    <h2>{title}</h2>
    {children}
  </section>
);

export const Note = ({ children }: Children): VNode => <p class="note">{children}</p>;

/** Nothing, without a text. */
export const Problem = ({ text }: { text: string | undefined }): VNode | null =>
  text ? (
    <p class="failure" role="alert">
      {text}
    </p>
  ) : null;

export const Badge = ({ state }: { state: string }): VNode => (
  <span class={`badge ${state.toLowerCase()}`}>{state.toLowerCase()}</span>
);

export const JobLink = ({ jobId, name }: { jobId: string; name?: string }): VNode => (
  <a href={jobAddress(jobId)}>{name || jobId}</a>
);

/** A message in which each job's id is a link. */
export const Linked = ({ text }: { text: string }): VNode => (
  <>{text.split(/\b(job-[0-9a-f]{16})\b/).map((part, at) => (at % 2 === 1 ? <JobLink jobId={part} /> : part))}</>
);

/** A square in the colour of a phase or an activity, and its words. */
export const LegendItem = ({ colour, children }: Children & { colour: string }): VNode => (
  <li>
    <span class="swatch" style={{ background: `var(--${colour})` }} />
    {children}
  </li>
);

export const Meter = ({ value, max, children }: Children & { value: number; max: number }): VNode => (
  <label class="meter">
    <progress value={value} max={max || 1} />
    <span>{children}</span>
  </label>
);

/** Names with their values, side by side or else one to a line. Those without a value are left out. */
export function Facts({ facts, isList }: { facts: [string, ComponentChild][]; isList?: boolean }): VNode {
  const shown = facts.filter(([, value]) => value !== undefined && value !== false);
  return (
    <dl class={isList ? "fact-list" : "facts"}>
      {shown.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export interface Column<Row> {
  readonly heading: string;
  readonly cell: (row: Row, at: number) => ComponentChild;
  readonly isNumber?: boolean;
}

interface TableProps<Row> {
  /** Those that are false are left out. */
  columns: readonly (Column<Row> | false)[];
  rows: readonly Row[];
  /** With it, a row keeps its elements when others come or go, and so a selection or a click in it lasts. */
  keyOf?: (row: Row) => string;
  /** Where a click on the row leads. */
  addressOf?: (row: Row) => string;
  /** On a narrow screen, each row's cells wrap and bring their own headings. Otherwise the table scrolls. */
  wraps?: boolean;
}

/** A click that ends a selection, or that is on a control, is not for the row. */
function openOnClick(event: MouseEvent, address: string): void {
  if ((event.target as Element).closest("a, label, input, button") || getSelection()?.isCollapsed === false) return;
  location.hash = address;
}

export function Table<Row>({ columns: given, rows, keyOf, addressOf, wraps }: TableProps<Row>): VNode {
  const columns = given.filter((column) => column !== false);
  const classOf = ({ isNumber }: Column<Row>): string | undefined => (isNumber ? "number" : undefined);
  return (
    <div class="scrolls">
      <table class={wraps ? "wraps" : undefined}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th scope="col" class={classOf(column)}>
                {column.heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, at) => (
            <tr
              key={keyOf?.(row)}
              class={addressOf && "opens"}
              onClick={addressOf && ((event) => openOnClick(event, addressOf(row)))}
            >
              {columns.map((column) => (
                <td class={classOf(column)} data-heading={column.heading}>
                  {column.cell(row, at)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
