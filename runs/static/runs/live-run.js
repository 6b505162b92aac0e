// One run's facts and timeline, followed until it ends.
import { Feed } from "./feed.js";

customElements.define("live-run", class extends HTMLElement {
  connectedCallback() {
    if (!this.dataset.run) return;
    this.feed = new Feed({
      root: this,
      notice: this.querySelector("[data-link]"),
      path: () => `/ws/runs/${this.dataset.run}/`,
      around: (apply, { over }) => {
        apply();
        if (over) this.feed.stop();
      },
    });
  }

  disconnectedCallback() {
    this.feed?.stop();
  }
});
