// A worker's hold on one device: one engine, which sampling and training take in turns.
import { metricMeter } from "@temporalio/activity";
import pLimit from "p-limit";
import { runtimeOf } from "../lib/policy/resolve.ts";
import { InputError } from "../schemas/errors.ts";
import { type Device, EngineSettings } from "../schemas/settings-engine.ts";
import { Unfit, wrapEach } from "./attempts.ts";
import { type EngineProcess, engineProcess } from "./engine-client.ts";
import { attemptSignal } from "./heartbeat.ts";

/** What an activity on a device's queue leaves in Temporal's history. The rest of its time went on other things. */
export interface Usage {
  engineSeconds: number;
}

const CHECK_MS = 120_000;

/** Multiplies on the device, in a process of its own. */
export async function checkDevice(device: Device): Promise<void> {
  const timeout = AbortSignal.timeout(CHECK_MS);
  const engine = engineProcess(() => timeout);
  try {
    await engine.check(runtimeOf({ engine: EngineSettings.parse({ device, threads: 1 }) }));
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(`The device ${device} does not work: ${(error as Error).message}`);
  } finally {
    engine.close();
  }
}

export interface HeldDevice {
  engine: EngineProcess;
  inTurns(activities: object): object;
}

/** With `watched`, a failure of the engine is followed by a look at whether the device still works. */
export function holdDevice(device: Device, watched: boolean): HeldDevice {
  // It starts on first use, so a device with no work costs no process.
  const engine = engineProcess(attemptSignal);
  const turn = pLimit(1);

  async function use(work: () => Promise<unknown>): Promise<Usage> {
    attemptSignal().throwIfAborted();
    const [seconds, failures] = [engine.busySeconds(), engine.failures()];
    try {
      await work();
    } catch (error) {
      if (watched && engine.failures() > failures && !attemptSignal().aborted)
        await checkDevice(device).catch(({ message }: Error) => Promise.reject(new Unfit(message)));
      throw error;
    }
    const engineSeconds = engine.busySeconds() - seconds;
    metricMeter.createCounter("hopsmith_engine_milliseconds").add(Math.round(1000 * engineSeconds));
    return { engineSeconds };
  }

  return {
    engine,
    inTurns: (activities) =>
      wrapEach(
        activities,
        (activity) =>
          (...args) =>
            turn(use, () => activity(...args)),
      ),
  };
}
