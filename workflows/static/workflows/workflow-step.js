// A list of steps, each as a card: what it does, a form made from its tool's schema, and the steps within it.
import { button, el, faultsAt, field, freeName, icon, iconButton, nameInput, renameKey, select, textArea } from "../agents/controls.js";
import { outputSchemaForm } from "../agents/output-schema.js";
import { asText, asValue, referenceField } from "./workflow-fields.js";
import { UNFILLED, optionFields } from "./workflow-options.js";
import { allSteps } from "./workflow-references.js";

const MAX_GROUP_DEPTH = 4;
const HINTS = { number: "A number", integer: "A whole number", boolean: "true or false", array: 'A list, such as ["a", "b"]', object: '{"name": "value"}' };
const ICONS = { tool: "tool", agent: "agent", code: "code", wait: "clock", steps: "workflow" };

export const toolName = (step) => step.tool ?? ("agent" in step ? `agent_${step.agent}` : null);

export const asName = (text) => text.replace(/\W+/g, "_").replace(/^[^A-Za-z]+/, "").slice(0, 36);

const inWords = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

// The keys of a group's lists of steps. Only a branch has a second one.
export const branchesOf = (step) => (!step.steps ? [] : step.else?.length || (step.if && !step.for_each) ? ["steps", "else"] : ["steps"]);

export function stepList(editor, list, place) {
  const add = (name, fields) => {
    const step = { id: freeName(asName(name) || "step", allSteps(editor.definition.steps).map(({ id }) => id)), ...fields };
    list.push(step);
    editor.unfold(step);
    editor.redraw(`step-${step.id}`);
  };
  const ownName = (name) => name.slice(name.indexOf("_") + 1);
  const groups = [
    ["Branch", "workflow", () => add("branch", { if: UNFILLED, steps: [] })],
    ["Loop", "refresh", () => add("loop", { for_each: UNFILLED, steps: [] })],
  ];
  const adders = [
    ["Call a tool", "tool", () => editor.pick("tool").then(({ name }) => add(ownName(name), { tool: name }))],
    ["Ask an agent", "agent", () => editor.pick("agent").then(({ name }) => add(ownName(name), { agent: ownName(name) }))],
    ["Run code", "code", () => add("code", { code: "" })],
    ["Wait", "clock", () => add("wait", { wait: "" })],
    ...(place.length < 2 * MAX_GROUP_DEPTH ? groups : []),
  ];
  const menu = () =>
    el(
      "details",
      { class: "menu" },
      el("summary", { class: "button small" }, icon("plus"), "Add step"),
      el("div", { class: "menu-items" }, adders.map(([label, name, onclick]) => el("button", { type: "button", onclick }, icon(name), label))),
    );
  return [
    list.length && el("ol", { class: "steps" }, list.map((step, index) => stepCard(editor, list, [...place, index]))),
    editor.focusable(`add-${place}`, el("div", { class: "row" }, place.length > 1 ? menu() : adders.map((each) => button(...each)))),
  ];
}

function stepCard(editor, list, place) {
  const index = place.at(-1);
  const step = list[index];
  const tool = editor.tools[toolName(step)];
  const kind = Object.keys(ICONS).find((each) => each in step);
  const at = (...keys) => [...place, ...keys];
  const menu = () => editor.menu(place, { inLoop: true });
  const put = (key) => (value) => {
    step[key] = value;
    editor.save();
  };
  const move = (by) => () => {
    if (!list[index + by]) return;
    list.splice(index + by, 0, ...list.splice(index, 1));
    editor.redraw(`move-${step.id}-${by}`, `${step.id} is now step ${index + by + 1} of ${list.length}.`);
  };
  const mover = (label, by) =>
    editor.focusable(`move-${step.id}-${by}`, iconButton(`Move ${step.id} ${label}`, "chevron", move(by), { "aria-disabled": !list[index + by] && "true", "data-move": label }));
  const remove = () => {
    if (!confirm(`Remove the step “${step.id}”${allSteps([step]).length > 1 ? " and the steps in it" : ""}?`)) return;
    list.splice(index, 1);
    editor.redraw(`add-${place.slice(0, -1)}`);
  };
  const summary = el(
    "summary",
    {},
    el("span", { class: "avatar" }, icon(step.steps && step.for_each ? "refresh" : ICONS[kind])),
    el("span", { class: "grow" }, el("strong", { class: "truncate" }, `${index + 1}. ${titleOf(step, kind, tool)}`), el("span", { class: "muted small truncate" }, notes(step, tool))),
    el("span", { class: "badge error", "data-faults-of": JSON.stringify(place), hidden: true }, "Needs attention"),
  );
  const card = { editor, step, list, tool, at, menu, put };
  const own = { tool: argumentFields, agent: agentFields, code: codeFields, wait: waitFields }[kind]?.(card);
  const body = el(
    "div",
    { class: "step-body stack" },
    faultsAt(...place),
    kind === "tool" && tool?.description && el("p", { class: "muted" }, tool.description),
    own?.length && [...own, el("hr")],
    optionFields(card),
  );
  const branch = (key) => {
    const title = key === "else" ? "Otherwise" : step.for_each ? "For each item" : step.if ? "Then" : "Steps";
    return el("div", { class: "step-branch stack", role: "group", "aria-label": `${title}, in ${step.id}` }, el("p", { class: "muted small" }, title), stepList(editor, (step[key] ??= []), at(key)));
  };
  return el(
    "li",
    { class: "step", "aria-label": `Step ${step.id}` },
    editor.fold(step, {}, editor.focusable(`step-${step.id}`, summary), body),
    el("div", { class: "step-actions" }, mover("up", -1), mover("down", 1), iconButton(`Remove ${step.id}`, "trash", remove)),
    branchesOf(step).map(branch),
  );
}

function titleOf(step, kind, tool) {
  if (kind === "steps") return step.for_each ? "Loop" : step.if ? "Branch" : "Group";
  if (tool) return kind === "agent" ? `Ask ${tool.title}` : `${tool.group}: ${tool.title}`;
  return { code: "Run code", wait: "Wait" }[kind] ?? step[kind];
}

function notes(step, tool) {
  const asks = tool?.approval || step.approvers?.length || (step.approval ?? "none") !== "none";
  const traits = [step.for_each && "for each item", step.if && "on a condition", asks && "needs approval", step.retry && step.retry.attempts !== 1 && "tries again", step.on_error === "continue" && "may fail"];
  return [step.id, ...traits].filter(Boolean).join(" · ");
}

function waitFields({ step, at, menu, put }) {
  const help = "A duration such as 30m, 2h or 3d, or a time such as 2030-01-31T09:00+01:00. At most 90 days.";
  return [referenceField("Wait for, or until", step.wait, put("wait"), { menu, help, replaces: true, place: at("wait") })];
}

function argumentFields({ editor, step, tool, at, menu }) {
  const given = (step.arguments ??= {});
  const listed = tool?.fields ?? [];
  const unlisted = Object.keys(given).filter((name) => !listed.some((each) => each.name === name));
  return [...listed, ...unlisted.map((name) => ({ name, required: true }))].map(({ name, type, required, help, choices, fixed }) => {
    const set = (text) => {
      if (text) given[name] = asValue(text, type);
      else delete given[name];
      editor.save();
    };
    const label = inWords(name) + (required ? "" : " (optional)");
    if (fixed) {
      const offered = [...new Set([...choices, asText(given[name])])].filter(Boolean).map((each) => [each, each]);
      const control = select([["", choices.length ? "Choose…" : "None yet: add one under Tools"], ...offered], asText(given[name]), set);
      return field(label, control, { help, place: at("arguments", name) });
    }
    const mark = at("arguments", name).join("-");
    const schema = { type: type || "string", ...(help && { description: help }), ...(choices?.length && { enum: choices }), ...(!required && { default: null }) };
    const withNewInput = async () => [...(await menu()), ["Ask for it on each run", [["New input", () => editor.addInputFor(name, schema, mark)]]]];
    const options = { menu: withNewInput, help, choices: type === "boolean" ? [true, false] : choices, placeholder: HINTS[type], place: at("arguments", name) };
    return editor.focusable(mark, referenceField(label, asText(given[name]), set, options));
  });
}

function agentFields({ step, at, menu, put }) {
  const setFiles = (text) => put("files")(text.match(/\{\{.*?\}\}|[^\s,]+/gs) ?? undefined);
  const setSchema = (schema) => put("output_schema")(Object.keys(schema).length ? schema : undefined);
  return [
    referenceField("Message", step.message ?? "", put("message"), { menu, place: at("message"), help: "The whole task. The agent's reply is this step's value." }),
    referenceField("Files (optional)", (step.files ?? []).join(" "), setFiles, { menu, place: at("files"), help: "File inputs, or files that earlier steps made." }),
    outputSchemaForm(step.output_schema, setSchema, "With fields, the answer is checked data, and later steps find them under Insert."),
    faultsAt(...at("output_schema")),
  ];
}

function codeFields({ editor, step, at, menu, put }) {
  const tools = (step.tools ??= []);
  const allow = async () => {
    const { name } = await editor.pick("any");
    if (!tools.includes(name)) tools.push(name);
    editor.redraw(`step-${step.id}`);
  };
  const chip = (name) =>
    button(name, "close", () => {
      tools.splice(tools.indexOf(name), 1);
      editor.redraw(`step-${step.id}`);
    }, { "aria-label": `No longer allow ${name}` });
  const script = textArea(step.code, put("code"), { class: "code growing", rows: 5, spellcheck: "false", placeholder: "sum(deal['amount'] for deal in deals)" });
  return [
    namedValues(editor, (step.values ??= {}), "variable", menu, at("values")),
    field("Python", script, { place: at("code"), help: 'The last expression is this step\'s value. call_tool("name", {…}) calls a tool that is allowed below.' }),
    el("div", { class: "row" }, tools.map(chip), button("Allow a tool", "plus", allow)),
  ];
}

// Rows of a name and a value, for a script's variables and for the output.
export function namedValues(editor, values, noun, menu, place) {
  const mark = (name) => `${place.join("-")}-${name}`;
  const row = (name) => {
    const rename = (from, to) => {
      if (editor.isTaken(to, Object.keys(values))) return false;
      renameKey(values, from, to);
      name = to;
      editor.save();
      return true;
    };
    const set = (text) => {
      values[name] = asValue(text);
      editor.save();
    };
    const remove = () => {
      delete values[name];
      editor.redraw(mark("+"));
    };
    return el(
      "div",
      { class: "named-row" },
      editor.focusable(mark(name), field(inWords(`${noun} name`), nameInput(name, rename))),
      referenceField("Value", asText(values[name]), set, { menu }),
      iconButton(`Remove the ${noun} ${name}`, "trash", remove),
    );
  };
  const add = () => {
    const name = freeName("value", Object.keys(values));
    values[name] = "";
    editor.redraw(mark(name));
  };
  const adder = editor.focusable(mark("+"), button(`Add ${noun}`, "plus", add));
  return el("div", { class: "stack" }, Object.keys(values).map(row), faultsAt(...place), el("div", {}, adder));
}
