// The mode that steps through the points of a sample, and ends with the area and its interval.

import { bind, byId, element, fillTable } from "./dom.js";
import { ask, attempt, command, onState } from "./server.js";

export class Labelling {
  constructor(viewer, probe) {
    const { classes, points, file } = viewer.scene;
    Object.assign(this, { viewer, probe, points, position: null });
    const keys = classes.length === 2 ? ["u", "c"] : ["u", ..."123456789"];
    this.buttons = classes.map((name, label) => {
      const button = element("button", {}, name, ...(keys[label] ? [element("kbd", {}, keys[label].toUpperCase())] : []));
      bind(keys[label], button, () => this.label(label));
      return button;
    });
    byId("classes").append(...this.buttons.slice(1), this.buttons[0]);
    byId("file").textContent = file;
    bind("s", byId("skip"), () => this.label(null));
    bind("z", byId("back"), () => this.back());
    bind("a", byId("finish"), () => this.estimate());
    onState((state) => this.update(state));
  }

  update({ labels }) {
    this.labels = labels;
    const count = labels.filter((label) => label !== null).length;
    byId("labelled").textContent = `${count} of ${labels.length} labelled`;
    byId("labelled-bar").value = count / labels.length;
    if (this.position === null) this.advance(-1);
    else this.showLabel();
  }

  /** The page moves on at once, and comes back if the label could not be stored. */
  async label(label) {
    const point = this.position;
    if (point >= this.points.length) return;
    this.stored = command("label", { point, label });
    this.advance(point);
    if (!(await this.stored)) this.show(point);
  }

  advance(from) {
    const next = this.labels.findIndex((label, point) => point > from && label === null);
    this.show(next < 0 ? this.points.length : next);
  }

  back() {
    if (this.position > 0) this.show(this.position - 1);
  }

  show(position) {
    const pixel = this.points[(this.position = position)];
    byId("position").textContent = pixel ? `Point ${position + 1}` : "No point is left";
    byId("result").hidden = true;
    this.showLabel();
    this.probe.show(pixel ?? null);
    if (pixel) this.viewer.goTo(pixel);
    else this.estimate();
  }

  showLabel() {
    for (const [label, button] of this.buttons.entries()) button.setAttribute("aria-pressed", this.labels[this.position] === label);
    for (const button of [...this.buttons, byId("skip")]) button.disabled = this.position >= this.points.length;
  }

  estimate() {
    attempt(async () => {
      await this.stored;
      const { area, rows, notes } = await ask("estimate");
      byId("estimate").textContent = area;
      fillTable("estimate-rows", rows);
      byId("estimate-notes").replaceChildren(...notes.map((note) => element("p", {}, note)));
      byId("result").hidden = false;
    });
  }
}
