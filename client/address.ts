/** True for HOST:PORT, with an IPv6 host in brackets. */
export const isAddress = (text: string): boolean =>
  Number(/^(?:\[[0-9a-f:.]+\]|[\w.-]+):(\d+)$/i.exec(text)?.[1]) < 2 ** 16;
