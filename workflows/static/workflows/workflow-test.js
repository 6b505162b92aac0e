// The Test form follows the draft. What is typed while its new fields are on their way must stay.
const fields = document.getElementById("run-fields");
const controls = () => [...fields.querySelectorAll("input:not([type=hidden]), select, textarea")];
const identity = ({ type, name, value }) => `${type} ${name} ${type === "checkbox" ? value : ""}`;

let replaced = new Map();
let focused;

fields.addEventListener("htmx:beforeSwap", () => {
  replaced = new Map(controls().map((control) => [identity(control), control]));
  focused = document.activeElement;
});

fields.addEventListener("htmx:afterSwap", () => {
  for (const control of controls()) {
    const old = replaced.get(identity(control));
    if (!old) continue;
    if (old.checked !== old.defaultChecked) control.checked = old.checked;
    const isOffered = !control.options || [...control.options].some(({ value }) => value === old.value);
    if (control.type === "file") control.files = old.files;
    else if (old.value !== old.defaultValue && isOffered) control.value = old.value;
    if (old === focused) control.focus();
  }
  replaced.clear();
});
