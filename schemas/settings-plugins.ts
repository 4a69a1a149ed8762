import { z } from "zod";

/** Inside the project, so that a run's plan cannot make a worker load code from anywhere else on its machine. */
export const pluginPath = (does: string): z.ZodDefault<z.ZodNullable<z.ZodString>> =>
  z
    .string()
    .regex(/^(?!\/|(.*\/)?\.\.\/).+\.[cm]?[jt]s$/, "give a JavaScript file inside the project, as in ./plugin.mjs")
    .nullable()
    .default(null)
    .describe(does);
