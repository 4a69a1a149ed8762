// Finds or starts the Temporal server that a command uses: a configured cluster, or else the project's embedded one.
import { endpointKeyVariables } from "../../lib/clients/llm/endpoint.ts";
import { withAbsoluteLakeUrl } from "../../lib/lake/location.ts";
import { type ProjectContext, stateDirectory } from "../../lib/planning/project.ts";
import { searchService } from "../../lib/search/web/open.ts";
import { RELEASE } from "../../lib/util/release.ts";
import { registerSecret, webhookUrl } from "../../lib/util/secrets.ts";
import type { ProjectRef } from "../../schemas/run.ts";
import type { Settings } from "../../schemas/settings.ts";
import { EMBEDDED_NAMESPACE } from "../../temporal.config.ts";
import { checkCluster, resolveCluster, type TemporalTarget } from "../../workers/cluster.ts";
import { EmbeddedServices, type RestartTriggers, type RunningServices } from "../../workers/embedded/services.ts";
import { findTemporal } from "../../workers/embedded/temporal.ts";

export class Temporal {
  readonly cluster: TemporalTarget | undefined;
  /** Undefined with a cluster, whose operator runs its processes. */
  readonly services: EmbeddedServices | undefined;
  /** A relative lake stays relative, so that the worker of a copied project never writes to the original. */
  readonly ref: ProjectRef;
  readonly stateDirectory: string;

  constructor(
    readonly project: ProjectContext,
    readonly settings: Settings,
  ) {
    this.stateDirectory = stateDirectory(project.folder);
    this.cluster = resolveCluster(settings.temporal);
    this.services = this.cluster ? undefined : new EmbeddedServices(project, settings);
    this.ref = { lake: settings.lake, project: project.folder, release: RELEASE };
    const search = settings.search.provider === "corpus" ? [] : [searchService(settings.search)];
    for (const { apiKeyEnv } of [...search, settings.engine.vllm, settings.backend])
      if (apiKeyEnv) registerSecret(apiKeyEnv);
    for (const variable of endpointKeyVariables(settings)) registerSecret(variable);
  }

  /** Finds the server without starting it. Returns undefined if the embedded server is not running. */
  async find(): Promise<TemporalTarget | undefined> {
    if (this.cluster) return this.cluster;
    const server = await findTemporal(this.stateDirectory);
    return server && { address: server.address, namespace: EMBEDDED_NAMESPACE };
  }

  /** Checks the webhook's URL and the cluster. Call it before a run is written or changed. */
  async check(): Promise<void> {
    webhookUrl();
    if (this.cluster) await checkCluster(this.cluster);
  }

  async start(restartOn?: RestartTriggers): Promise<{ target: TemporalTarget; embedded?: RunningServices }> {
    if (this.cluster) return { target: this.cluster };
    const embedded = await (this.services as EmbeddedServices).start(restartOn);
    return { target: { address: embedded.address, namespace: EMBEDDED_NAMESPACE }, embedded };
  }

  /** On a cluster, a workflow or a schedule of the same name may belong to another lake. */
  owns(other: ProjectRef | undefined): boolean {
    const urlOf = ({ lake, project }: ProjectRef): string => withAbsoluteLakeUrl(lake, project).url.replace(/\/+$/, "");
    return !this.cluster || (other?.lake !== undefined && urlOf(other) === urlOf(this.ref));
  }
}
