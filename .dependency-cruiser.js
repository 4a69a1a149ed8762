// The order of imports, which `npm run lint` enforces. Type-only and dynamic imports count too.

/** In each list, an entry may import only those before it. */
const ORDERS = {
  "": "schemas temporal.config.ts lib activities workflows workers scripts",
  "lib/": "util lake runs clients search agent engine policy backends data training evaluation inspect deploy planning",
  "lib/data/": "demo incremental ingest questions rubrics sft preferences review",
  "scripts/": "api cli build bench",
};

const layerRules = Object.entries(ORDERS).flatMap(([parent, order]) => {
  const layers = order.split(" ");
  return layers.slice(0, -1).map((layer, index) => ({
    name: `${parent}${layer} imports a later layer`,
    from: { path: `^${parent}${layer}(/|$)` },
    to: { path: `^${parent}(${layers.slice(index + 1).join("|")})/` },
  }));
});

const rules = [
  ...layerRules,
  {
    name: "a folder of lib has no place in the order",
    from: {},
    to: { path: `^lib/(?!(${ORDERS["lib/"].replaceAll(" ", "|")})/)` },
  },
  { name: "import cycle", from: {}, to: { circular: true } },
  {
    name: "lib and schemas know nothing of Temporal",
    from: { path: "^(lib|schemas)/" },
    to: { path: "@temporalio/|^temporal\\.config\\.ts$" },
  },
  {
    name: "workflows and schemas run in Temporal's sandbox, which has no Node built-ins",
    from: { path: "^(workflows|schemas)/" },
    to: { dependencyTypes: ["core"] },
  },
  {
    name: "workflows import only schemas, temporal.config.ts and activity types",
    from: { path: "^workflows/" },
    to: { path: "^(lib|activities)/", pathNot: "^activities/types\\.ts$" },
  },
];

export default {
  forbidden: rules.map((rule) => ({ ...rule, severity: "error" })),
  // TypeScript 7 has no JavaScript API for this tool to parse with.
  options: { parser: "swc", doNotFollow: { path: "node_modules" } },
};
