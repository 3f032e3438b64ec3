const shownLength = 80;

/** Quotes a user's text for a message, with control characters escaped and a long text cut short. */
export const quote = (text: string): string =>
  JSON.stringify(text.length > shownLength ? `${text.slice(0, shownLength)}...` : text);
