// One step as a card: what it calls, a form made from the tool's schema, and when it runs.
import { outputSchemaForm } from "../agents/output-schema.js";
import { conditionFields } from "./workflow-conditions.js";
import { asText, asValue, button, checkbox, el, faultsAt, field, freeName, icon, iconButton, nameInput, referenceField, renameKey, select, textArea } from "./workflow-fields.js";

const APPROVALS = [
  ["none", "Runs without asking"],
  ["required", "Needs approval"],
  ["public", "Needs approval, also by public link"],
];
const HINTS = { number: "A number", integer: "A whole number", boolean: "true or false", array: 'A list, such as ["a", "b"]', object: '{"name": "value"}' };

export const toolName = (step) => step.tool ?? ("agent" in step ? `agent_${step.agent}` : null);

const inWords = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

export function stepCard(editor, step, index) {
  const { steps } = editor.definition;
  const tool = editor.tools[toolName(step)];
  const kind = ["tool", "agent", "code"].find((each) => each in step);
  const title = kind === "code" ? "Run code" : tool ? (kind === "agent" ? `Ask ${tool.title}` : `${tool.group}: ${tool.title}`) : step[kind];
  const at = (...place) => ["steps", index, ...place];
  const menu = () => editor.menu(index, { inLoop: true });
  const put = (key) => (value) => {
    step[key] = value;
    editor.save();
  };
  const move = (by) => () => {
    if (!steps[index + by]) return;
    steps.splice(index + by, 0, ...steps.splice(index, 1));
    editor.redraw(`move-${index + by}-${by}`, `${step.id} is now step ${index + by + 1} of ${steps.length}.`);
  };
  const mover = (label, by) =>
    editor.focusable(`move-${index}-${by}`, iconButton(`Move ${step.id} ${label}`, "chevron", move(by), { "aria-disabled": !steps[index + by] && "true", "data-move": label }));
  const remove = () => {
    if (!confirm(`Remove the step “${step.id}”?`)) return;
    steps.splice(index, 1);
    editor.redraw("add-tool");
  };
  const summary = el(
    "summary",
    {},
    el("span", { class: "avatar" }, icon(kind)),
    el("span", { class: "grow" }, el("strong", { class: "truncate" }, `${index + 1}. ${title}`), el("span", { class: "muted small truncate" }, notes(step, tool))),
    el("span", { class: "badge error", "data-faults-of": index, hidden: true }, "Needs attention"),
  );
  const bodies = { tool: argumentFields, agent: agentFields, code: codeFields };
  const body = el(
    "div",
    { class: "step-body stack" },
    faultsAt(...at()),
    kind === "tool" && tool?.description && el("p", { class: "muted" }, tool.description),
    bodies[kind]({ editor, step, tool, at, menu, put }),
    el("hr"),
    whenFields({ editor, step, index, tool, at, menu, put }),
  );
  return el(
    "li",
    { class: "step", "aria-label": `Step ${step.id}` },
    editor.fold(step, {}, editor.focusable(`step-${index}`, summary), body),
    el("div", { class: "step-actions" }, mover("up", -1), mover("down", 1), iconButton(`Remove ${step.id}`, "trash", remove)),
  );
}

function notes(step, tool) {
  const asks = tool?.approval || (step.approval ?? "none") !== "none";
  return [step.id, step.for_each && "for each item", step.if && "on a condition", asks && "needs approval"].filter(Boolean).join(" · ");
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
    editor.redraw(`step-${at()[1]}`);
  };
  const chip = (name) =>
    button(name, "close", () => {
      tools.splice(tools.indexOf(name), 1);
      editor.redraw(`step-${at()[1]}`);
    }, { "aria-label": `No longer allow ${name}` });
  const script = textArea(step.code, put("code"), { class: "code growing", rows: 5, spellcheck: "false", placeholder: "sum(deal['amount'] for deal in deals)" });
  return [
    namedValues(editor, (step.values ??= {}), "variable", menu, at("values")),
    field("Python", script, { place: at("code"), help: 'The last expression is this step\'s value. call_tool("name", {…}) calls a tool that is allowed below.' }),
    el("div", { class: "row" }, tools.map(chip), button("Allow a tool", "plus", allow)),
  ];
}

function approvalHelp(step, tool) {
  if (tool?.approval === "required") return "This tool always needs approval by a member. Only its own setting, under Tools, can allow a public link.";
  if (step.approval === "public" || (tool?.approval && step.approval !== "required")) {
    return "Someone without a login can decide by the link on the approval's card. A trigger can email it to them.";
  }
  return tool?.approval && "This tool always needs approval.";
}

function whenFields({ editor, step, index, tool, at, menu, put }) {
  const toggle = (label, key) =>
    checkbox(label, Boolean(step[key]), (isOn) => {
      step[key] = isOn ? "{{  }}" : undefined;
      editor.redraw();
    });
  const listMenu = () => editor.menu(index);
  const setList = (text) => put("for_each")(text || "{{  }}");
  // Only what would take effect: a step never loosens its tool's setting.
  const inherited = APPROVALS.find(([value]) => value === tool?.approval);
  const stricter = APPROVALS.filter(([value]) => value !== "none" && (value === step.approval || (value === "required" && tool?.approval === "public")));
  const approvals = inherited ? [["none", inherited[1]], ...stricter] : APPROVALS;
  const setApproval = (value) => {
    step.approval = value;
    editor.redraw();
  };
  return [
    toggle("Repeat for each item of a list", "for_each"),
    step.for_each && referenceField("List", step.for_each.replace(/^\{\{\s*\}\}$/, ""), setList, { menu: listMenu, replaces: true, place: at("for_each") }),
    toggle("Run only if…", "if"),
    step.if && conditionFields(step.if, put("if"), menu, at("if")),
    el(
      "div",
      { class: "field-pair" },
      field("Approval", select(approvals, step.approval ?? "none", setApproval), { help: approvalHelp(step, tool) }),
      field("Step name", nameInput(step.id, (from, to) => editor.renameStep(step, to)), { place: at("id"), help: "Later steps refer to it by this." }),
    ),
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
