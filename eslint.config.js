import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build*/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    ignores: ["server/dashboard/*.js"],
    languageOptions: { globals: { ...globals.node, sakia: "readonly" } },
  },
  {
    files: ["server/dashboard/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      // Users' text must stay text.
      "no-eval": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({
          property,
        })),
      ],
    },
  },
];
