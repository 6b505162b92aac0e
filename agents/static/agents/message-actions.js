// What a chat panel offers on its messages: edit, try again and copy.
import { newToken } from "../core/page.js";

const positionOf = (element) => Number(element.closest("[data-position]").dataset.position);
const textOf = (message) => message.querySelector(".bubble")?.lastChild.data ?? "";

// A request that may have arrived keeps its token, so that pressing again acts once.
const tokens = new WeakMap();

async function sendOnce(panel, sender, fields, refuse) {
  if (sender.ariaBusy === "true") return;
  sender.ariaBusy = true;
  if (!tokens.has(sender)) tokens.set(sender, newToken());
  try {
    // It stays busy, until the feed takes its run away.
    await panel.sendAgain(fields, tokens.get(sender));
  } catch ({ message, mayHaveActed }) {
    if (!mayHaveActed) tokens.delete(sender);
    sender.ariaBusy = false;
    refuse(message);
  }
}

function openEditor(panel, button) {
  const message = button.closest(".message-block");
  const form = panel.querySelector("[data-editor]").content.firstElementChild.cloneNode(true);
  const [box, notice] = [form.querySelector("textarea"), form.querySelector(".notice")];
  const fit = () => {
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
  };
  box.defaultValue = textOf(message);
  box.addEventListener("input", fit);
  box.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") form.reset();
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("reset", () => {
    form.remove();
    button.focus();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const last = positionOf(panel.log.lastElementChild.firstElementChild);
    sendOnce(panel, form, { position: positionOf(form), last_seen: last, message: box.value }, (reason) => {
      if (!form.isConnected) return keepText(panel, box.value);
      notice.textContent = reason;
      notice.hidden = false;
    });
  });
  message.prepend(form);
  fit();
  box.focus();
  box.selectionStart = box.value.length;
}

function keepText(panel, text) {
  panel.compose([panel.box.value, text].filter(Boolean).join("\n"), panel.files);
  panel.refuse("The message that you were editing has been replaced. Your text is in the box below.");
}

export function wireMessageActions(panel) {
  panel.log.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-edit]");
    if (button) openEditor(panel, button);
  });
  // A form, since the editor holds those until its draft is saved.
  panel.log.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.matches("[data-again]")) return;
    event.preventDefault();
    sendOnce(panel, form, { position: positionOf(form) }, (reason) => panel.refuse(reason));
  });
}

// Whichever tab replaced them. What was being typed in one of them is kept.
export function removeReplacedRuns(panel) {
  for (const attempt of panel.log.querySelectorAll("[data-replaces-from]")) {
    let earlier;
    while ((earlier = attempt.parentElement.previousElementSibling)) {
      if (!(Number(earlier.firstElementChild?.dataset.position) >= Number(attempt.dataset.replacesFrom))) break;
      for (const box of earlier.querySelectorAll('.message-editor:not([aria-busy="true"]) textarea')) {
        if (box.value !== box.defaultValue) keepText(panel, box.value);
      }
      earlier.remove();
    }
  }
}

// Gives each code block its button, now and as blocks arrive. Returns the observer that does so.
export function addCopyButtons(panel) {
  const { content } = panel.querySelector("[data-code-copy]");
  const add = () => {
    // Not in the part that is still being written.
    for (const code of panel.log.querySelectorAll(".prose pre:not(.open *) > code:only-child")) {
      const button = content.firstElementChild.cloneNode(true);
      button.dataset.copy = code.textContent.replace(/\n$/, "");
      code.after(button);
    }
  };
  const observer = new MutationObserver(add);
  observer.observe(panel.log, { childList: true, subtree: true });
  add();
  return observer;
}
