// A vertex program says in `edges` how its input is read. The built-in graph jobs take the same options as parameters,
// which invites giving them to a program in that way too.
import { inspect } from "node:util";
import type { EdgeOptions } from "./definition.js";

export const edgeOptionNames = ["directed", "bipartite", "from", "to", "weight", "allowNegative"] as const;

export const howToSetEdges = (example: object): string =>
  `In a vertex program, write edges: ${inspect(example, { breakLength: Infinity }).replaceAll("'", '"')} in its definition.`;

/**
 * For a program without a schema: a warning of the parameters that are named like edge options, and that `edges` neither
 * reads nor agrees with. They are not refused or applied, since `compute` may have its own use for one such as `from`.
 */
export function unappliedParamsWarning<Params>(
  given: Params,
  optionsFor: (params: Params) => EdgeOptions,
): string | undefined {
  const params = given as Record<string, unknown>;
  const unread = new Set(edgeOptionNames.filter((name) => name in params));
  if (unread.size === 0) return undefined;
  const watched = { ...params };
  for (const name of unread) {
    Object.defineProperty(watched, name, {
      get() {
        unread.delete(name);
        return params[name];
      },
    });
  }
  const options = optionsFor(watched as Params);
  const unapplied = [...unread].filter((name) => options[name] !== params[name]);
  if (unapplied.length === 0) return undefined;
  const names = unapplied.map((name) => `"${name}"`).join(", ");
  const howTo = howToSetEdges(Object.fromEntries(unapplied.map((name) => [name, params[name]])));
  return `The edges were read without regard to the parameter ${names}. ${howTo} If the program has another use for such a parameter, declare it in "params".`;
}
