// A form that htmx sends can be pressed before htmx has loaded. The browser would post it to the
// wrong address, and with no CSRF token. So it is held, and sent once the page's scripts have run.
{
  let held;
  const loading = new AbortController();
  const hold = (event) => {
    if (!event.target.hasAttribute("hx-post")) return;
    event.preventDefault();
    event.stopPropagation();
    held = event;
  };
  document.addEventListener("submit", hold, { capture: true, signal: loading.signal });
  // On the window, which hears of it after htmx does on the document.
  window.addEventListener("DOMContentLoaded", () => {
    loading.abort();
    held?.target.requestSubmit(held.submitter);
  });
}
