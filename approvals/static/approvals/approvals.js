// The top bar's count and the inbox, live.
import { openSocket } from "../core/page.js";

const SIGNED_OUT = 4403;
const LONGEST_RETRY_MS = 30000;
const SHIFT_MS = 500;

const count = document.getElementById("approvals-count");
const inbox = document.getElementById("inbox");
let latestVersion;

function refreshInbox() {
  if (inbox && latestVersion && inbox.firstElementChild.dataset.version !== latestVersion) {
    inbox.dispatchEvent(new Event("stale"));
  }
}

function listen(retryMs) {
  const socket = openSocket("/ws/approvals/");
  socket.onmessage = ({ data }) => {
    const state = JSON.parse(data);
    retryMs = 500;
    count.textContent = state.count || "";
    latestVersion = state.version;
    refreshInbox();
  };
  socket.onclose = ({ code }) => {
    if (code === SIGNED_OUT) count.textContent = "";
    else setTimeout(listen, retryMs * (1 + Math.random()), Math.min(retryMs * 2, LONGEST_RETRY_MS));
  };
}

// When cards move, another call's Approve can land under a click that is already on its way.
let shifting;
inbox?.addEventListener("htmx:afterSwap", () => {
  inbox.classList.add("shifting");
  clearTimeout(shifting);
  shifting = setTimeout(() => inbox.classList.remove("shifting"), SHIFT_MS);
});

// htmx hears no event until the page has loaded.
addEventListener("load", refreshInbox);
listen(500);
