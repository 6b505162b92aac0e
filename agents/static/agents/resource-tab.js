// The Resources tab: each checkbox is one change to the draft's selection.
import * as draft from "./draft.js";

document.addEventListener("change", ({ target }) => {
  if (target.closest("#resource-tab")) draft.saveTools([{ key: target.value, selected: target.checked }]);
});

// The Share dialog changes who is left out.
document.getElementById("dialog").addEventListener("close", ({ target }) => {
  const isAffected = target.querySelector(".shares") && document.getElementById("resource-tab");
  if (isAffected) draft.events.dispatchEvent(new Event("stale"));
});
