const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Resolves with the first signal that asks this process to stop. A second one then ends it at once. */
export function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const heard = (signal: NodeJS.Signals): void => {
      for (const each of signals) process.off(each, heard);
      // npm passes a terminal's Ctrl-C on, so one key press can arrive twice.
      const ignore = (): void => undefined;
      process.on(signal, ignore);
      setTimeout(() => process.off(signal, ignore), 500).unref();
      resolve(signal);
    };
    for (const signal of signals) process.on(signal, heard);
  });
}
