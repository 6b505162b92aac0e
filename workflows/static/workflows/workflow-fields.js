// The workflow editor's own controls: values, and fields that take references.
import { el, field, icon, textArea } from "../agents/controls.js";

export const asText = (value) => (typeof value === "string" ? value : value === undefined ? "" : JSON.stringify(value));

// A long id keeps its digits, which a JavaScript number would round.
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source } = {}) => (/^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value));

export const hasMembers = (value) => Boolean(value) && typeof value === "object" && !JSON.isRawJSON?.(value);

// What was typed, as a value of `type`. Text that is not JSON stays text: it may be a reference.
export function asValue(text, type) {
  if (type === "string") return text;
  try {
    const value = parseExactly(text);
    const losesDigits = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return losesDigits ? text : value;
  } catch {
    return text;
  }
}

// A field whose menu inserts references. `menu()` resolves to [heading, [[label, text], …]] pairs,
// where a text may be a function that makes it.
export function referenceField(label, value, set, { menu, replaces, choices = [], ...options }) {
  const control = textArea(value, set, { placeholder: options.placeholder });
  const insert = (text) => {
    if (replaces || !text.startsWith("{{")) control.select();
    control.setRangeText(text, control.selectionStart, control.selectionEnd, "end");
    control.dispatchEvent(new Event("input", { bubbles: true }));
    control.focus();
  };
  const items = el("div", { class: "menu-items" });
  const ontoggle = async ({ target }) => {
    if (!target.open) return items.replaceChildren();
    const fixed = ["Choices", choices.map(asText).map((text) => [text, text])];
    const groups = [fixed, ...(await menu())].filter(([, entries]) => entries.length);
    const rows = groups.flatMap(([heading, entries]) => [
      el("p", {}, heading),
      ...entries.map(([name, text]) => el("button", { type: "button", onclick: () => insert(text.call?.() ?? text) }, name)),
    ]);
    items.replaceChildren(...(rows.length ? rows : [el("p", {}, "Add an input or an earlier step first.")]));
    items.scrollIntoView({ block: "nearest" });
  };
  const summary = el("summary", { class: "button", "aria-label": `Insert into ${label}` }, icon("plus"), "Insert");
  return field(label, control, { ...options, beside: el("details", { class: "menu", ontoggle }, summary, items) });
}
