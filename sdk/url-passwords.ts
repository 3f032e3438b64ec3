/** Replaces the password of each URL in a text, for a message that repeats what it was given. */
export const hideUrlPasswords = (text: string): string => text.replace(/(:\/\/[^\s/:@]*:)\S*@/g, "$1***@");
