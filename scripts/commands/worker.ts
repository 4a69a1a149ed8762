// A worker in the foreground, beside the embedded one or on another machine.
import { DefaultLogger, type LogEntry, Runtime } from "@temporalio/worker";
import { InputError } from "../../schemas/errors.ts";
import { type Queue, TASK_QUEUES } from "../../temporal.config.ts";
import { Services } from "../../workers/embedded/services.ts";
import { type Assignment, serve } from "../../workers/serve.ts";
import { type CommonOptions, PROJECT_FOLDER, STATE_DIRECTORY } from "../project.ts";
import { loadSettings } from "../settings.ts";
import { oneLine, print, tell } from "../terminal/output.ts";

export interface WorkerOptions extends CommonOptions {
  queue: string[];
  address?: string;
  threads?: number;
}

const DISMISSAL_POLL_MS = 1000;

function checkedQueue(name: string): Queue {
  if (Object.hasOwn(TASK_QUEUES, name)) return name as Queue;
  throw new InputError(
    `There is no queue ${JSON.stringify(name)}. Use one of: ${Object.keys(TASK_QUEUES).join(", ")}.`,
  );
}

/** One line each. That a device's queue has no workflows is no problem, though the SDK warns of it. */
function tellProblem({ message, meta }: LogEntry): void {
  if (message.startsWith("No workflows registered")) return;
  tell(oneLine([message, meta?.workflowId, meta?.activityType, meta?.error].filter(Boolean).join(": ")));
}

export async function worker(options: WorkerOptions): Promise<void> {
  const queues = [...new Set(options.queue.flatMap((list) => list.split(",")).map(checkedQueue))];
  const { threads } = loadSettings(options, { worker: { threads: options.threads } }).worker;
  Runtime.install({ logger: new DefaultLogger("WARN", tellProblem) });

  function work(place: Pick<Assignment, "address" | "project">): Promise<void> {
    const { address } = place;
    return serve({ ...place, queues, threads, stateDirectory: STATE_DIRECTORY }, () =>
      print(options, { address, queues, threads }, () => `Taking ${queues.join(", ")} work from ${address}.`),
    );
  }

  if (options.address !== undefined) await work({ address: options.address });
  else {
    // --threads is for this worker alone, and not for an embedded one that it may start.
    const services = new Services(STATE_DIRECTORY, loadSettings(options));
    const { address } = await services.start();
    const watch = setInterval(() => {
      if (!services.dismissed()) return;
      clearInterval(watch);
      tell("Stopped by `hopsmith down`.");
      // With the server gone there is nobody to hand work back to. The engine ends with its parent.
      process.exit();
    }, DISMISSAL_POLL_MS);
    try {
      await work({ address, project: PROJECT_FOLDER });
    } finally {
      clearInterval(watch);
      await services.release();
    }
  }
  // Temporal's native threads and the lake's sockets would keep the process alive.
  process.exit();
}
