import { Settings } from "../../schemas/settings.ts";
import { Services } from "../../workers/embedded/services.ts";
import { type CommonOptions, STATE_DIRECTORY } from "../project.ts";
import { loadSettings } from "../settings.ts";
import { print } from "../terminal/output.ts";

export async function up(options: CommonOptions): Promise<void> {
  const services = new Services(STATE_DIRECTORY, loadSettings(options));
  const { address, uiUrl } = await services.start({ reconfigure: true });
  await services.keep();
  print(
    options,
    { address, uiUrl },
    () => `Temporal is at ${address}, with a worker. Web UI: ${uiUrl}\nStop them with: hopsmith down`,
  );
}

/** Reads no settings, so that it works when they are broken. */
export async function down(options: CommonOptions): Promise<void> {
  const stopped = await new Services(STATE_DIRECTORY, Settings.parse({})).stop();
  print(options, { stopped }, () => (stopped ? "Stopped Temporal and the worker." : "Nothing was running."));
}
