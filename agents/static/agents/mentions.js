// The list that "@" opens in a message box. While it is open, the box is a combobox.
import { requestHeaders } from "../core/page.js";

// As the server reads a mention: not within a mail address or a link.
const BEING_TYPED = /(?<![\w.+/@-])@([^\s@]{0,100})$/;
const COMBOBOX = { role: "combobox", "aria-expanded": "true", "aria-controls": "mentions", "aria-autocomplete": "list" };
const TYPING_MS = 80;

export class MentionPicker {
  #request;
  #timer;
  // The letters after the "@" that the list is for.
  #listed;

  constructor(form) {
    this.box = form.elements.message;
    this.list = form.querySelector(".mentions");
    this.status = form.querySelector("[data-mention-status]");
    this.box.addEventListener("input", () => this.#typed());
    this.box.addEventListener("keydown", (event) => this.#pressed(event));
    for (const type of ["blur", "click"]) this.box.addEventListener(type, () => this.close());
    form.addEventListener("submit", () => this.close());
    // The box keeps the focus.
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
    this.list.addEventListener("click", ({ target }) => this.#choose(target.closest("[role=option]")));
    form.querySelector("[data-mention]").addEventListener("click", () => {
      this.box.focus();
      const { value, selectionEnd: at } = this.box;
      this.#write(this.#fragment() !== undefined ? "" : /\S$/.test(value.slice(0, at)) ? " @" : "@", at, at);
    });
  }

  close() {
    clearTimeout(this.#timer);
    this.#request?.abort();
    this.list.hidden = true;
    this.status.textContent = "";
    for (const name of [...Object.keys(COMBOBOX), "aria-activedescendant"]) this.box.removeAttribute(name);
  }

  #fragment() {
    const { value, selectionEnd: at } = this.box;
    return value.slice(Math.max(0, at - 110), at).match(BEING_TYPED)?.[1];
  }

  #typed() {
    const typed = this.#fragment();
    if (typed === undefined) return this.close();
    clearTimeout(this.#timer);
    this.#request?.abort();
    this.#timer = setTimeout(() => this.#load(typed), TYPING_MS);
  }

  async #load(typed) {
    const { signal } = (this.#request = new AbortController());
    let html = "";
    try {
      const url = `${this.list.dataset.url}?${new URLSearchParams({ q: typed })}`;
      const answer = await fetch(url, { headers: requestHeaders(), redirect: "error", signal });
      if (answer.ok) html = await answer.text();
    } catch {
      // A name that is typed out works without the list.
    }
    if (signal.aborted) return;
    this.list.innerHTML = html;
    this.#listed = typed;
    const count = this.list.childElementCount;
    if (!count) this.close();
    this.status.textContent = count ? `${count} to choose from` : "Nothing has this name";
    if (!count) return;
    this.list.hidden = false;
    for (const attribute of Object.entries(COMBOBOX)) this.box.setAttribute(...attribute);
    this.#mark(this.list.firstElementChild);
  }

  #mark(option) {
    for (const each of this.list.children) each.ariaSelected = each === option;
    this.box.setAttribute("aria-activedescendant", option.id);
    option.scrollIntoView({ block: "nearest" });
  }

  #pressed(event) {
    if (this.list.hidden || event.isComposing || event.shiftKey) return;
    const { list } = this;
    const marked = list.querySelector('[aria-selected="true"]');
    if (event.key === "ArrowDown") this.#mark(marked.nextElementSibling ?? list.firstElementChild);
    else if (event.key === "ArrowUp") this.#mark(marked.previousElementSibling ?? list.lastElementChild);
    else if (event.key === "Escape") this.close();
    else if (event.key === "Enter" || event.key === "Tab") {
      // A list that is behind the typing would give a name that was never meant.
      if (this.#listed === this.#fragment()) this.#choose(marked);
    } else {
      if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) this.close();
      return;
    }
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  #choose(option) {
    const [typed, at] = [this.#fragment(), this.box.selectionEnd];
    if (option && typed !== undefined) this.#write(`${option.dataset.token} `, at - typed.length, at);
  }

  #write(text, start, end) {
    this.box.setRangeText(text, start, end, "end");
    this.box.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
