// What a step can refer to, and keeping references right when something is renamed.
import { hasMembers } from "./workflow-fields.js";

const PLAIN_NAME = /^[A-Za-z_]\w*$/;
const MAX_ENTRIES_A_GROUP = 30;
const FILE_KEYS = { file: { name: null }, files: [{ name: null }] };

const quoted = (name) => (PLAIN_NAME.test(name) ? name : JSON.stringify(name));
const entry = (label, path) => [label, `{{ ${path} }}`];

// A key tree has a value's keys, one item for a list, and null in place of all else.
function* below(keyTree, label, path) {
  if (Array.isArray(keyTree)) return yield* below(keyTree[0], `${label} › each`, `${path}[*]`);
  for (const [name, inner] of Object.entries(keyTree ?? {})) {
    const next = [`${label} › ${name}`, `${path}.${quoted(name)}`];
    yield { entry: entry(...next), keyTree: inner };
    yield* below(inner, ...next);
  }
}

const offers = (keyTree, label, path) =>
  [{ entry: entry(label, path), keyTree }, ...below(keyTree, label, path)].slice(0, MAX_ENTRIES_A_GROUP);

// The menu at the step with this index. `keyTreeOf(step)` tells what a step gives.
export function referenceMenu(definition, index, keyTreeOf, { inLoop = false } = {}) {
  const inputs = Object.keys(definition.inputs).flatMap((name) => offers(FILE_KEYS[definition.inputs[name].type], name, `inputs.${quoted(name)}`));
  const steps = definition.steps.slice(0, index).flatMap((step) => {
    const keyTree = step.for_each ? [keyTreeOf(step)] : keyTreeOf(step);
    return offers(keyTree, step.id, `steps.${quoted(step.id)}`);
  });
  const list = inLoop && definition.steps[index].for_each;
  const item = steps.find((each) => each.entry[1] === list)?.keyTree?.[0];
  const items = list ? [...offers(item, "item", "item"), ...offers(null, "its position", "index")] : [];
  const groups = { "This item": items, Inputs: inputs, "Earlier steps": steps };
  return Object.entries(groups).map(([heading, each]) => [heading, each.map(({ entry }) => entry)]);
}

// `root` is "inputs" or "steps". Changes the definition in place.
export function followRenaming(definition, root, from, to) {
  if (!PLAIN_NAME.test(from)) return;
  const lookUp = new RegExp(`(?<![\\w.'])${root}\\.${from}\\b`, "g");
  const rewrite = (holder, key) => {
    const value = holder[key];
    if (typeof value === "string") {
      holder[key] = value.replace(/\{\{.*?\}\}/gs, (each) => each.replace(lookUp, `${root}.${quoted(to)}`));
    } else if (hasMembers(value)) {
      for (const inner of Object.keys(value)) rewrite(value, inner);
    }
  };
  for (const step of definition.steps) {
    for (const key of ["for_each", "if", "arguments", "message", "files", "values"]) rewrite(step, key);
  }
  rewrite(definition, "output");
}
