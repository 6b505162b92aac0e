// What a step can refer to, and keeping references right when something is renamed.
import { keyTreeOfSchema } from "../agents/output-schema.js";
import { hasMembers } from "./workflow-fields.js";

const PLAIN_NAME = /^[A-Za-z_]\w*$/;
const MAX_ENTRIES_A_GROUP = 30;
const FILE_KEYS = { file: { name: "string" }, files: [{ name: "string" }] };
const KEYS_WITH_REFERENCES = ["for_each", "if", "arguments", "message", "files", "values", "wait"];

const quoted = (name) => (PLAIN_NAME.test(name) ? name : JSON.stringify(name));
const innerSteps = (step) => [...(step.steps ?? []), ...(step.else ?? [])];

export const allSteps = (steps) => steps.flatMap((step) => [step, ...allSteps(innerSteps(step))]);

// Those that later steps can read: all but the ones inside a loop.
const readable = (steps) => steps.flatMap((step) => [step, ...(step.for_each ? [] : readable(innerSteps(step)))]);

// A key tree has a value's keys, one item for a list, and the type's name or null for all else.
function* below(keyTree, label, path) {
  if (Array.isArray(keyTree)) return yield* below(keyTree[0], `${label} › each`, `${path}[*]`);
  for (const [name, inner] of Object.entries(hasMembers(keyTree) ? keyTree : {})) {
    yield* offers(inner, `${label} › ${name}`, `${path}.${quoted(name)}`);
  }
}

const offers = (keyTree, label, path) =>
  [{ label, reference: `{{ ${path} }}`, keyTree }, ...below(keyTree, label, path)].slice(0, MAX_ENTRIES_A_GROUP);

// By heading, what can be read at a step's place. `keyTreeOf(step)` tells what a call gives.
// Without `inLoop`, the step's own item is left out, as for the list that it repeats over.
export function offersAt(definition, place, keyTreeOf, { inLoop = false } = {}) {
  const earlier = [];
  const loops = [];
  for (let depth = 0, holder = definition; depth < place.length; depth += 2) {
    const [list, index] = [holder[place[depth]], place[depth + 1]];
    earlier.push(...readable(list.slice(0, index)));
    holder = list[index];
    if (holder?.for_each && (inLoop || depth + 2 < place.length)) loops.push(holder);
  }
  const valueOf = (step) => {
    const once = step.steps ? Object.fromEntries(readable(innerSteps(step)).map((each) => [each.id, valueOf(each)])) : keyTreeOf(step);
    return step.for_each ? [once] : once;
  };
  const inputs = Object.entries(definition.inputs).flatMap(([name, schema]) => offers(FILE_KEYS[schema.type] ?? keyTreeOfSchema(schema), name, `inputs.${quoted(name)}`));
  const steps = earlier.filter((step) => step.for_each || !step.steps).flatMap((step) => offers(valueOf(step), step.id, `steps.${quoted(step.id)}`));
  const errors = earlier.filter((step) => step.on_error === "continue").flatMap(({ id }) => offers("string", `error of ${id}`, `errors.${quoted(id)}`));
  let item = [];
  const outerItems = [];
  for (const loop of loops) {
    const list = [...inputs, ...steps, ...item, ...outerItems].find(({ reference }) => reference === loop.for_each)?.keyTree;
    const keyTree = Array.isArray(list) ? list[0] : null;
    item = [...offers(keyTree, "item", "item"), ...offers("integer", "its position", "index")];
    if (loop !== loops.at(-1)) outerItems.push(...offers(keyTree, `item of ${loop.id}`, `items.${quoted(loop.id)}`));
  }
  return { "This item": item, "Outer loops": outerItems, Inputs: inputs, "Earlier steps": steps, Errors: errors };
}

// `roots` are the names that may stand before `from`, such as "inputs". Changes the definition in place.
export function followRenaming(definition, roots, from, to) {
  if (!PLAIN_NAME.test(from)) return;
  const lookUp = new RegExp(`(?<![\\w.'])(${roots.join("|")})\\.${from}\\b`, "g");
  const rewrite = (holder, key) => {
    const value = holder[key];
    if (typeof value === "string") {
      holder[key] = value.replace(/\{\{.*?\}\}/gs, (each) => each.replace(lookUp, `$1.${quoted(to)}`));
    } else if (hasMembers(value)) {
      for (const inner of Object.keys(value)) rewrite(value, inner);
    }
  };
  for (const step of allSteps(definition.steps)) {
    for (const key of KEYS_WITH_REFERENCES) rewrite(step, key);
  }
  rewrite(definition, "output");
}
