// A worker's engine for one device, which sampling and training activities use one at a time.
import { cancellationSignal, metricMeter } from "@temporalio/activity";
import pLimit from "p-limit";
import { runtimeOf } from "../lib/policy/resolve.ts";
import { InputError } from "../schemas/errors.ts";
import { type Device, EngineSettings } from "../schemas/settings-engine.ts";
import { WorkerIncompatibleError, wrapActivities } from "./attempts.ts";
import { createEngineProcess, type EngineProcess } from "./engine-client.ts";

/** The result that an activity on a device's queue leaves in Temporal's history: its time inside the engine. */
export interface EngineUsage {
  engineSeconds: number;
}

const PROBE_TIMEOUT_MS = 120_000;

/** Checks a device by taking a training step on it, in a separate process. */
export async function probeDevice(device: Device): Promise<void> {
  const timeout = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  const engine = createEngineProcess(() => timeout);
  try {
    await engine.check(runtimeOf({ engine: EngineSettings.parse({ device, threads: 1 }) }));
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(`The device ${device} does not work: ${(error as Error).message}`);
  } finally {
    engine.close();
  }
}

export interface DeviceEngine {
  engine: EngineProcess;
  runOneAtATime(activities: object): object;
}

/** With `probeOnFailure`, each engine failure is followed by a check that the device still works. */
export function openDeviceEngine(device: Device, probeOnFailure: boolean): DeviceEngine {
  // The engine starts on first use, so a device with no work costs no process.
  const engine = createEngineProcess(cancellationSignal);
  const limit = pLimit(1);

  async function runMetered(work: () => Promise<unknown>): Promise<EngineUsage> {
    cancellationSignal().throwIfAborted();
    const [seconds, failures] = [engine.busySeconds(), engine.failures()];
    try {
      await work();
    } catch (error) {
      if (probeOnFailure && engine.failures() > failures && !cancellationSignal().aborted)
        await probeDevice(device).catch(({ message }: Error) => Promise.reject(new WorkerIncompatibleError(message)));
      throw error;
    }
    const engineSeconds = engine.busySeconds() - seconds;
    metricMeter.createCounter("hopsmith_engine_milliseconds").add(Math.round(1000 * engineSeconds));
    return { engineSeconds };
  }

  return { engine, runOneAtATime: (activities) => wrapActivities(activities, (call) => limit(runMetered, call)) };
}
