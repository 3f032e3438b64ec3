// Rolls each entry point's declarations into one file, and compares them with the report in api/. With --update it
// rewrites the report instead: whatever leaves it breaks someone's program.
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import { resolve } from "node:path";

const entryPoints = { index: "library/index.d.ts", client: "client/index.d.ts", model: "sdk/model.d.ts" };
const projectFolder = resolve(".");
const silent = { logLevel: "none", addToApiReportFile: false };

for (const [name, entryPoint] of Object.entries(entryPoints)) {
  const path = `${projectFolder}/.cache/types/${entryPoint}`;
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: `${projectFolder}/package.json`,
    configObject: {
      projectFolder,
      mainEntryPointFilePath: path,
      newlineKind: "lf",
      // With no Node types in sight, the public ones cannot come to need them.
      compiler: {
        overrideTsconfig: {
          files: [path],
          compilerOptions: { target: "ES2023", module: "NodeNext", strict: true, skipLibCheck: true, types: [] },
        },
      },
      dtsRollup: { enabled: true, untrimmedFilePath: `${projectFolder}/dist/${name}.d.ts` },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: `${projectFolder}/api`,
        reportTempFolder: `${projectFolder}/.cache/api`,
        includeForgottenExports: true,
      },
      messages: { extractorMessageReporting: { default: silent }, tsdocMessageReporting: { default: silent } },
    },
  });
  const { succeeded } = Extractor.invoke(config, {
    localBuild: process.argv.includes("--update"),
    messageCallback: (message) => (message.handled = !["error", "warning"].includes(message.logLevel)),
  });
  if (succeeded) continue;
  console.error(`The public types differ from api/${name}.api.md. If that is meant, run \`npm run api\`.`);
  process.exitCode = 1;
}
