// The elements and formats that the views share.
export type Child = Node | string | number | false | undefined;

/** Makes an element. A string among its children is always text. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...nodesOf(children));
  return made;
}

const nodesOf = (children: Child[]): (Node | string)[] =>
  children.flatMap((child) =>
    child === false || child === undefined ? [] : child instanceof Node ? child : String(child),
  );

/** Replaces what a part of the page holds. If nothing has changed, a selection stays; and a link keeps the focus. */
export function fill(parent: Element, ...children: Child[]): void {
  const fresh = element("div", {}, ...children);
  const before = [...parent.childNodes];
  const isSame = (node: Node, at: number): boolean => node.isEqualNode(fresh.childNodes[at]!);
  if (before.length === fresh.childNodes.length && before.every(isSame)) return;
  const { activeElement } = document;
  const focused = parent.contains(activeElement) && activeElement?.getAttribute("href");
  parent.replaceChildren(...fresh.childNodes);
  if (focused) parent.querySelector<HTMLElement>(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

export const card = (title: string, ...children: Child[]): HTMLElement =>
  element("section", { className: "card", ariaLabel: title }, element("h2", {}, title), ...children);

export const note = (...children: Child[]): HTMLElement => element("p", { className: "note" }, ...children);

/** A note within a line. */
export const aside = (text: Child): HTMLElement => element("span", { className: "note" }, text);

export const badge = (state: string): HTMLElement =>
  element("span", { className: `badge ${state.toLowerCase()}` }, state.toLowerCase());

/** A square in the colour of a phase or an activity, and its words. */
export const legendItem = (name: string, ...children: Child[]): HTMLElement =>
  element("li", {}, element("span", { className: `swatch ${name}` }), ...children);

/** A heading that begins with "#" is that of a column of numbers. `none` is shown in place of no rows. */
export function table(headings: readonly string[], rows: readonly Child[][], none: string): HTMLElement {
  if (rows.length === 0) return note(none);
  const styleOf = (at: number): { className: string } => ({ className: headings[at]!.startsWith("#") ? "number" : "" });
  const heads = headings.map((heading, at) =>
    element("th", { scope: "col", ...styleOf(at) }, heading.replace("#", "")),
  );
  const lines = rows.map((cells) => element("tr", {}, ...cells.map((cell, at) => element("td", styleOf(at), cell))));
  const made = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...lines));
  return element("div", { className: "scrolls" }, made);
}

const plain = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 5 });

export function formatNumber(value: number | null): string {
  // JSON has made null of NaN and the infinities.
  if (value === null) return "not finite";
  if (Number.isSafeInteger(value)) return value.toLocaleString();
  return Math.abs(value) < 1e-3 || Math.abs(value) >= 1e9
    ? Number(value.toPrecision(3)).toExponential()
    : plain.format(value);
}

export const formatTime = (unixMs: number): string =>
  new Date(unixMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
