// The controls that the workflow editor is made of. All text is set as text, never as markup.
let lastId = 0;

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value") element.value = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, use] = [make("svg"), make("use")];
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  use.setAttribute("href", `${document.querySelector("[data-icons]").dataset.icons}#${name}`);
  svg.append(use);
  return svg;
}

export const button = (label, iconName, onclick, attributes = {}) =>
  el("button", { type: "button", class: "button small", onclick, ...attributes }, icon(iconName), label);

export const iconButton = (label, iconName, onclick, attributes = {}) =>
  button("", iconName, onclick, { class: "button quiet square", "aria-label": label, title: label, ...attributes });

// Where the server's faults at and below this place are shown.
export const faultsAt = (...place) => el("ul", { class: "errorlist", "data-place": JSON.stringify(place) });

export function field(label, control, { help, beside, place } = {}) {
  control.id = `workflow-field-${++lastId}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  return el(
    "div",
    { class: "field" },
    el("label", { for: control.id }, label),
    beside ? el("div", { class: "with-menu" }, control, beside) : control,
    help && el("p", { class: "help", id: `${control.id}-help` }, help),
    place && faultsAt(...place),
  );
}

export const textInput = (value, set, attributes = {}) =>
  el("input", { value, autocomplete: "off", oninput: ({ target }) => set(target.value), ...attributes });

export const textArea = (value, set, attributes = {}) =>
  el("textarea", { value, rows: 1, class: "growing", oninput: ({ target }) => set(target.value), ...attributes });

// `rename` returns whether it took the name.
export function nameInput(name, rename) {
  const onchange = ({ target }) => {
    const wanted = target.value.trim().replace(/[^A-Za-z0-9_]+/g, "_");
    if (wanted && wanted !== name && rename(name, wanted)) name = wanted;
    target.value = name;
  };
  return el("input", { value: name, maxlength: 40, autocomplete: "off", spellcheck: "false", onchange });
}

export const select = (options, chosen, set) =>
  el(
    "select",
    { onchange: ({ target }) => set(target.value) },
    options.map(([value, label]) => el("option", { value, selected: value === chosen }, label)),
  );

export const checkbox = (label, checked, set) =>
  el("label", { class: "check" }, el("input", { type: "checkbox", checked, onchange: ({ target }) => set(target.checked) }), label);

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

// Renames a key where it stands.
export function renameKey(object, from, to) {
  const entries = Object.entries(object);
  for (const [key] of entries) delete object[key];
  for (const [key, value] of entries) object[key === from ? to : key] = value;
}

export function freeName(stem, taken) {
  let name = stem;
  for (let number = 2; taken.includes(name); number++) name = `${stem}_${number}`;
  return name;
}
