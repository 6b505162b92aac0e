// The rows of the Tools tab, and the selection that they show. A row is {key, element, text},
// with `paint` and `filter` if it changes. A toolset's tools are drawn only once it is opened,
// and a server's descriptions of them are fetched once they are in sight.
const TOOLS_AT_A_TIME = 100;

const PIN_LABELS = { broken: "Broken pin", unshared: "A colleague’s connection" };
const PIN_HINTS = {
  broken: "The pinned connection no longer exists, so every call fails. Choose another, or Default (any).",
  unshared: "The pinned connection is not shared with you, so your own calls fail. It stays pinned until you choose another.",
};

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
// "create lead" finds create_lead.
export const searchText = (...texts) => texts.join("\n").normalize("NFKC").toLowerCase().replace(/[_ ]+/g, " ");

// Applies changes as the server will, so that a click shows before its answer.
export class Selection {
  constructor({ toolsets, choices }) {
    this.choices = choices;
    this.offered = new Map(toolsets.map(({ key, tools }) => [key, tools.map((tool) => tool.name)]));
  }

  has(key) {
    return key in this.choices;
  }

  // The names of the selected tools that are on offer.
  chosen(key) {
    if (!this.has(key)) return [];
    const offered = this.offered.get(key) ?? [];
    const only = this.choices[key].only && new Set(this.choices[key].only);
    return only ? offered.filter((name) => only.has(name)) : offered;
  }

  apply(changes) {
    for (const { key, selected, tools, pin } of changes) {
      const choice = (this.choices[key] ??= { only: [] });
      if (pin !== undefined) choice.pin = pin;
      else if (!tools) choice.only = selected ? undefined : [];
      else if (selected) choice.only &&= [...new Set([...choice.only, ...tools])];
      else choice.only = (choice.only ?? this.chosen(key)).filter((name) => !tools.includes(name));
      if (choice.only?.length === 0) delete this.choices[key];
    }
  }
}

function labelled(tab, part, name, description) {
  const element = tab.part(part);
  element.querySelector("[data-name]").textContent = name;
  if (description) describe(element, description);
  return element;
}

function describe(element, description) {
  Object.assign(element.querySelector("[data-description]"), { textContent: description, title: description });
}

function toolElement(tab, { title, description, approval }) {
  const element = labelled(tab, "tool", title, description);
  element.querySelector("[data-approval]").hidden = !approval;
  return element;
}

export function lockedRow(tab, tool) {
  const element = toolElement(tab, tool);
  Object.assign(element.querySelector("input"), { checked: true, disabled: true });
  return { key: "locked", element, text: searchText(tool.service, tool.name, tool.title, tool.description) };
}

export function unseenRow(tab, key) {
  const element = labelled(tab, "unseen", `Unavailable ${key.split(":")[0]}`);
  element.querySelector("button").addEventListener("click", () => tab.change([{ key, selected: false }]));
  return { key, element, text: "", paint: () => (element.hidden ||= !tab.selection.has(key)) };
}

export function toolsetRow(tab, toolset) {
  const { key, name, description, tools } = toolset;
  const isOneTool = /^(agent|workflow):/.test(key);
  const element = isOneTool
    ? toolElement(tab, { title: name, description, approval: tools[0]?.approval })
    : labelled(tab, "toolset", name, description);
  const box = element.querySelector("input");
  box.ariaLabel = name;
  box.addEventListener("change", () => tab.change([{ key, selected: box.checked }]));
  const row = { key, toolset, element, text: searchText(name, description) };
  if (isOneTool) {
    const text = searchText(name, description, ...tools.map((tool) => toolText(toolset, tool)));
    return { ...row, text, paint: () => (box.checked = tab.selection.has(key)) };
  }

  const list = toolList(tab, toolset, element);
  const asking = tools.filter((tool) => tool.approval).length;
  Object.assign(element.querySelector("[data-approval]"), {
    textContent: `${asking} ${asking === 1 ? "needs" : "need"} approval`,
    hidden: !asking,
  });
  element.querySelector("select").addEventListener("change", ({ target }) => {
    tab.change([{ key, pin: target.value || null }]);
  });

  let painted = null;
  function paint() {
    const choice = tab.selection.choices[key];
    const state = JSON.stringify(choice && [choice.only, choice.pin]);
    if (state === painted) return;
    painted = state;
    const count = tab.selection.chosen(key).length;
    box.checked = Boolean(choice) && count === tools.length;
    box.indeterminate = Boolean(choice) && !box.checked;
    const all = plural(tools.length, "tool");
    const selected = choice?.only ? `${count} of ${all}` : `All ${all}`;
    element.querySelector("[data-summary]").textContent = choice && tools.length ? selected : all;
    paintPin(element, toolset, choice);
    paintHint(element.querySelector(".toolset-hint"), toolset, choice);
    list.paint();
  }
  return { ...row, paint, filter: (words) => list.filter(row.text.includes(words) ? "" : words) };
}

const toolText = ({ slug }, { name, title }) => searchText(`${slug}_${name}`, name.replaceAll("-", " "), title);

function toolList(tab, toolset, element) {
  const { key, tools } = toolset;
  const toggle = element.querySelector(".toolset-toggle");
  const list = element.querySelector(".tools");
  const more = element.querySelector("[data-more]");
  const isOpen = () => toggle.ariaExpanded === "true";
  let waiting = [];
  let matching = null; // the tools that the search found, if it did not find the toolset itself
  let texts, wasOpen, descriptions;

  function showDescriptions() {
    for (const row of list.children) {
      const description = descriptions?.get(row.querySelector("input").value);
      if (description) describe(row, description);
    }
  }

  // If that fails, it is tried again when the list is next opened.
  const sight = toolset.url && new IntersectionObserver(async (entries) => {
    if (!entries.at(-1).isIntersecting) return;
    sight.disconnect();
    descriptions ??= await tab.descriptionsOf(toolset).catch(() => undefined);
    showDescriptions();
  });

  function chosenNames() {
    return new Set(tab.selection.choices[key]?.only ?? tab.selection.chosen(key));
  }

  function paint() {
    if (!isOpen()) return;
    const chosen = chosenNames();
    for (const box of list.querySelectorAll("input")) box.checked = chosen.has(box.value);
  }

  function drawMore() {
    for (const tool of waiting.splice(0, TOOLS_AT_A_TIME)) {
      const row = toolElement(tab, tool);
      Object.assign(row.querySelector("input"), { value: tool.name, ariaLabel: tool.title });
      list.append(row);
    }
    more.hidden = !waiting.length;
    showDescriptions();
    paint();
  }

  function redraw() {
    list.replaceChildren();
    list.hidden = more.hidden = !isOpen();
    waiting = [];
    if (isOpen()) {
      if (!descriptions) sight?.observe(list);
      const chosen = chosenNames();
      const offered = new Set(tab.selection.offered.get(key));
      const gone = matching ? [] : [...chosen].filter((name) => !offered.has(name));
      const description = "Not offered now. It stays selected, in case it returns.";
      waiting = [
        ...(matching ?? tools).filter((tool) => !tab.onlySelected() || chosen.has(tool.name)),
        ...gone.map((name) => ({ name, title: name, description })),
      ];
    }
    drawMore();
  }

  // Opens at the tools that have these words, and returns their names. With none, it is as before.
  function filter(words) {
    if (words) texts ??= tools.map((tool) => toolText(toolset, tool));
    const chosen = chosenNames();
    const isWanted = (tool, at) => texts[at].includes(words) && (!tab.onlySelected() || chosen.has(tool.name));
    matching = words ? tools.filter(isWanted) : null;
    wasOpen ??= isOpen();
    toggle.ariaExpanded = String(matching ? matching.length > 0 : wasOpen);
    if (!matching) wasOpen = undefined;
    redraw();
    return matching?.map((tool) => tool.name);
  }

  toggle.addEventListener("click", () => {
    toggle.ariaExpanded = String(!isOpen());
    redraw();
  });
  more.addEventListener("click", drawMore);
  list.addEventListener("change", ({ target }) => {
    tab.change([{ key, selected: target.checked, tools: [target.value] }]);
  });
  return { paint, filter };
}

function paintPin(element, { name, needsConnection, connections }, choice) {
  const label = element.querySelector(".toolset-pin");
  label.hidden = !(choice && (needsConnection || choice.pin));
  if (label.hidden) return;
  const select = label.querySelector("select");
  const pin = choice.pin ?? "";
  select.replaceChildren(
    new Option("Default (any)", ""),
    ...connections.map((each) => new Option(each.label, each.id)),
  );
  if (![...select.options].some((option) => option.value === pin)) {
    // Also one that a colleague pinned and shared after this page was loaded.
    select.append(Object.assign(new Option(PIN_LABELS[pin] ?? PIN_LABELS.unshared, pin), { disabled: true }));
  }
  select.value = pin;
  select.ariaLabel = `Connection for ${name}`;
  select.ariaInvalid = String(pin === "broken");
}

function paintHint(hint, toolset, choice) {
  const [text, action] = hintFor(toolset, choice);
  hint.hidden = !text;
  hint.classList.toggle("broken", choice?.pin === "broken");
  hint.querySelector("span").textContent = text ?? "";
  Object.assign(hint.querySelector("a"), { textContent: action ?? "", href: toolset.url ?? "", hidden: !action });
}

function hintFor({ tools, needsConnection, connections, url }, choice) {
  if (choice?.pin in PIN_HINTS) return [PIN_HINTS[choice.pin]];
  const isUnconnected = needsConnection && !connections.length;
  if (!tools.length && isUnconnected) return ["Its tools appear once someone connects.", "Connect an account"];
  if (!tools.length) return ["It offers no tools yet.", url && "Check the server"];
  if (choice?.pin) return ["Everyone runs as this account. Calls fail for those it is not shared with."];
  if (isUnconnected) return ["You have no connection to it yet.", "Connect an account"];
  return [];
}
