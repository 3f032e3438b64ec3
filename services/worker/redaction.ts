/** Returns a function that hides the values of the named variables in a text. */
export function redactor(names: readonly string[], env: NodeJS.ProcessEnv): (text: string) => string {
  const hidden = names
    .flatMap((name) => {
      const value = env[name] ?? "";
      // A secret of several lines, such as a key, is logged a line at a time.
      return [value, ...value.split(/\r?\n/).filter((line) => line.length >= 8)].map((text) => ({ name, text }));
    })
    .filter(({ text }) => text !== "")
    .sort((a, b) => b.text.length - a.text.length);
  return (text) => hidden.reduce((rest, secret) => rest.replaceAll(secret.text, `[${secret.name}]`), text);
}
