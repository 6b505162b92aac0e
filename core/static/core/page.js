// What any page can ask for by attribute, since the policy allows no inline script.
const dialog = document.getElementById("dialog");
const toasts = document.querySelector(".toasts");

export function toast(text, kind = "error") {
  const notice = document.createElement("p");
  notice.className = `notice ${kind}`;
  notice.textContent = text;
  toasts.append(notice);
  // Shown anew, so that it lies above an open dialog.
  toasts.hidePopover();
  toasts.showPopover();
  setTimeout(() => notice.remove(), kind === "error" ? 10000 : 4000);
}

// The CSRF token and this page's organization. htmx sends them by itself.
const pageHeaders = JSON.parse(document.body.getAttribute("hx-headers"));
const organization = pageHeaders["X-Organization"] ?? "";

// Not randomUUID, which a page over plain HTTP lacks.
export const newToken = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// The headers of every request that a script makes. A POST that is tried again keeps its token.
export const requestHeaders = (token = newToken()) => ({ ...pageHeaders, "X-Submit-Token": token });

// With no status, or one of a proxy's, a request may or may not have acted.
export const wasAnswered = (status) => status > 0 && status < 502;

export const openSocket = (path) =>
  new WebSocket(`${location.origin.replace(/^http/, "ws")}${path}?_organization=${organization}`);

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[data-local]")) {
    const style = { dateStyle: "medium", timeStyle: "short" };
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
  }
}

document.addEventListener("click", async ({ target }) => {
  if (target.closest("[data-close]")) dialog.close();
  const source = target.closest("[data-copy]");
  if (source) {
    try {
      await navigator.clipboard.writeText(source.dataset.copy);
      toast("Copied.", "success");
    } catch {
      // Over plain HTTP, only a page on localhost has a clipboard.
      toast("This browser does not let the page copy. Select the text and copy it.");
    }
  }
});

// A box with data-tick-all ticks each row in the element around it that its value selects.
document.addEventListener("change", ({ target }) => {
  const rows = target.dataset.tickAll && target.closest(target.dataset.tickAll);
  for (const box of rows ? rows.querySelectorAll(".tick") : []) box.checked = target.checked;
  for (const all of document.querySelectorAll("[data-tick-all]")) {
    const boxes = [...all.closest(all.dataset.tickAll).querySelectorAll(".tick")];
    all.checked = boxes.every((box) => box.checked);
    all.indeterminate = !all.checked && boxes.some((box) => box.checked);
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A link, a download or a reload carries no header, so the tab in use says where it is by cookie.
function markTabInUse() {
  if (organization) document.cookie = `tab_organization=${organization}; path=/; max-age=10; samesite=strict`;
}
for (const type of ["click", "auxclick", "contextmenu"]) addEventListener(type, markTabInUse, { capture: true });
// A redirect names its organization, which may be another.
let isRedirected = false;
addEventListener("beforeunload", () => isRedirected || markTabInUse());

// An element keeps its token until it has an answer. After that, sending is sending on purpose.
const tokens = new WeakMap();
document.addEventListener("htmx:configRequest", ({ detail: { elt, verb, headers } }) => {
  if (verb !== "post") return;
  if (!tokens.has(elt)) tokens.set(elt, newToken());
  headers["X-Submit-Token"] = tokens.get(elt);
});
document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
  if (xhr.getResponseHeader("HX-Redirect")) isRedirected = true;
  else if (wasAnswered(xhr.status)) tokens.delete(elt);
});
// So is sending a form that one has come back to.
addEventListener("pageshow", ({ persisted }) => {
  isRedirected = false;
  if (!persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  for (const field of document.getElementsByName("_submit_token")) field.value = newToken();
  for (const sender of document.querySelectorAll("[hx-post]")) tokens.delete(sender);
});

// htmx would hold a second press back until the first has its answer, and then send it as new.
document.addEventListener("htmx:confirm", (event) => {
  const { elt, verb, triggeringEvent } = event.detail;
  const isPress = ["click", "submit"].includes(triggeringEvent?.type);
  if (verb === "post" && isPress && elt.matches(".htmx-request")) event.preventDefault();
});

// The second half of a double click can come after the answer, and land on whatever is there then.
document.addEventListener(
  "click",
  (event) => {
    const button = event.detail > 1 && event.target.closest("button");
    if (button && (button.matches("[hx-post]") || (button.form && button.type === "submit"))) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.target === dialog && !dialog.open) {
    dialog.showModal();
    // The browser would start at the Close button.
    if (!dialog.querySelector("[autofocus]")) dialog.querySelector("input:not([type=hidden]), select, textarea")?.focus();
  }
  showLocalTimes(document);
});

document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const isReason = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  toast(isReason ? xhr.responseText : "That did not work. Reload the page and try again.");
});
document.addEventListener("htmx:sendError", () => toast("Pinkfish cannot be reached."));
document.addEventListener("toast", ({ detail }) => toast(detail.text, detail.kind));

showLocalTimes(document);
