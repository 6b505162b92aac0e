// An input's JSON Schema as a few fields. Keywords that have no field here are left as they are.
import { checkbox, el, faultsAt, field, iconButton, nameInput, select, textArea, textInput } from "../agents/controls.js";
import { asText, asValue } from "./workflow-fields.js";

const TYPES = [
  ["string", "Text"],
  ["number", "Number"],
  ["integer", "Whole number"],
  ["boolean", "Yes or no"],
  ["array", "List"],
  ["object", "Object"],
  ["file", "File"],
  ["files", "Several files"],
];

export function inputRow(editor, name) {
  const { inputs } = editor.definition;
  const schema = inputs[name];
  const put = (keyword, value) => {
    if (value === undefined) delete schema[keyword];
    else schema[keyword] = value;
    editor.save();
  };
  const setType = (type) => {
    for (const keyword of ["enum", "pattern", "items"]) delete schema[keyword];
    if ("default" in schema) schema.default = null;
    if (type === "array") schema.items = { type: "string" };
    put("type", type);
    editor.draw();
  };
  const setOptional = (isOptional) => {
    put("default", isOptional ? null : undefined);
    editor.draw();
  };
  const setChoices = (text) => {
    const lines = text.split("\n").map((line) => line.trim()).filter(Boolean);
    put("enum", lines.length ? lines.map((line) => asValue(line, schema.type)) : undefined);
  };
  const setDefault = (text) => put("default", text ? asValue(text, schema.type) : null);
  const remove = () => {
    delete inputs[name];
    editor.redraw("add-input");
  };
  const types = TYPES.some(([type]) => type === schema.type) ? TYPES : [["", "As in the YAML"], ...TYPES];
  const takesChoices = ["string", "number", "integer"].includes(schema.type);
  const details = el(
    "div",
    { class: "field-pair" },
    field("Help text", textInput(schema.description ?? "", (text) => put("description", text || undefined))),
    "default" in schema && !["file", "files"].includes(schema.type) && field("Default", textInput(asText(schema.default ?? ""), setDefault)),
    takesChoices && field("Allowed values", textArea([schema.enum ?? []].flat().map(asText).join("\n"), setChoices), { help: "One on each line. Empty allows any." }),
    schema.type === "string" && field("Pattern", textInput(schema.pattern ?? "", (text) => put("pattern", text || undefined)), { help: "A regular expression, such as ^[A-Z]{2}$." }),
  );
  return el(
    "li",
    { class: "input-row" },
    el(
      "div",
      { class: "named-row" },
      editor.focusable(`input-${name}`, field("Input name", nameInput(name, (from, to) => editor.renameInput(from, to)))),
      field("Type", select(types, schema.type, setType)),
      checkbox("Optional", "default" in schema, setOptional),
      iconButton(`Remove the input ${name}`, "trash", remove),
    ),
    editor.fold(schema, { class: "more" }, el("summary", {}, "More"), details),
    faultsAt("inputs", name),
  );
}
