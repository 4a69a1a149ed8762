// The `ui` command, which serves a web page over the lake until it is stopped.
import { once } from "node:events";
import { startUi } from "../../../lib/inspect/ui/server.ts";
import { checkAccess, SERVE_TOKEN_ENV } from "../../../lib/util/http-server.ts";
import { errorMessageOf } from "../../../lib/util/plugins.ts";
import { stopSignal } from "../../../lib/util/stop-signal.ts";
import { type CommonOptions, withLake } from "../project.ts";
import { logLine, print } from "../terminal/output.ts";

/** A browser opens connections ahead of need, which would hold the server open for all of a longer grace period. */
const GRACE_MS = 1000;

export async function ui(options: CommonOptions & { host: string; port: number }): Promise<void> {
  const access = await checkAccess(options.host, process.env[SERVE_TOKEN_ENV]);
  await withLake(options, async (lake) => {
    const stop = stopSignal();
    const onFailure = (error: unknown): void => logLine(`A page failed: ${errorMessageOf(error)}`);
    const { url, close } = await startUi(lake, { access, port: options.port, onFailure });
    const signIn = access.token ? ` Sign in with any name, and ${SERVE_TOKEN_ENV} as the password.` : "";
    print(options, { url }, `Open ${url} in a browser.${signIn} Stop with Ctrl-C.`);
    if (!stop.aborted) await once(stop, "abort");
    await close(GRACE_MS);
  });
}
