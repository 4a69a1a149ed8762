// A worker: one Temporal worker for each of its queues, and one engine for each device.
import { fileURLToPath } from "node:url";
import { cancellationSignal } from "@temporalio/activity";
import { NativeConnection, Worker, type WorkerOptions } from "@temporalio/worker";
import { createActivities } from "../activities/index.ts";
import { InputError } from "../schemas/errors.ts";
import { DATA_CONCURRENCY, NAMESPACE, type Queue, TASK_QUEUES } from "../temporal.config.ts";
import { type EngineProcess, engineProcess } from "./engine-client.ts";
import { wire } from "./wiring.ts";

export interface Assignment {
  address: string;
  queues: readonly Queue[];
  /** Null leaves it to each run's engine.threads. */
  threads: number | null;
  stateDirectory: string;
  /** Where the worker is a project's own: see `wire`. */
  project?: string;
}

/** What an activity on a device's queue leaves in Temporal's history. The rest of its time went on other things. */
export interface Usage {
  engineSeconds: number;
}

function metered(activities: object, engine: EngineProcess): object {
  const entries = Object.entries(activities).map(([name, activity]) => [
    name,
    async (...args: unknown[]): Promise<Usage> => {
      const before = engine.busySeconds();
      await activity(...args);
      return { engineSeconds: engine.busySeconds() - before };
    },
  ]);
  return Object.fromEntries(entries);
}

function connect(address: string): Promise<NativeConnection> {
  return NativeConnection.connect({ address }).catch(() => {
    throw new InputError(`No Temporal server answers at ${address}. Give the address that \`hopsmith up\` prints.`);
  });
}

/** Works until SIGINT or SIGTERM. `onReady` is called as polling begins. */
export async function serve(assignment: Assignment, onReady?: () => void): Promise<void> {
  const { address, queues, threads, stateDirectory, project } = assignment;
  const connection = await connect(address);
  const dependenciesFor = wire(stateDirectory, project);

  function optionsFor(queue: Queue, engine: EngineProcess): Partial<WorkerOptions> {
    if (queue !== "data") {
      const { model } = createActivities(dependenciesFor(engine, { device: queue, threads }));
      // One activity fills the machine. With one slot, a busy worker does not poll, and so holds no task from an idle one.
      return { activities: metered(model, engine), maxConcurrentActivityTaskExecutions: 1 };
    }
    return {
      activities: createActivities(dependenciesFor(engine)).data,
      maxConcurrentActivityTaskExecutions: DATA_CONCURRENCY,
      workflowBundle: { codePath: fileURLToPath(new URL("../workflow-bundle.js", import.meta.url)) },
      // How long a workflow waits for a worker that has died, before another replays it.
      stickyQueueScheduleToStartTimeout: "2 seconds",
    };
  }

  // An engine starts on first use, so a queue with no work costs no process.
  const engines = queues.map(() => engineProcess(cancellationSignal));
  const workers = await Promise.all(
    queues.map((queue, place) =>
      Worker.create({
        connection,
        namespace: NAMESPACE,
        taskQueue: TASK_QUEUES[queue],
        maxHeartbeatThrottleInterval: "2 seconds",
        shutdownForceTime: "3 seconds",
        ...optionsFor(queue, engines[place]),
      }),
    ),
  );
  try {
    const running = Promise.all(workers.map((worker) => worker.run()));
    onReady?.();
    await running;
  } finally {
    for (const engine of engines) engine.close();
  }
}
