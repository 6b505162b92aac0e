// A tool set's page: says whether the Tools tab's changes are saved.
import * as draft from "../agents/draft.js";

const state = document.getElementById("save-state");
const notice = document.getElementById("save-problem");

draft.events.addEventListener("state", () => {
  const problem = draft.problem();
  state.textContent = problem ? "Not saved" : draft.isSaved() ? "Saved" : "Saving…";
  notice.hidden = !problem;
  if (problem) notice.textContent = `${problem.text} Your changes are kept in this tab.`;
});
// A change was refused. Saving nothing brings back what is stored.
draft.events.addEventListener("stale", () => draft.saveTools([]));
addEventListener("beforeunload", (event) => {
  if (!draft.isSaved()) event.preventDefault();
});
draft.flush();
