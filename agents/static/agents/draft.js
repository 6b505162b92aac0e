// Saves changes to the draft, one at a time and in order. A change stays in the queue, which
// outlives a reload, until the server has taken it or the builder gives it up.
import { newToken, requestHeaders, toast, wasAnswered } from "../core/page.js";

const TYPING_PAUSE_MS = 400;
const RETRY_MS = 3000;
const TIMEOUT_MS = 20000;

const { saveUrl, draft } = document.querySelector(".editor").dataset;
const storageKey = `draft.${draft}`;

// Each is {change, sent?, token?, refusal?}. A change is one field, or a list of changes to the tools.
const queue = JSON.parse(sessionStorage.getItem(storageKey) ?? "[]");
let outage = null;
let sending = null;
let timer;

// "state": the queue changed. "saved": the server's answer. "stale": the tab shows a lost change.
export const events = new EventTarget();
const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export const isSaved = () => queue.length === 0;
export const unsavedChanges = () => queue.map((entry) => entry.change);
export const problem = () => outage ?? queue.find((entry) => entry.refusal)?.refusal;

export function saveField(field, value, was) {
  const last = queue.findLast((entry) => entry.change.field === field);
  // One that was sent may have landed unanswered, so it must be repeated exactly as it was.
  if (last && !last.sent) {
    last.change.value = value;
    delete last.refusal;
  } else {
    queue.push({ change: { field, value, was } });
  }
  sendAfter(TYPING_PAUSE_MS);
  changed();
}

export function saveTools(change) {
  queue.push({ change });
  changed();
  flush();
}

// Resolves to whether everything is saved.
export async function flush() {
  clearTimeout(timer);
  sending ??= sendAll().finally(() => (sending = null));
  await sending;
  return isSaved();
}

export function overwrite() {
  const entry = queue.find((each) => each.refusal);
  delete entry.refusal;
  delete entry.change.was;
  changed();
  flush();
}

export function discard() {
  remove(queue.find((entry) => entry.refusal));
  changed();
  announce("stale");
}

async function sendAll() {
  let entry;
  while ((entry = queue.find((each) => !each.refusal))) {
    entry.sent = true;
    entry.token ??= newToken();
    changed();
    outage = await send(entry).catch(() => ({ text: "Pinkfish cannot be reached." }));
    changed();
    if (outage) return sendAfter(RETRY_MS);
  }
}

// Resolves to what stands in the way of any save, or to null.
async function send(entry) {
  const response = await fetch(saveUrl, {
    method: "POST",
    headers: { ...requestHeaders(entry.token), "Content-Type": "application/json" },
    body: JSON.stringify(entry.change),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const { status } = response;
  if (!response.ok && wasAnswered(status)) delete entry.token;
  if (response.redirected || status === 403) return { text: "Reload the page to sign in again." };
  if (status === 404) return { text: "You can no longer edit this here." };
  if (status === 400) refuse(entry, { text: "That is too long to save.", refused: true });
  else if (status === 409 || status === 412) {
    refuse(entry, { text: await response.text(), refused: true, overtaken: status === 412 });
  } else if (response.ok) {
    const answer = await response.json();
    remove(entry);
    announce("saved", answer);
  } else return { text: "Pinkfish could not save." };
  return null;
}

function refuse(entry, refusal) {
  const { field, was } = entry.change;
  const later = queue.find((each) => each !== entry && each.change.field === field);
  if (!field) {
    remove(entry);
    toast(refusal.text);
    announce("stale");
  } else if (later) {
    later.change.was = was;
    remove(entry);
  } else {
    Object.assign(entry, { refusal: { ...refusal, field }, sent: false });
  }
}

function remove(entry) {
  queue.splice(queue.indexOf(entry), 1);
}

function sendAfter(delay) {
  clearTimeout(timer);
  timer = setTimeout(flush, delay);
}

function changed() {
  announce("state");
  sessionStorage.setItem(storageKey, JSON.stringify(queue));
}
