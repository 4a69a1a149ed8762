// The command of the packed archive.
import { runFromCommandLine } from "../command-line.ts";
import { onGpu } from "./gpu.ts";

await runFromCommandLine({ gpu: onGpu }, ["gpu", ...process.argv.slice(2)]);
