// Keeps a schedule's presets and its cron expression in step. Only the expression is sent.
const twoDigits = (number) => number.padStart(2, "0");

class ScheduleTimes extends HTMLElement {
  connectedCallback() {
    this.repeat = this.querySelector("#schedule-repeat");
    this.at = this.querySelector("#schedule-at");
    this.cron = this.querySelector("[name=cron]");
    this.addEventListener("input", ({ target }) => {
      if (target === this.cron) this.showPreset();
      else if (target === this.repeat || target === this.at) this.writeCron();
    });
    if ("new" in this.dataset) this.suggest();
    this.showPreset();
  }

  suggest() {
    this.cron.value = "0 9 * * 1-5";
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    if (this.querySelector(`option[value="${zone}"]`)) this.querySelector("[name=timezone]").value = zone;
    this.dispatchEvent(new Event("input"));
  }

  writeCron() {
    const [hour, minute] = (this.at.value || "09:00").split(":").map(Number);
    if (this.repeat.value) this.cron.value = this.repeat.value.replace("M H", `${minute} ${hour}`);
    this.showTime();
  }

  showPreset() {
    const typed = this.cron.value.trim().split(/\s+/).join(" ");
    const [, minute, hour, days] = typed.match(/^([0-5]?\d) ([01]?\d|2[0-3]) (.+)$/) ?? [];
    const pattern = days ? `M H ${days}` : typed;
    this.repeat.value = [...this.repeat.options].some(({ value }) => value === pattern) ? pattern : "";
    if (days) this.at.value = `${twoDigits(hour)}:${twoDigits(minute)}`;
    this.showTime();
  }

  showTime() {
    this.at.parentElement.hidden = !this.repeat.value.startsWith("M H");
  }
}

customElements.define("schedule-times", ScheduleTimes);
