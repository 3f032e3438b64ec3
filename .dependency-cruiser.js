// The rules of the layout, which docs/architecture.md shows. They hold for type-only and dynamic imports too.
const floors = ["cli", "services", "container", "client", "cluster", "library", "sdk", "engine", "io", "base"];

const floorRules = floors.slice(1).map((floor, above) => ({
  name: `${floor}-imports-only-down`,
  from: { path: `^${floor}/` },
  to: { path: `^(${floors.slice(0, above + 1).join("|")})/` },
}));

const rules = [
  ...floorRules,
  {
    name: "no-service-imports-another",
    from: { path: "^services/([^/]+)/" },
    to: { path: "^services/", pathNot: "^services/$1/" },
  },
  { name: "base-imports-nothing-of-ours", from: { path: "^base/" }, to: { path: "^proto/" } },
  { name: "proto-imports-nothing-of-ours", from: { path: "^proto/" }, to: { path: `^(${floors.join("|")})/` } },
  { name: "no-source-imports-tests", from: {}, to: { path: "^test/" } },
  { name: "no-import-circle", from: {}, to: { circular: true } },
];

export default {
  forbidden: rules.map((rule) => ({ ...rule, severity: "error" })),
  options: {
    tsPreCompilationDeps: true,
    exclude: "node_modules|\\.test\\.ts$|fixtures\\.ts$|/kernels/assembly/",
    doNotFollow: "/generated/",
  },
};
