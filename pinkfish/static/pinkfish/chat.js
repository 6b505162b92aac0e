// The chat panel: its composer, and the feed of its conversation.
import { Feed } from "./feed.js";
import { requestHeaders } from "./page.js";

const NEAR_END_PX = 80;
const SIGNED_OUT = "You were signed out. Sign in again in another tab, then reload this one.";

async function post(url, body) {
  const options = { method: "POST", body, headers: requestHeaders(), redirect: "manual" };
  const response = await fetch(url, options).catch(() => {
    throw new Error("Pinkfish cannot be reached. Try again in a moment.");
  });
  if (response.ok) return response;
  if (response.type === "opaqueredirect") throw new Error(SIGNED_OUT);
  const isReason = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isReason ? await response.text() : "That did not work. Reload the page and try again.");
}

customElements.define("chat-panel", class extends HTMLElement {
  files = [];
  sending = Promise.resolve();

  connectedCallback() {
    this.scroller = this.querySelector(".chat-scroll");
    this.log = this.querySelector(".chat-log");
    this.form = this.querySelector(".composer");
    this.keepEndInView();
    if (this.form) this.wireComposer();
    if (this.dataset.conversation) this.follow();
  }

  disconnectedCallback() {
    this.feed?.stop();
    this.resizing.disconnect();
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
      if (!target.closest("summary, .earlier")) return;
      this.atEnd = false;
      requestAnimationFrame(() => (this.atEnd = isNearEnd()));
    });
    this.resizing = new ResizeObserver(() => {
      if (this.atEnd && this.log.childElementCount) scroller.scrollTop = scroller.scrollHeight;
    });
    this.resizing.observe(this.log);
    this.resizing.observe(scroller);
  }

  follow() {
    this.feed ??= new Feed({
      root: this.log,
      notice: this.querySelector("[data-link]"),
      path: () => `/ws/chat/${this.dataset.conversation}/${this.dataset.start}/`,
      around: (apply, { busy, start }) => {
        const before = this.log.childElementCount;
        const hasMoved = this.dataset.start !== String(start);
        apply();
        this.dataset.start = start;
        this.showBusy(busy);
        const hasNewRun = this.log.childElementCount > before;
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
    this.box.addEventListener("input", () => this.fitBox());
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
      if (button?.matches("[data-stop]")) post(this.dataset.stop).catch(({ message }) => this.refuse(message));
      if (button?.matches("[data-starter]")) {
        // What a link suggested gives way. What the person typed stays.
        const typed = this.box.value === this.box.defaultValue ? "" : this.box.value.trim();
        this.compose(`${typed} ${button.dataset.starter}`.trim(), this.files);
        if (!typed) form.requestSubmit();
        this.box.focus();
      }
    });
  }

  fitBox() {
    this.box.style.height = "auto";
    this.box.style.height = `${this.box.scrollHeight}px`;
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
    this.fitBox();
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
    const [text, files] = [this.box.value, this.files];
    if (!text.trim() && !files.length) return;
    this.compose("", []);
    this.send(text, files);
  }

  // One at a time, so that messages keep their order and the first one makes the conversation.
  send(text, files) {
    this.refuse("");
    this.atEnd = true;
    this.sending = this.sending.then(async () => {
      const body = new FormData();
      body.set("message", text);
      for (const file of files) body.append("files", file);
      this.form.ariaBusy = true;
      try {
        this.sent(await (await post(this.form.action, body)).json());
      } catch ({ message }) {
        this.refuse(message);
        this.compose([text, this.box.value].filter(Boolean).join("\n"), [...files, ...this.files]);
      }
      this.form.ariaBusy = false;
    });
  }

  sent({ id, conversation, send, stop }) {
    Object.assign(this.dataset, { conversation: id, stop });
    this.form.action = send;
    this.querySelector(".welcome")?.setAttribute("hidden", "");
    if (this.matches(".whole-page")) {
      history.replaceState(null, "", conversation);
      document.getElementById("current-conversation").value = id;
    }
    if (!this.isConnected) return;
    this.follow();
    htmx.trigger(this, "message-sent");
  }
});
