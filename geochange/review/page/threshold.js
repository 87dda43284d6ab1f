// The changed area, and the slider on the histogram that moves it.

import { byId, number, shape } from "./dom.js";
import { command } from "./server.js";

const SETTLES = 350; // milliseconds; an arrow key moves the slider in many small steps

export class Threshold {
  /** `preview` is the value that is being tried, or null. `onPreview` is called whenever it moves. */
  constructor(scene, onPreview) {
    Object.assign(this, { scene, preview: null, slider: byId("threshold") });
    this.slider.addEventListener("input", () => {
      clearTimeout(this.timer);
      this.isHeld = true;
      this.preview = this.state.map.chart.stops[this.slider.valueAsNumber];
      this.draw();
      onPreview();
    });
    const release = () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.store(), SETTLES);
    };
    this.slider.addEventListener("change", release);
    this.slider.addEventListener("pointerup", release);
    byId("fitted").addEventListener("click", () => command("threshold", { threshold: null }));
    this.onPreview = onPreview;
  }

  /** Send the value that is being tried, if it has not been sent. */
  async store() {
    if (!this.isHeld) return;
    this.isHeld = false;
    this.sending = command("threshold", { threshold: this.preview });
    await this.sending;
    this.sending = null;
    this.update(this.state);
    this.onPreview();
  }

  update(state) {
    this.state = state;
    if (!this.isHeld && !this.sending && !state.learning) this.preview = null;
    byId("threshold-box").hidden = !state.map;
    byId("fitted").hidden = !state.overruled;
    this.slider.disabled = state.running || this.scene.fixedRule === "decision.delta";
    if (state.map) return this.draw();
    byId("area").textContent = state.learning ? "…" : "No map yet";
    byId("share").textContent = "";
  }

  draw() {
    const { chart, area, seenArea } = this.state.map, threshold = this.preview ?? this.state.map.threshold;
    const found = threshold === null ? -1 : chart.stops.findIndex((stop) => stop >= threshold);
    const stop = found < 0 ? chart.stops.length - 1 : found;
    this.slider.max = chart.stops.length - 1;
    if (this.preview === null) this.slider.value = stop;

    const isExact = area !== null && this.preview === null;
    const share = isExact ? area / seenArea : threshold === null ? 0 : chart.above[stop];
    const size = isExact ? this.inWords(area, 5) : seenArea ? `about ${this.inWords(share * seenArea, 3)}` : "…";
    byId("area").textContent = size;
    byId("share").textContent = `${number(100 * share, 2)}% of the seen ground`;
    const origin = this.preview !== null || this.state.overruled ? "yours" : this.scene.fixedRule === "decision.delta" ? "fixed" : "fitted";
    const words = threshold === null ? "The fit finds no change" : `Threshold ${number(threshold)}, ${origin}`;
    byId("threshold-words").textContent = words;
    this.slider.setAttribute("aria-valuetext", `${words}: ${size}`);

    // Unchanged ground would dwarf the rest, so the bars are as high as the square roots of their counts.
    const [low, high] = chart.range, tallest = Math.max(...chart.bars), width = 320 / chart.bars.length;
    byId("histogram").replaceChildren(...chart.bars.map((count, bar) => {
      const height = 60 * Math.sqrt(count / tallest), middle = low + ((bar + 0.5) * (high - low)) / chart.bars.length;
      return shape("rect", {
        x: bar * width, y: 60 - height, width: width - 0.6, height, class: threshold !== null && middle > threshold ? "above" : "",
      });
    }));
  }

  inWords(area, digits) {
    if (!this.scene.pixelSize) return `${number(area, digits > 3 ? 12 : digits)} px`;
    const [unit, size] = area < 1e4 ? ["m²", 1] : area < 1e6 ? ["ha", 1e4] : ["km²", 1e6];
    const exactly = (area / size).toLocaleString("en", { minimumFractionDigits: size > 1 ? 2 : 0, maximumFractionDigits: size > 1 ? 2 : 0 });
    return `${digits > 3 ? exactly : number(area / size, digits)} ${unit}`;
  }
}
