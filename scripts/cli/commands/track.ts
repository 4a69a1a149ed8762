// `hopsmith track`: gives the trackers a run that other machines trained, or that they missed.
import { compact } from "es-toolkit/array";
import { sendToMlflow } from "../../../lib/inspect/tracking/mlflow.ts";
import { tensorboardFolder, writeEvents } from "../../../lib/inspect/tracking/tensorboard.ts";
import { stateDirectory } from "../../../lib/planning/project.ts";
import { Run } from "../../../lib/runs/run.ts";
import { InputError } from "../../../schemas/errors.ts";
import { type CommonOptions, withLake } from "../project.ts";
import { print } from "../terminal/output.ts";

export async function track(id: string, options: CommonOptions): Promise<void> {
  await withLake(options, async (lake, settings) => {
    const [run, state] = [await Run.open(lake, id), stateDirectory(options.folder)];
    const events = await writeEvents(run, state);
    if (events === null) throw new InputError(`The run ${id} has no training step or evaluation to show.`);
    const { mlflow, experiment } = (settings.tracking.mlflow === null ? run.settings : settings).tracking;
    const page = mlflow && (await sendToMlflow(run, { mlflow, experiment }, true));
    const lines = [`See the curves with: tensorboard --logdir ${tensorboardFolder(state)}`, page && `MLflow: ${page}`];
    print(options, { events, mlflow: page }, compact(lines).join("\n"));
  });
}
