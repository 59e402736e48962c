// Loaded before the app, from the directory of its pinned packages. `import` ignores NODE_PATH, and a
// pinned package must win over one in the app's own node_modules.
import { createRequire, registerHooks } from "node:module";
import { pathToFileURL } from "node:url";

const require = createRequire(import.meta.url);
const directory = new URL(".", import.meta.url).href;
const pinned = Object.keys(require("./package.json").dependencies);

registerHooks({
  resolve(specifier, context, nextResolve) {
    const isPinned = pinned.some((name) => specifier === name || specifier.startsWith(`${name}/`));
    if (!isPinned || context.parentURL?.startsWith(directory)) return nextResolve(specifier, context);
    // `require` resolves from its own module, whatever parentURL says.
    if ([...context.conditions].includes("require")) {
      return { url: pathToFileURL(require.resolve(specifier)).href, shortCircuit: true };
    }
    return nextResolve(specifier, { ...context, parentURL: import.meta.url });
  },
});
