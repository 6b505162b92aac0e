// The Steps tab. It edits the definition that a hidden field holds, and the frame saves that field.
import { button, el, faultsAt, field, freeName, renameKey, select } from "../agents/controls.js";
import * as draft from "../agents/draft.js";
import { keyTreeOfSchema } from "../agents/output-schema.js";
import { requestHeaders, toast } from "../core/page.js";
import { asText, asValue, hasMembers, parseExactly, referenceField } from "./workflow-fields.js";
import { inputRow } from "./workflow-inputs.js";
import { allSteps, followRenaming, offersAt } from "./workflow-references.js";
import { asName, branchesOf, namedValues, stepList, toolName } from "./workflow-step.js";

const CONTROLS = "input, select, textarea, button, summary";
const UNUSABLE_PINS = { unshared: "A colleague's connection", broken: "Broken pin" };

const isObject = (value) => hasMembers(value) && !Array.isArray(value);

const startsWith = (place, start) => start.every((key, depth) => key === place[depth]);

const section = (title, explanation, ...children) =>
  el("section", { class: "stack", "aria-label": title }, el("div", {}, el("h2", {}, title), el("p", { class: "help" }, explanation)), ...children);

// An element that shows what the server says about the draft after each save.
class Reporting extends HTMLElement {
  #hear = ({ detail }) => draft.isSaved() && this.show(detail);

  connectedCallback() {
    draft.events.addEventListener("saved", this.#hear);
    this.show(JSON.parse(this.dataset.report));
  }

  disconnectedCallback() {
    draft.events.removeEventListener("saved", this.#hear);
  }
}

customElements.define("workflow-faults", class extends Reporting {
  show({ faults }) {
    this.hidden = !faults.length;
    this.replaceChildren(...faults.map(({ text }) => el("p", {}, text)));
  }
});

customElements.define("workflow-steps", class extends Reporting {
  #open = new WeakMap();
  #tested = {};
  #picture = el("div", { class: "draft-picture" });
  #connections = el("div");
  #status = el("p", { class: "visually-hidden", role: "status" });
  #report = { faults: [], servers: [] };
  #picked;
  #isPointing = false;
  #drawLater = false;
  #stored;

  connectedCallback() {
    this.#stored = this.previousElementSibling;
    this.definition = { inputs: {}, steps: [], ...parseExactly(this.#stored.value) };
    this.tools = parseExactly(this.dataset.tools);
    this.after(this.#status);
    this.addEventListener("pointerdown", () => (this.#isPointing = true));
    this.addEventListener("click", () => this.#afterPointing());
    this.addEventListener("pointerleave", () => this.#afterPointing());
    document.getElementById("dialog").onclick = ({ target }) => {
      const choice = target.closest("[data-pick]");
      if (choice) this.#picked?.(parseExactly(choice.dataset.pick));
    };
    this.#picture.addEventListener("click", ({ target }) => this.#goTo(target.closest("[data-step]")?.dataset.step));
    this.draw();
    this.#readTested();
    super.connectedCallback();
  }

  save() {
    const { output } = this.definition;
    const isUnused = output === "" || (isObject(output) && !Object.keys(output).length);
    this.#stored.value = JSON.stringify({ ...this.definition, output: isUnused ? undefined : output });
    this.#stored.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // After a change of structure. `focus` names a control that `focusable` marked.
  redraw(focus, announcement = "") {
    this.save();
    // Faults are told by position, which may just have changed.
    this.#report = { ...this.#report, faults: [] };
    this.draw(focus);
    this.#status.textContent = announcement;
  }

  draw(focus) {
    const { activeElement } = document;
    const position = [...this.querySelectorAll(CONTROLS)].indexOf(activeElement);
    const wasSelected = activeElement.selectionEnd > activeElement.selectionStart;
    const marked = () => this.querySelector(`[data-focus="${CSS.escape(focus)}"]`);
    this.replaceChildren(this.#inputs(), this.#steps(), this.#output(), this.#connections);
    this.#showFaults();
    const control = focus ? marked() : this.querySelectorAll(CONTROLS)[position];
    control?.focus({ preventScroll: !focus });
    if (focus || wasSelected) control?.select?.();
    else if (control?.type === "text" || control?.type === "textarea") control.selectionStart = control.value.length;
  }

  // A name changes as the focus leaves it. Drawing must wait until it has arrived, and for the click.
  #drawSoon() {
    this.save();
    if (this.#isPointing) this.#drawLater = true;
    else setTimeout(() => this.draw());
    return true;
  }

  #afterPointing() {
    this.#isPointing = false;
    if (this.#drawLater && !this.querySelector(".menu:focus-within, select:focus")) {
      this.#drawLater = false;
      setTimeout(() => this.draw());
    }
  }

  focusable(name, element) {
    (element.matches(CONTROLS) ? element : element.querySelector(CONTROLS)).dataset.focus = name;
    return element;
  }

  // A <details> that stays open for as long as `owner` is in the definition.
  fold(owner, attributes, summary, ...children) {
    const name = attributes.class ?? "card";
    const details = el("details", { ...attributes, open: this.#open.get(owner)?.[name] }, summary, ...children);
    summary.addEventListener("click", () => this.unfold(owner, name, !details.open));
    return details;
  }

  unfold(owner, name = "card", isOpen = true) {
    this.#open.set(owner, { ...this.#open.get(owner), [name]: isOpen });
  }

  #goTo(id) {
    const step = allSteps(this.definition.steps).find((each) => each.id === id);
    if (!step) return;
    this.unfold(step);
    this.draw(`step-${id}`);
  }

  // The lists of steps that `step` can be moved to, its own among them.
  listsOutside(step) {
    const within = allSteps([step]);
    const groups = allSteps(this.definition.steps).filter((each) => !within.includes(each));
    const lists = groups.flatMap((group) => branchesOf(group).map((key) => ({ label: key === "else" ? `${group.id}, otherwise` : group.id, steps: (group[key] ??= []) })));
    return [{ label: "No group", steps: this.definition.steps }, ...lists];
  }

  isTaken(name, names) {
    if (names.includes(name)) toast(`The name “${name}” is taken.`);
    return names.includes(name);
  }

  renameInput(from, to) {
    if (this.isTaken(to, Object.keys(this.definition.inputs))) return false;
    renameKey(this.definition.inputs, from, to);
    followRenaming(this.definition, ["inputs"], from, to);
    return this.#drawSoon();
  }

  // Declares an input like a tool's argument, and gives the reference to it.
  addInputFor(argument, schema, focus) {
    const { inputs } = this.definition;
    const name = freeName(asName(argument) || "input", Object.keys(inputs));
    inputs[name] = schema;
    setTimeout(() => {
      this.redraw(focus, `Added the input ${name}.`);
      document.activeElement.selectionStart = document.activeElement.selectionEnd;
    });
    return `{{ inputs.${name} }}`;
  }

  renameStep(step, to) {
    if (this.isTaken(to, allSteps(this.definition.steps).map((each) => each.id))) return false;
    followRenaming(this.definition, ["steps", "errors", "items"], step.id, to);
    step.id = to;
    return this.#drawSoon();
  }

  async #readTested() {
    this.#tested = await fetch(this.dataset.outlinesUrl, { headers: requestHeaders() }).then((answer) => answer.json()).catch(() => this.#tested);
  }

  offersAt(place, options) {
    const keyTreeOf = (step) => keyTreeOfSchema(step.output_schema) ?? (Object.hasOwn(this.#tested, step.id) ? this.#tested[step.id] : this.tools[toolName(step)]?.gives);
    return offersAt(this.definition, place, keyTreeOf, options);
  }

  async menu(place, options) {
    await this.#readTested();
    return Object.entries(this.offersAt(place, options)).map(([heading, each]) => [heading, each.map(({ label, reference }) => [label, reference])]);
  }

  async pick(kind) {
    htmx.ajax("GET", `${this.dataset.pickUrl}?kind=${kind}`, { target: "#dialog" });
    const tool = await new Promise((resolve) => (this.#picked = resolve));
    document.getElementById("dialog").close();
    return (this.tools[tool.name] = tool);
  }

  show(news) {
    // A change that the YAML tab left unsaved is answered with faults alone.
    const report = { ...this.#report, ...news };
    const serversChanged = JSON.stringify(report.servers) !== JSON.stringify(this.#report.servers);
    // The server draws it, as it does for a run.
    if (report.picture !== this.#report.picture) this.#picture.innerHTML = report.picture;
    this.#report = report;
    this.#showFaults();
    if (serversChanged && !this.#connections.contains(document.activeElement)) this.#showConnections();
    this.#connections.hidden = !report.servers.length;
  }

  // Each goes to the deepest spot that covers its place.
  #showFaults() {
    const spots = [...this.querySelectorAll("[data-place]")].map((list) => [JSON.parse(list.dataset.place), list]);
    spots.sort(([one], [other]) => other.length - one.length);
    for (const [, list] of spots) list.replaceChildren();
    const { faults } = this.#report;
    for (const { place, message } of faults) {
      const list = spots.find(([spot]) => startsWith(place, spot))?.[1];
      list?.append(el("li", {}, message));
      list?.closest("details.more")?.toggleAttribute("open", true);
    }
    for (const badge of this.querySelectorAll("[data-faults-of]")) {
      badge.hidden = !faults.some(({ place }) => startsWith(place, JSON.parse(badge.dataset.faultsOf)));
    }
  }

  #inputs() {
    const { inputs } = this.definition;
    const add = () => {
      const name = freeName("input", Object.keys(inputs));
      inputs[name] = { type: "string" };
      this.redraw(`input-${name}`);
    };
    const rows = Object.keys(inputs).map((name) => inputRow(this, name));
    return section(
      "Inputs",
      "What a person, an agent or a trigger fills in for each run.",
      rows.length && el("ul", { class: "list" }, rows),
      el("div", {}, this.focusable("add-input", button("Add input", "plus", add))),
    );
  }

  #steps() {
    const { steps } = this.definition;
    return section(
      "Steps",
      steps.length ? "They run in order. After a test, Insert also offers the fields of each step's result." : "Add the first step. Each one can use the inputs and the results of those before it.",
      this.#picture,
      stepList(this, steps, ["steps"]),
    );
  }

  #output() {
    const { definition } = this;
    const menu = () => this.menu(["steps", definition.steps.length]);
    const set = (text) => {
      definition.output = asValue(text);
      this.save();
    };
    if (definition.output === undefined || definition.output === "") definition.output = {};
    const fields = isObject(definition.output)
      ? namedValues(this, definition.output, "output", menu, ["output"])
      : [referenceField("Output value", asText(definition.output), set, { menu }), faultsAt("output")];
    return section("Output", "What a run gives back to whoever started it.", fields);
  }

  #showConnections() {
    const selector = ({ key, name, pin, connections }) => {
      const unusable = UNUSABLE_PINS[pin] ? [[pin, UNUSABLE_PINS[pin]]] : [];
      const options = [["", "Default (any)"], ...connections.map(({ id, label }) => [id, label]), ...unusable];
      const control = select(options, pin, (chosen) => draft.saveTools([{ key, pin: chosen || null }]));
      if (unusable.length) control.lastElementChild.disabled = true;
      return field(`Connection for ${name}`, control);
    };
    const explanation = "With Default (any), everyone uses their own account. A pinned connection must also be shared with them.";
    this.#connections.replaceChildren(section("Connections", explanation, el("div", { class: "field-pair" }, this.#report.servers.map(selector))));
  }
});
