// The Tools tab: sections, the filter and the count. Rows come from tool-rows.js.
import * as draft from "./draft.js";
import { requestHeaders } from "../core/page.js";
import { Selection, lockedRow, searchText, toolsetRow, unseenRow } from "./tool-rows.js";

const SEARCH_DEBOUNCE_MS = 200;
// A longer list starts folded, so that the sections below it can be seen.
const MAX_ROWS_UNFOLDED = 12;

const kindOf = (key) => key.split(":")[0];
let showSaved = () => {};

function mount() {
  const root = document.querySelector("#tools-tab[data-catalog]");
  if (!root) return;
  const catalog = JSON.parse(root.dataset.catalog);
  delete root.dataset.catalog;
  for (const server of catalog.servers) {
    server.tools = server.tools.map(([name, title, approval]) => ({ name, title: title || name, approval }));
  }
  catalog.toolsets.unshift(...catalog.servers);

  const search = root.querySelector("input[type=search]");
  const toggle = root.querySelector("[data-show-selected]");
  const selection = new Selection(catalog);
  const parts = new Map([...root.querySelectorAll("[data-part]")].map((each) => [each.dataset.part, each.content]));
  const tab = {
    selection,
    part: (name) => parts.get(name).firstElementChild.cloneNode(true),
    async descriptionsOf({ slug }) {
      const answer = await fetch(`${root.dataset.descriptionsUrl}?server=${slug}`, { headers: requestHeaders() });
      return new Map(Object.entries(await answer.json()));
    },
    onlySelected: () => toggle.ariaPressed === "true",
    change(changes) {
      if (!changes.length) return;
      selection.apply(changes);
      draft.saveTools(changes);
      paint();
    },
  };
  const seen = new Set(catalog.toolsets.map((toolset) => toolset.key));
  const rows = [
    ...catalog.toolsets.map((toolset) => toolsetRow(tab, toolset)),
    ...Object.keys(catalog.choices).filter((key) => !seen.has(key)).map((key) => unseenRow(tab, key)),
    ...catalog.locked.map((tool) => lockedRow(tab, tool)),
  ];
  const sections = [...root.querySelectorAll(".tool-section")].map((element) =>
    section(tab, element, rows.filter((row) => kindOf(row.key) === element.dataset.kind)),
  );

  function paint() {
    for (const row of rows) row.paint?.();
    const count = sections.reduce((sum, each) => sum + each.paint(), 0);
    toggle.textContent = `Show Selected (${count})`;
    root.querySelector("[data-banner]").hidden = count <= catalog.threshold;
  }

  // Only the builder's search or toggle hides rows, so none vanishes from under the pointer.
  function filter() {
    const words = searchText(search.value).trim();
    for (const row of rows) {
      const isWanted = !tab.onlySelected() || selection.has(row.key);
      row.foundTools = row.filter?.(words);
      row.element.hidden = !(isWanted && (row.text.includes(words) || row.foundTools?.length));
    }
    const isBlank = words && rows.every((row) => row.element.hidden);
    const noMatch = `No ${tab.onlySelected() ? "selected " : ""}server or tool matches “${search.value.trim()}”.`;
    Object.assign(root.querySelector("[data-nothing-found]"), { textContent: noMatch, hidden: !isBlank });
    for (const each of sections) each.unfoldMatches(Boolean(words) || tab.onlySelected());
    paint();
  }

  let timer;
  search.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(filter, SEARCH_DEBOUNCE_MS);
  });
  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String(!tab.onlySelected());
    filter();
  });

  // The server's answer brings in what colleagues changed. Unsaved changes lie on top of it.
  showSaved = (choices) => {
    selection.choices = choices;
    selection.apply(draft.unsavedChanges().filter(Array.isArray).flat());
    paint();
  };
  showSaved(catalog.choices);
}

function section(tab, element, rows) {
  const find = (selector) => element.querySelector(selector);
  const { kind } = element.dataset;
  const shown = () => rows.filter((row) => !row.element.hidden);
  const setAll = (selected) =>
    tab.change(shown().filter((row) => row.toolset).map(({ key, foundTools }) => ({ key, selected, tools: foundTools })));

  find(".toolsets").append(...rows.map((row) => row.element));
  find("[data-empty]").hidden = rows.length > 0;
  find("[data-select-all]")?.addEventListener("click", () => setAll(true));
  find("[data-deselect-all]")?.addEventListener("click", () => setAll(false));
  element.hidden = kind === "agent" && !rows.length;
  element.open = kind === "server" && rows.length <= MAX_ROWS_UNFOLDED;
  let wasOpen;

  return {
    // Once the filter is gone, the section is as the builder left it.
    unfoldMatches(isFiltered) {
      wasOpen ??= element.open;
      element.open = isFiltered ? shown().length > 0 : wasOpen;
      if (!isFiltered) wasOpen = undefined;
    },
    // Returns how many tools are selected.
    paint() {
      const count = rows.reduce((sum, row) => sum + tab.selection.chosen(row.key).length, 0);
      const isBlank = !shown().length;
      Object.assign(find("[data-count]"), { textContent: `${count} selected`, hidden: !count });
      find(".toolsets").hidden = isBlank;
      find("[data-no-match]").hidden = !(isBlank && rows.length);
      if (kind !== "locked") {
        find("[data-bulk]").hidden = isBlank;
        // It would add tools that this view hides.
        find("[data-select-all]").disabled = tab.onlySelected();
      }
      return count;
    },
  };
}

draft.events.addEventListener("saved", ({ detail }) => showSaved(detail.choices));
document.addEventListener("htmx:afterSwap", mount);
mount();
