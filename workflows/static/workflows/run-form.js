// Connecting an account loads the page again, or leaves it for a sign-in. What was typed waits in
// this tab's storage meanwhile.
const KEY = `run-form ${location.pathname}`;
const fieldsOf = (form) => [...form.elements].filter((each) => /^(input|connection)-/.test(each.name) && each.type !== "file");
const isTicked = (field) => ["checkbox", "radio"].includes(field.type);
const idOf = (field) => (isTicked(field) ? `${field.name}=${field.value}` : field.name);

let leftFrom = null;

document.addEventListener("click", ({ target }) => {
  const form = target.closest("[data-connect]")?.form;
  if (!form) return;
  leftFrom = form;
  // After a refused Run, loading the page again would press Run again.
  history.replaceState(history.state, "", location.href);
});

addEventListener("pagehide", () => {
  if (!leftFrom) return;
  const typed = fieldsOf(leftFrom).map((each) => [idOf(each), isTicked(each) ? each.checked : each.value]);
  sessionStorage.setItem(KEY, JSON.stringify(typed));
});

document.addEventListener("submit", ({ target }) => {
  if (target === leftFrom) leftFrom = null;
});

function restore() {
  const form = document.querySelector("[data-run-fields]")?.form;
  const stored = form && sessionStorage.getItem(KEY);
  if (!stored) return;
  sessionStorage.removeItem(KEY);
  const typed = new Map(JSON.parse(stored));
  for (const field of fieldsOf(form)) {
    if (typed.has(idOf(field))) field[isTicked(field) ? "checked" : "value"] = typed.get(idOf(field));
  }
}

restore();
document.addEventListener("htmx:load", restore);
