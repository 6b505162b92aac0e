// Keeps the blocks of a page up to date from a socket. The server sends each unfinished run whole
// on every connection, and a block is touched only if its version differs, so nothing is missed,
// doubled or disturbed.
import { openSocket, showLocalTimes } from "../core/page.js";

const ACCESS_LOST = 4403;
const WATCH_EVERY_MS = 15000;
const LONGEST_RETRY_MS = 10000;

const unplaced = new WeakSet();

const own = (block, selector) =>
  [...block.querySelectorAll(selector)].filter((each) => each.closest(".block") === block);
const childrenOf = (id) => own(document.getElementById(id), "[data-children]")[0];

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

function put(root, { put: id, parent, html }) {
  const fresh = parse(html).firstElementChild;
  const block = document.getElementById(id);
  if (!block) {
    (parent ? childrenOf(parent) : root).append(fresh);
    unplaced.add(fresh);
    return htmx.process(fresh);
  }
  if (block.dataset.version === fresh.dataset.version) return;
  block.dataset.version = fresh.dataset.version;
  const hadFocus = block.contains(document.activeElement);
  // Where a block has parts, only they change: its folds stay open and keep the focus.
  const parts = own(block, "[data-part]");
  const freshParts = own(fresh, "[data-part]");
  for (const [old, next] of parts.length ? parts.map((p, i) => [p, freshParts[i]]) : [[block, fresh]]) {
    if (old.innerHTML === next.innerHTML) continue;
    old.replaceChildren(...next.childNodes);
    htmx.process(old);
  }
  if (hadFocus && !block.contains(document.activeElement)) {
    block.tabIndex = -1;
    block.focus({ preventScroll: true });
  }
}

function arrange({ arrange: id, children }) {
  const list = childrenOf(id);
  const wanted = new Set(children);
  for (const child of [...list.children]) if (!wanted.has(child.id)) child.remove();
  // Only new blocks move, since moving one would take the focus from it.
  let next = null;
  for (const block of children.map((child) => document.getElementById(child)).reverse()) {
    if (unplaced.delete(block)) list.insertBefore(block, next);
    next = block;
  }
}

function innermostEnd(element) {
  const last = [...element.childNodes].findLast((node) => node.matches || node.data.trim());
  return last?.matches?.("pre, p, li, ul, ol, blockquote") ? innermostEnd(last) : element;
}

function stream({ stream: id, first, settled, open, text }) {
  const prose = document.getElementById(id).querySelector(".prose");
  if (first) prose.replaceChildren(parse('<div class="open"></div>'));
  const tail = prose.lastElementChild;
  if (text === undefined) {
    tail.before(parse(settled));
    tail.replaceChildren(parse(open));
    return;
  }
  if (!tail.querySelector(".unrendered")) innermostEnd(tail).append(parse('<span class="unrendered"></span>'));
  tail.querySelector(".unrendered").append(text);
}

export class Feed {
  #socket;
  #retry;
  #failures = 0;
  #answered = true;
  #stopped = new AbortController();

  // `path()` is asked anew for each connection. `around(apply, news)` wraps each update.
  constructor({ root, notice, path, around }) {
    Object.assign(this, { root, notice, path, around });
    const { signal } = this.#stopped;
    const timer = setInterval(() => this.#checkAlive(), WATCH_EVERY_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
    document.addEventListener("visibilitychange", () => this.watch(), { signal });
    window.addEventListener("online", () => this.#connect(), { signal });
    this.#connect();
  }

  // While someone watches, approvals send no email.
  watch() {
    if (document.hidden || this.#socket?.readyState !== WebSocket.OPEN) return;
    this.#socket.send("watching");
    this.#answered = false;
  }

  stop() {
    this.#stopped.abort();
    this.#drop();
  }

  #checkAlive() {
    if (this.#answered) this.watch();
    else this.#connect();
  }

  #drop() {
    clearTimeout(this.#retry);
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #connect() {
    this.#drop();
    this.#answered = true;
    const socket = openSocket(this.path());
    let wasServed = false;
    this.#socket = socket;
    socket.onopen = () => this.watch();
    socket.onmessage = ({ data }) => {
      wasServed = this.#answered = this.notice.hidden = true;
      this.#failures = 0;
      const news = JSON.parse(data);
      this.around(() => this.#apply(news.patches), news);
    };
    socket.onclose = ({ code }) => {
      // After a new sign-in in this browser, one more try has the new cookie.
      if (code === ACCESS_LOST && !wasServed) {
        this.stop();
        return this.#tell("This is no longer available to you, or you were signed out. Reload the page.");
      }
      if (this.#failures > 0) this.#tell("The connection was lost. Reconnecting…");
      const wait = Math.min(250 * 2 ** this.#failures++, LONGEST_RETRY_MS);
      this.#retry = setTimeout(() => this.#connect(), wait * (0.5 + Math.random() / 2));
    };
  }

  #tell(text) {
    this.notice.textContent = text;
    this.notice.hidden = false;
  }

  #apply(patches) {
    for (const patch of patches) {
      if (patch.put) put(this.root, patch);
      else if (patch.arrange) arrange(patch);
      else stream(patch);
    }
    if (patches.some((patch) => patch.put)) showLocalTimes(this.root);
  }
}
