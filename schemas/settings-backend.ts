// Settings of the back end that trains and samples the policy.
import { z } from "zod";
import { count, nonEmpty, nonNegative, orNull, positive } from "./settings-fields.ts";
import { EndpointSettings, serviceFields } from "./settings-models.ts";

export const BackendSettings = z.strictObject({
  kind: z
    .enum(["local", "tinker"])
    .default("local")
    .describe("`local` is the embedded engine; `tinker` is a server that speaks the Tinker API, such as SkyRL"),
  url: orNull(EndpointSettings.shape.url, "The server's base URL, without /api/v1"),
  apiKeyEnv: serviceFields.apiKeyEnv,
  model: orNull(nonEmpty, "The policy's name on the server; null if it is `policy`"),
  paid: serviceFields.paid,
  concurrency: count.default(64).describe("Requests in flight, for each batch of work"),
  timeoutSeconds: positive.default(3600).describe("How long one result may take, queueing included"),
  waitSeconds: nonNegative.default(180).describe("How long to retry a failing request, as during a restart"),
});
export type BackendSettings = z.infer<typeof BackendSettings>;

export const onServer = ({ backend }: { backend: BackendSettings }): boolean => backend.kind !== "local";
