// The engine's own process. onnxruntime blocks its thread, and the worker's must stay free to send heartbeats.
import { localEngine } from "../lib/engine/engine.ts";
import type { EngineReply, EngineRequest } from "./engine-client.ts";

const engine = localEngine();
const reply = (message: EngineReply): unknown => process.send?.(message);

process.on("message", (request: EngineRequest) => {
  const started = performance.now();
  const work = engine[request.method](request.job as never);
  work.then(
    (result) => reply({ result, seconds: (performance.now() - started) / 1000 }),
    ({ constructor: { name }, message }: Error) => reply({ error: { name, message } }),
  );
});
// A terminal sends these to the worker's whole group, and the worker decides when its job ends.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => undefined);
process.on("disconnect", () => process.exit());
