import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import tseslint from "typescript-eslint";

const withoutTypes = [
  "**/*.test.ts",
  "**/fixtures.ts",
  "test/**",
  "examples/**",
  "engine/kernels/assembly/**",
  "**/*.js",
  "*.config.ts",
];

export default defineConfig(
  globalIgnores(["dist", "**/generated", ".cache", "test/formats/[0-9]*"]),
  js.configs.recommended,
  tseslint.configs.strict,
  {
    languageOptions: { globals: { process: "readonly", console: "readonly", URL: "readonly" } },
    rules: {
      eqeqeq: "error",
      // With noUncheckedIndexedAccess, `!` is how a loop says that its index is in range.
      "@typescript-eslint/no-non-null-assertion": "off",
    },
  },
  {
    files: ["**/*.{ts,tsx}"],
    ignores: withoutTypes,
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
);
