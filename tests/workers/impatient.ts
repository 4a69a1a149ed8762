import { proxyActivities } from "@temporalio/workflow";

const options = {
  startToCloseTimeout: "4 minutes",
  retry: { maximumAttempts: 2, initialInterval: "100 milliseconds" },
};

export const impatient = (seconds: number) => proxyActivities({ ...options, heartbeatTimeout: 1000 * seconds }).work();
