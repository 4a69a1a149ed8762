// The workflows that a worker runs, by name.
import * as datasets from "./datasets.ts";
import * as evaluation from "./evaluation.ts";
import { pausable } from "./pause.ts";
import * as whole from "./pipeline.ts";
import * as training from "./training.ts";

export * from "./schedule.ts";

export const pipeline = pausable(whole.pipeline);
export const synthesizeQuestions = pausable(datasets.synthesizeQuestions);
export const writeRubrics = pausable(datasets.writeRubrics);
export const calibrateRubrics = pausable(datasets.calibrateRubrics);
export const mixSft = pausable(datasets.mixSft);
export const preparePolicy = pausable(training.preparePolicy);
export const trainPreference = pausable(training.trainPreference);
export const trainSft = pausable(training.trainSft);
export const trainGrpo = pausable(training.trainGrpo);
export const grpoEpoch = pausable(training.grpoEpoch);
export const evaluate = pausable(evaluation.evaluate);
