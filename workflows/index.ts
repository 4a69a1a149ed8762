export * from "./evaluation.ts";
export * from "./mix.ts";
export * from "./pipeline.ts";
export * from "./preference.ts";
export * from "./questions.ts";
export * from "./rubrics.ts";
export * from "./schedule.ts";
export * from "./training.ts";
