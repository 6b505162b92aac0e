// The controls that the editors build their forms from. All text is set as text, never as markup.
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
  control.id = `editor-field-${++lastId}`;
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
