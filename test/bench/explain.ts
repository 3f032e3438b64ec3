// The saving that `explain` predicts for each planted cause, beside the saving from making the change that it advises.
import { casesOf } from "../explain/cases.js";
import { explainRecording } from "../explain/recordings.js";
import { withRig } from "../explain/rig.js";

/** Each run of the benchmark plants its causes with another seed. */
let seed = 100;

export const explainSavings = () =>
  withRig(async (rig) => {
    const figures = [];
    for (const planted of casesOf(seed++).filter(({ hasCure }) => hasCure)) {
      const before = explainRecording(await rig.record(planted));
      const after = explainRecording(await rig.record(planted, true));
      const predictedMs = before.findings.find(({ kind }) => kind === planted.truth[0].kind)?.savingMs ?? 0;
      const measuredMs = before.totalMs - after.totalMs;
      const name = `${planted.name}, s saved`;
      figures.push({ name, ours: predictedMs / 1000, peer: "measured", theirs: measuredMs / 1000, digits: 2 });
    }
    return figures;
  });
