// An output schema as a form: a row for each field. Keywords that have no control are left as they are.
import { button, checkbox, el, field, freeName, iconButton, nameInput, renameKey, select, textArea, textInput } from "./controls.js";
import { toast } from "../core/page.js";

const MAX_NESTING = 2;
const group = () => ({ type: "object", properties: {}, required: [], additionalProperties: false });
// The more particular ones first, as a schema has the first type that it matches.
const TYPES = {
  date: ["Date", () => ({ type: "string", format: "date" })],
  choice: ["One of several", () => ({ type: "string", enum: ["yes", "no"] })],
  text: ["Text", () => ({ type: "string" })],
  number: ["Number", () => ({ type: "number" })],
  integer: ["Whole number", () => ({ type: "integer" })],
  boolean: ["Yes or no", () => ({ type: "boolean" })],
  texts: ["List of texts", () => ({ type: "array", items: { type: "string" } })],
  table: ["Table", () => ({ type: "array", items: group() })],
  group: ["Group of fields", group],
};
const SHOWN = ["text", "number", "integer", "boolean", "date", "choice", "texts", "table", "group"];

const isObject = (value) => Boolean(value) && typeof value === "object" && !Array.isArray(value);
const notNull = (list) => [list ?? []].flat().filter((each) => each !== "null" && each !== null);

function typeOf(schema) {
  const [type, ...others] = notNull(schema?.type);
  const matches = ([, [, make]]) => {
    const made = make();
    return type === made.type && (!made.format || made.format === schema.format) && (!made.enum || schema.enum) && made.items?.type === schema.items?.type;
  };
  return (!others.length && Object.entries(TYPES).find(matches)?.[0]) || "";
}

// A model that finds no value says null more readily than it leaves a field out.
function allowNull(schema, isAllowed) {
  if (!typeOf(schema)) return;
  const [type] = notNull(schema.type);
  schema.type = isAllowed ? [type, "null"] : type;
  if (schema.enum) schema.enum = [...notNull(schema.enum), ...(isAllowed ? [null] : [])];
}

// A value's keys, one item for a list, and null in place of all else.
export function keyTreeOfSchema(schema) {
  if (schema?.items) return [keyTreeOfSchema(schema.items)];
  const named = Object.entries(schema?.properties ?? {});
  return named.length ? Object.fromEntries(named.map(([name, each]) => [name, keyTreeOfSchema(each)])) : typeof schema?.type === "string" ? schema.type : null;
}

// Calls `onchange` with the schema after each change, or with {} once it has no field.
export function outputSchemaForm(given, onchange, help) {
  const schema = isObject(given) && Object.keys(given).length ? given : group();
  const form = el("div", { class: "output-schema stack tight", role: "group", "aria-label": "Output schema" });
  const save = () => onchange(Object.keys(schema.properties ?? {}).length ? schema : {});

  // `focus` is the place of a field, or of a list's Add button, and then which of its controls.
  function draw(focus, control = "input, button") {
    form.replaceChildren(el("div", {}, el("h3", {}, "Output schema"), el("p", { class: "help" }, help)), rows(schema, []));
    const marked = [...form.querySelectorAll("[data-at]")].find((each) => each.dataset.at === JSON.stringify(focus));
    marked?.querySelector(control).focus();
    marked?.querySelector(control).select?.();
  }

  function redraw(...focus) {
    save();
    draw(...focus);
  }

  function rows(parent, place) {
    const properties = isObject(parent.properties) ? parent.properties : {};
    const add = () => {
      const name = freeName("field", Object.keys(properties));
      parent.properties = Object.assign(properties, { [name]: TYPES.text[1]() });
      parent.required = [...notNull(parent.required), name];
      redraw([...place, Object.keys(properties).indexOf(name)]);
    };
    const label = !place.length ? "Add field" : "Add a field inside";
    const adder = el("div", { "data-at": JSON.stringify([...place, "+"]) }, button(label, "plus", add));
    return el("div", { class: "stack tight" }, Object.keys(properties).map((name, index) => row(parent, name, [...place, index])), adder);
  }

  function row(parent, name, place) {
    const { properties } = parent;
    const own = isObject(properties[name]) ? properties[name] : {};
    const type = typeOf(own);
    const isOptional = () => !notNull(parent.required).includes(name);
    const others = () => notNull(parent.required).filter((each) => each !== name);
    const put = (keyword, value) => {
      properties[name] = Object.assign(own, { [keyword]: value });
      save();
    };
    const rename = (from, to) => {
      if (to in properties) return toast(`The name “${to}” is taken.`), false;
      renameKey(properties, from, to);
      parent.required = notNull(parent.required).map((each) => (each === from ? to : each));
      name = to;
      remover.ariaLabel = remover.title = `Remove the field ${to}`;
      save();
      return true;
    };
    const setType = (chosen) => {
      properties[name] = { ...TYPES[chosen][1](), description: own.description };
      allowNull(properties[name], isOptional());
      redraw(place, "select");
    };
    const setOptional = (isOn) => {
      parent.required = isOn ? others() : [...others(), name];
      allowNull(own, isOn);
      save();
    };
    const setChoices = (text) => {
      const lines = [...new Set(text.split("\n").map((line) => line.trim()).filter(Boolean))];
      put("enum", lines.length ? [...lines, ...(isOptional() ? [null] : [])] : undefined);
    };
    const remover = iconButton(`Remove the field ${name}`, "trash", () => {
      parent.required = others();
      delete properties[name];
      redraw([...place.slice(0, -1), "+"]);
    });
    const offered = SHOWN.filter((each) => each === type || place.length <= MAX_NESTING || !["table", "group"].includes(each));
    const types = [...(type ? [] : [["", "As in its schema"]]), ...offered.map((each) => [each, TYPES[each][0]])];
    const inner = { table: own.items, group: own }[type];
    return el(
      "div",
      { class: "schema-field stack tight" },
      el(
        "div",
        { class: "schema-row", "data-at": JSON.stringify(place) },
        field("Field name", nameInput(name, rename)),
        field("Kind", select(types, type, (chosen) => chosen && setType(chosen))),
        field("What it holds", textInput(own.description ?? "", (text) => put("description", text || undefined))),
        checkbox("May be empty", isOptional(), setOptional),
        remover,
      ),
      type === "choice" && field("Choices, one on each line", textArea(notNull(own.enum).join("\n"), setChoices, { rows: 2 })),
      inner && rows(inner, place),
    );
  }

  draw();
  return form;
}

// In the agent's editor: it edits the hidden field before it, which the frame saves.
customElements.define("output-schema", class extends HTMLElement {
  connectedCallback() {
    const stored = this.previousElementSibling;
    const save = (schema) => {
      stored.value = JSON.stringify(schema);
      stored.dispatchEvent(new Event("input", { bubbles: true }));
    };
    const draw = () => this.replaceChildren(outputSchemaForm(JSON.parse(stored.value), save, this.dataset.help));
    stored.addEventListener("restored", draw);
    draw();
  }
});
