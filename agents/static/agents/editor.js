// The editor's frame: tabs that leave Preview alone, fields that save themselves, and the rule
// that nothing uses the draft before its changes have landed.
import * as draft from "./draft.js";
import { requestHeaders, toast } from "../core/page.js";

const LOOK_AGAIN_MS = 5000;

const byId = (id) => document.getElementById(id);
const panel = byId("tab");
const tabs = [...document.querySelectorAll(".editor-tabs .tabs a")];
const notice = byId("save-problem");
const seenDraft = byId("seen-draft");
const unseenDraft = byId("unseen-draft");
const machineEdits = byId("machine-edits");
const lastValues = new WeakMap();
let shownUrl = new URL(location.href);

const tellPreview = () => document.body.dispatchEvent(new Event("draft-saved"));

function showPublishState({ name, label, unpublished }) {
  byId("draft-name").textContent = name;
  document.title = `${name} · Pinkfish`;
  byId("publish-state").textContent = label;
  byId("publish-state").className = `badge ${unpublished ? "warning" : "success"}`;
  byId("publish").classList.toggle("primary", unpublished);
  if (!unpublished) byId("open-live").hidden = false;
}

// Publish may go on from this page's own changes, but not from anyone else's.
function followOwnChange(...fingerprints) {
  const [seen, before, after] = [seenDraft.value, ...fingerprints].map((each) => new URLSearchParams(each));
  for (const part of new Set([...before.keys(), ...after.keys()])) {
    const [had, was, is] = [seen, before, after].map((each) => each.get(part) ?? "");
    // Tools and pins are saved one by one. Any other part that a save changed is all its own.
    const isReplaced = was !== is && !["tools", "pins"].includes(part);
    if (had === was || isReplaced) seen.set(part, is);
  }
  seenDraft.value = seen;
}

function showSaveState() {
  const problem = draft.problem();
  const state = problem ? "Not saved" : draft.isSaved() ? "Saved" : "Saving…";
  if (byId("save-state").textContent !== state) byId("save-state").textContent = state;
  for (const field of panel.querySelectorAll("[data-field]")) {
    field.setAttribute("aria-invalid", field.dataset.field === problem?.field);
  }
  notice.hidden = !problem;
  if (!problem) return;
  const kept = problem.refused ? "" : " Your changes are kept in this tab.";
  notice.querySelector("p").textContent = problem.text + kept;
  notice.querySelector("[data-action=retry]").hidden = Boolean(problem.refused);
  notice.querySelector("[data-action=overwrite]").hidden = !problem.overtaken;
  notice.querySelector("[data-action=discard]").hidden = !problem.refused;
}

function adoptTab() {
  const current = tabs.findLast((tab) => shownUrl.pathname.startsWith(tab.pathname));
  for (const tab of tabs) tab.ariaCurrent = tab === current ? "page" : null;
  for (const field of panel.querySelectorAll("[data-field]")) {
    const unsaved = draft.unsavedChanges().findLast((each) => each.field === field.dataset.field);
    const served = servedValue(field);
    // It was typed in before this script ran.
    if (field.value !== served) draft.saveField(field.dataset.field, field.value, unsaved?.value ?? served);
    else if (unsaved) {
      field.value = unsaved.value;
      field.dispatchEvent(new Event("restored"));
    }
    lastValues.set(field, field.value);
  }
  showSaveState();
}

// What a field held when it arrived, as its `value` would give it.
function servedValue(field) {
  const copy = field.cloneNode(true);
  const form = document.createElement("form");
  form.append(copy);
  form.reset();
  return copy.value;
}

// A later request from the same source replaces an earlier one, so the last click wins.
const loader = document.createElement("div");
loader.setAttribute("hx-sync", "this:replace");
panel.after(loader);
const loadTab = (url) => htmx.ajax("GET", String(url), { source: loader, target: panel });

async function saveFirst() {
  const isSaved = await draft.flush();
  if (!isSaved) toast("Your last change is not saved yet.");
  return isSaved;
}

document.querySelector(".editor-main").addEventListener("click", async (event) => {
  const link = event.target.closest(".editor-tabs .tabs a, a[data-tab]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (await saveFirst()) loadTab(link.href);
});

loader.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (!detail.successful) return;
  shownUrl = new URL(detail.xhr.responseURL);
  if (shownUrl.href !== location.href) {
    history.pushState(null, "", shownUrl);
    panel.parentElement.scrollTop = 0;
  }
  adoptTab();
});

addEventListener("popstate", async () => {
  if (location.pathname + location.search === shownUrl.pathname + shownUrl.search) return;
  await draft.flush();
  loadTab(location.href);
});

panel.addEventListener("input", ({ target }) => {
  if (!target.dataset.field) return;
  draft.saveField(target.dataset.field, target.value, lastValues.get(target));
  lastValues.set(target, target.value);
});
panel.addEventListener("change", ({ target }) => target.dataset.field && draft.flush());

// Publish, a Preview message and every other form here wait for the saves.
document.addEventListener(
  "submit",
  async (event) => {
    const form = event.target;
    if (draft.isSaved() || !form.closest(".editor, #dialog")) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    const isSaved = await saveFirst();
    form.ariaBusy = null;
    if (isSaved) form.requestSubmit(event.submitter);
  },
  { capture: true },
);

addEventListener("beforeunload", (event) => {
  if (!draft.isSaved()) event.preventDefault();
});

notice.addEventListener("click", ({ target }) => {
  const actions = { retry: draft.flush, overwrite: draft.overwrite, discard: draft.discard };
  actions[target.dataset.action]?.();
});

draft.events.addEventListener("state", showSaveState);
draft.events.addEventListener("saved", ({ detail }) => {
  showPublishState(detail.state);
  followOwnChange(detail.before, detail.state.seen);
  if (draft.isSaved()) tellPreview();
});
draft.events.addEventListener("stale", () => draft.flush().then(() => loadTab(shownUrl)));
document.addEventListener("draft-published", ({ detail }) => {
  byId("dialog").close();
  showPublishState(detail);
  seenDraft.value = detail.seen;
  unseenDraft.hidden = machineEdits.hidden = true;
  tellPreview();
});
document.querySelector(".editor-main").addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { status, responseText } = detail.xhr;
  if (status !== 412) return;
  detail.isError = false;
  unseenDraft.querySelector("p").textContent = `${responseText} Nothing was published.`;
  unseenDraft.hidden = false;
});

// Coworker or a token may write to the draft while it is open here.
async function lookForMachineEdits() {
  if (document.hidden) return;
  const response = await fetch(machineEdits.dataset.url, { headers: requestHeaders() }).catch(() => null);
  if (!response?.ok || response.redirected) return;
  const { revision, writers } = await response.json();
  if (!revision || revision === machineEdits.dataset.revision) return;
  machineEdits.dataset.revision = revision;
  unseenDraft.querySelector("p").textContent = `The draft was just changed with ${writers.at(-1)}.`;
  unseenDraft.hidden = false;
}
setInterval(lookForMachineEdits, LOOK_AGAIN_MS);
document.addEventListener("visibilitychange", lookForMachineEdits);

adoptTab();
draft.flush();
