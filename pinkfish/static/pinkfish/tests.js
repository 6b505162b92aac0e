// Adding and removing the messages, files and samples of a test case's form.
document.addEventListener("click", ({ target, detail }) => {
  // The second half of a double click would land on the next row.
  if (detail > 1) return;
  const kind = target.closest("[data-add-row]")?.dataset.addRow;
  if (kind) {
    const rows = document.getElementById(`test-${kind}s`);
    rows.append(document.getElementById(`blank-${kind}`).content.cloneNode(true));
    rows.lastElementChild.querySelector("input, textarea").focus();
  }
  const row = target.closest("[data-remove-row]")?.closest(".test-row");
  if (row) {
    row.parentElement.parentElement.querySelector("[data-add-row]").focus({ preventScroll: true });
    row.remove();
  }
});
