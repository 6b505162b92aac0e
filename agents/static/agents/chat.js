// The chat panel: its composer, and the feed of its conversation.
import { Feed } from "../runs/feed.js";
import { MentionPicker } from "./mentions.js";
import { addCopyButtons, removeReplacedRuns, wireMessageActions } from "./message-actions.js";
import { newToken, requestHeaders, wasAnswered } from "../core/page.js";

const NEAR_END_PX = 80;
const SIGNED_OUT = "You were signed out. Sign in again in another tab, then reload this one.";
const UNREACHABLE = "Pinkfish cannot be reached. Try again in a moment.";

// Resolves to the answer's JSON. Rejects with a message for the person, and whether it `mayHaveActed`.
// Not fetch, which tells nothing of an upload's progress.
function post(url, body, token, xhr = new XMLHttpRequest()) {
  return new Promise((resolve, reject) => {
    const fail = (message) => reject({ message, mayHaveActed: !wasAnswered(xhr.status) });
    xhr.open("POST", url);
    for (const header of Object.entries(requestHeaders(token))) xhr.setRequestHeader(...header);
    xhr.onabort = () => fail("");
    xhr.onerror = () => fail(UNREACHABLE);
    xhr.onload = () => {
      const type = xhr.getResponseHeader("Content-Type") ?? "";
      if (xhr.status === 204) resolve(null);
      else if (xhr.status === 200 && type.startsWith("application/json")) resolve(JSON.parse(xhr.responseText));
      else if (xhr.status === 200) fail(SIGNED_OUT);
      else if (type.startsWith("text/plain")) fail(xhr.responseText);
      else fail(wasAnswered(xhr.status) ? "That did not work. Reload the page and try again." : UNREACHABLE);
    };
    xhr.send(body);
  });
}

const joinTexts = (texts) => texts.filter(Boolean).join("\n");
const namesOf = (messages) => messages.flatMap(({ files }) => files.map((file) => file.name));
const mayBeScan = ({ type }) => type.startsWith("image/") || type === "application/pdf";
const doubtOf = (message) => ({ text: message.text, token: message.token, names: namesOf([message]) });

customElements.define("chat-panel", class extends HTMLElement {
  files = [];
  // Messages on their way, as {text, files, token}. The first is being sent.
  outbox = [];
  // A message that may have arrived, and is back at the start of the box. It keeps its token.
  doubt = null;

  connectedCallback() {
    this.scroller = this.querySelector(".chat-scroll");
    this.log = this.querySelector(".chat-log");
    this.form = this.querySelector(".composer");
    if (this.form) this.wireComposer();
    // On Home and Chat there is only the message box.
    if (!this.log) return;
    this.keepEndInView();
    this.showRun(this.dataset.shown);
    this.copyButtons = addCopyButtons(this);
    if (this.form) wireMessageActions(this);
    if (this.dataset.conversation) this.follow();
  }

  disconnectedCallback() {
    this.feed?.stop();
    this.resizing?.disconnect();
    this.copyButtons?.disconnect();
  }

  // Follows the end of the conversation, unless the person has scrolled up or opened something.
  keepEndInView() {
    const { scroller } = this;
    const isNearEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
    let top = 0;
    this.atEnd = true;
    scroller.addEventListener("scroll", () => {
      this.atEnd = isNearEnd() || (this.atEnd && scroller.scrollTop >= top);
      top = scroller.scrollTop;
    });
    scroller.addEventListener("click", ({ target }) => {
      if (!target.closest("summary, .earlier, [data-edit]")) return;
      this.atEnd = false;
      requestAnimationFrame(() => (this.atEnd = isNearEnd()));
    });
    this.resizing = new ResizeObserver(() => {
      if (this.atEnd && this.log.childElementCount) scroller.scrollTop = scroller.scrollHeight;
    });
    this.resizing.observe(this.log);
    this.resizing.observe(scroller);
  }

  showRun(position) {
    const run = position && this.log.querySelector(`[data-position="${position}"]`);
    if (!run) return;
    this.atEnd = false;
    run.scrollIntoView();
  }

  follow() {
    this.feed ??= new Feed({
      root: this.log,
      notice: this.querySelector("[data-link]"),
      path: () => `/ws/chat/${this.dataset.conversation}/${this.dataset.start}/`,
      around: (apply, { busy, start }) => {
        const last = this.log.lastElementChild;
        const hasMoved = this.dataset.start !== String(start);
        apply();
        removeReplacedRuns(this);
        this.dataset.start = start;
        this.showBusy(busy);
        const hasNewRun = this.log.lastElementChild !== last;
        if (hasNewRun) this.feed.watch();
        if (hasNewRun || hasMoved) htmx.trigger(this, "runs-changed");
      },
    });
  }

  showBusy(busy) {
    this.log.ariaBusy = busy;
    if (this.log.childElementCount) this.querySelector(".welcome")?.setAttribute("hidden", "");
    const stop = this.form?.querySelector("[data-stop]");
    if (!stop) return;
    if (!busy && document.activeElement === stop) this.box.focus();
    stop.hidden = !busy;
  }

  wireComposer() {
    const { form } = this;
    const picker = form.querySelector("[type=file]");
    this.box = form.elements.message;
    // Before the listeners below, since Enter may be for its list.
    new MentionPicker(form);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.submit();
    });
    this.box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      // Every message goes through the submit event, which the editor holds until its draft is saved.
      form.requestSubmit();
    });
    this.box.addEventListener("input", () => this.boxChanged());
    this.box.addEventListener("paste", ({ clipboardData }) => {
      // A copied spreadsheet range comes as text and as a picture of it.
      if (!clipboardData.types.includes("text/plain")) this.attach(clipboardData.files);
    });
    picker.addEventListener("change", () => {
      this.attach(picker.files);
      picker.value = "";
    });
    this.addEventListener("dragover", (event) => {
      if (event.dataTransfer.types.includes("Files")) event.preventDefault();
    });
    this.addEventListener("drop", (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      this.attach(event.dataTransfer.files);
    });
    this.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (button?.matches("[data-attach]")) picker.click();
      if (button?.matches("[data-cancel]")) this.upload.abort();
      if (button?.matches("[data-stop]")) post(this.dataset.stop).catch(({ message }) => this.refuse(message));
      if (button?.matches("[data-starter]")) {
        // What a link suggested gives way. What the person typed stays.
        const typed = this.box.value === this.box.defaultValue ? "" : this.box.value.trim();
        this.compose(`${typed} ${button.dataset.starter}`.trim(), this.files);
        if (!typed) form.requestSubmit();
        this.box.focus();
      }
    });
    this.restoreUnsent();
  }

  boxChanged() {
    this.box.style.height = "auto";
    this.box.style.height = `${this.box.scrollHeight}px`;
    if (this.doubt && !`${this.box.value}\n`.startsWith(`${this.doubt.text}\n`)) this.doubt = null;
    this.storeUnsent();
  }

  get storageKey() {
    return `chat.${this.dataset.member}.${this.form.getAttribute("action")}`;
  }

  // What is not sent yet outlives a reload. Of files, only the names can.
  storeUnsent() {
    const unsent = [...this.outbox, { text: this.box.value, files: this.files }];
    const [text, names] = [joinTexts(unsent.map((each) => each.text)), namesOf(unsent)];
    const doubt = this.outbox.length ? doubtOf(this.outbox[0]) : this.doubt;
    sessionStorage.removeItem(this.storageKey);
    try {
      if (text || names.length) sessionStorage.setItem(this.storageKey, JSON.stringify({ text, names, doubt }));
    } catch {
      // A text that fills the storage is far too long to send.
    }
  }

  restoreUnsent() {
    const unsent = JSON.parse(sessionStorage.getItem(this.storageKey));
    if (!unsent) return;
    const suggested = unsent.text.includes(this.box.value) ? "" : this.box.value;
    this.doubt = unsent.doubt;
    this.compose(joinTexts([unsent.text, suggested]), []);
    if (unsent.names.length) this.refuse(`The page was reloaded. Attach again: ${unsent.names.join(", ")}`);
  }

  refuse(reason) {
    const notice = this.querySelector("[data-refusal]");
    notice.textContent = reason;
    notice.hidden = !reason;
  }

  attach(files) {
    const { maxFiles, maxBytes } = this.form.dataset;
    this.refuse("");
    for (const file of files) {
      if (file.size > maxBytes) this.refuse(`"${file.name}" is larger than ${maxBytes / 1e6} MB.`);
      else if (this.files.length >= maxFiles) this.refuse(`A message may have at most ${maxFiles} files.`);
      else this.files.push(file);
    }
    this.compose(this.box.value, this.files);
    this.box.focus();
  }

  compose(text, files) {
    if (this.box.value !== text) this.box.value = text;
    this.files = files;
    this.querySelector("[data-blind]")?.toggleAttribute("hidden", !files.some(mayBeScan));
    this.boxChanged();
    const chips = files.map((file) => {
      const chip = this.form.querySelector("template").content.firstElementChild.cloneNode(true);
      chip.querySelector("span").textContent = file.name;
      chip.firstElementChild.ariaLabel = `Remove ${file.name}`;
      chip.addEventListener("click", () => {
        this.compose(this.box.value, this.files.filter((each) => each !== file));
        this.box.focus();
      });
      return chip;
    });
    this.form.querySelector(".chips").replaceChildren(...chips);
  }

  submit() {
    const { doubt, files, outbox } = this;
    const text = this.box.value;
    // What was added to a doubtful message goes by itself, so that the server knows the repeat.
    const isOld = (file) => doubt.names.includes(file.name);
    const parts = doubt
      ? [
          { text: doubt.text, files: files.filter(isOld), token: doubt.token },
          { text: text.slice(doubt.text.length + 1), files: files.filter((file) => !isOld(file)), token: newToken() },
        ]
      : [{ text, files, token: newToken() }];
    const messages = parts.filter((each) => each.text.trim() || each.files.length);
    if (!messages.length) return;
    const isIdle = !outbox.length;
    outbox.push(...messages);
    this.doubt = null;
    this.atEnd = true;
    this.refuse("");
    this.compose("", []);
    if (isIdle) this.sendAll();
  }

  // One at a time, so that messages keep their order and the first one makes the conversation.
  async sendAll() {
    const { outbox } = this;
    this.form.ariaBusy = true;
    try {
      while (outbox.length) {
        const answer = await this.send(outbox[0]);
        outbox.shift();
        this.sent(answer);
      }
    } catch ({ message, mayHaveActed }) {
      this.refuse(message);
      this.doubt = mayHaveActed ? doubtOf(outbox[0]) : null;
      const unsent = [...outbox.splice(0), { text: this.box.value, files: this.files }];
      this.compose(joinTexts(unsent.map((each) => each.text)), unsent.flatMap((each) => each.files));
    }
    this.form.ariaBusy = false;
    // What is still unsent is stored, and comes back there.
    if (this.leadsTo) location.assign(this.leadsTo);
  }

  send(message) {
    const body = new FormData();
    body.set("message", message.text);
    body.set("model", this.form.elements.model.value);
    for (const file of message.files) body.append("files", file);
    this.upload = new XMLHttpRequest();
    if (message.files.length) this.showProgress(message);
    return post(this.form.action, body, message.token, this.upload).finally(() => {
      this.querySelector(".sending").hidden = true;
      this.querySelector(".sending span").textContent = "";
    });
  }

  // Replaces a run and all after it. `fields` has its position, and the message if that changes.
  async sendAgain(fields, token) {
    const body = new URLSearchParams({ ...fields, model: this.form.elements.model.value });
    this.refuse("");
    await post(this.dataset.again, body, token);
    this.atEnd = true;
    this.box.focus();
    htmx.trigger(this, "message-sent");
  }

  showProgress(message) {
    const row = this.querySelector(".sending");
    const [bar, cancel] = [row.querySelector("progress"), row.querySelector("[data-cancel]")];
    const label = `Sending ${namesOf([message]).join(", ")}`;
    row.querySelector("span").textContent = message.text ? `${label} with “${message.text}”` : label;
    bar.value = 0;
    row.hidden = cancel.disabled = false;
    this.upload.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
    // Once all of it is there, cancelling would not stop it.
    this.upload.upload.onload = () => (cancel.disabled = true);
  }

  sent({ id, conversation, send, again, stop, menu }) {
    Object.assign(this.dataset, { conversation: id, again, stop });
    sessionStorage.removeItem(this.storageKey);
    this.form.action = send;
    this.storeUnsent();
    if (!this.log) {
      this.leadsTo = conversation;
      return;
    }
    this.querySelector(".welcome")?.setAttribute("hidden", "");
    if (this.matches(".whole-page")) {
      history.replaceState(null, "", conversation);
      document.getElementById("current-conversation").value = id;
    }
    if (!this.isConnected) return;
    this.follow();
    const holder = this.querySelector(".chat-menu");
    if (!holder.childElementCount) htmx.ajax("GET", menu, { source: holder, target: holder });
    htmx.trigger(this, "message-sent");
  }
});
