// Takes every kind of step on WebGPU. It is a process of its own, since the dynamic loader reads its path at start.
import { stepsOn } from "../../scripts/bench/gpu/agreement.ts";
import { watchOperators } from "../support/operators.ts";

const [name, folder] = process.argv.slice(2);
process.send(await watchOperators(() => stepsOn("webgpu", "exact", name, folder)), () => process.disconnect());
