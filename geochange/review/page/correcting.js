// The mode in which examples and a threshold correct the map.

import { bind, byId, tell } from "./dom.js";
import { Layer, isCoarse, stageOf, visibleView } from "./layers.js";
import { Marks } from "./marks.js";
import { ask, attempt, command, onState } from "./server.js";
import { Threshold } from "./threshold.js";

const TOOLS = {
  point: ["p", "Click where the mask is wrong, and a few similar places where it is right. A right click gives the other label."],
  draw: ["d", "Click the corners of a patch of one kind of ground, and the last one twice. It counts all over the map."],
  erase: ["e", "Click an example to remove it."],
  inspect: ["v", "Click a pixel to see its values."],
};
const ASKING = "Did the pixel in the square change? Press C or U to go on, N if you cannot tell, or Esc to stop.";

export class Correcting {
  constructor(viewer, probe) {
    const { map, scene } = viewer;
    Object.assign(this, { viewer, probe, marks: new Marks(map), changed: true, asked: null, offered: new Set() });
    map.createPane("mask").style.zIndex = 350;
    this.mask = new Layer(map, "mask", "mask", () => this.maskQuery());
    viewer.layers.push(this.mask);
    this.threshold = new Threshold(scene, () => this.mask.refresh());
    onState((state) => this.update(state));

    map.on("click", ({ latlng }) => this.act(latlng, this.changed));
    map.on("contextmenu", ({ latlng }) => this.tool === "point" && this.act(latlng, !this.changed));
    map.on("keydown", ({ originalEvent: { key, target } }) => {
      if (key === "Enter" && target === map.getContainer()) this.act(map.getCenter(), this.changed);
    });
    this.addControls();
    this.use(scene.fixedRule ? "inspect" : "point");
  }

  addControls() {
    const { map, scene } = this.viewer, shown = byId("show-mask");
    for (const [tool, [key]] of Object.entries(TOOLS)) bind(key, byId(tool), () => this.use(tool));
    bind("c", byId("changed"), () => this.choose(true));
    bind("u", byId("unchanged"), () => this.choose(false));
    bind("n", byId("next"), () => this.next());
    bind("z", byId("undo"), () => this.undo());
    bind("ctrl+z", null, () => this.undo());
    bind("escape", null, () => this.use(this.tool));
    bind("ctrl+s", byId("save"), () => this.threshold.store().then(() => command("save")));
    bind("m", null, () => shown.click());
    shown.addEventListener("change", () => (map.getPane("mask").hidden = !shown.checked));
    for (const id of ["changed", "unchanged", "point", "draw", "erase", "next"]) byId(id).disabled = Boolean(scene.fixedRule);
    tell("fixed", scene.fixedRule && `This job's ${scene.fixedRule} is a fixed rule. Remove it to give examples.`);
  }

  maskQuery() {
    const { map, scene } = this.viewer, view = this.state && visibleView(map, scene), { preview } = this.threshold;
    if (!view) return null;
    const magnified = view.step * 2 ** map.getZoom(), scale = magnified < 1.5 ? 1 : Math.max(2, Math.round(magnified / 1.4));
    const { map: drawn } = this.state, version = drawn && [drawn.version, isCoarse(view, scene) && stageOf(drawn.counted)];
    return { ...view, scale, version, ...(preview === null ? {} : { threshold: preview }) };
  }

  use(tool) {
    Object.assign(this, { tool, asked: null, isAwaited: false });
    this.marks.redraw([]);
    this.probe.show(null);
    this.showChoices();
  }

  /** While a place is asked about, a label is its answer. Otherwise it is the label of the next clicks. */
  async choose(changed) {
    this.changed = changed;
    if (!this.asked) return ["point", "draw"].includes(this.tool) ? this.showChoices() : this.use("point");
    const [row, col] = this.asked;
    this.asked = null;
    if (await command("add", { corners: [[col + 0.5, row + 0.5]], changed })) this.next();
  }

  showChoices() {
    for (const tool of Object.keys(TOOLS)) byId(tool).setAttribute("aria-pressed", tool === this.tool);
    byId("changed").setAttribute("aria-pressed", !this.asked && this.changed);
    byId("unchanged").setAttribute("aria-pressed", !this.asked && !this.changed);
    byId("hint").textContent = this.asked ? ASKING : TOOLS[this.tool][1];
  }

  act(place, changed) {
    const pixel = [place.lat, place.lng].map(Math.floor);
    if (this.tool === "draw") {
      const corners = this.marks.extend(place);
      if (corners) command("add", { corners: corners.map(({ lat, lng }) => [lng, lat]), changed });
    } else if (this.tool === "erase") {
      const mark = this.marks.at(place);
      if (mark) command("remove", { text: mark.text });
    } else if (this.tool === "inspect") {
      this.probe.show(this.viewer.holds(pixel) ? pixel : null, "probe");
    } else if (this.viewer.holds(pixel)) {
      this.use("point");
      command("add", { corners: [[place.lng, place.lat]], changed });
    }
  }

  undo() {
    if (this.marks.corners.length) this.marks.redraw(this.marks.corners.slice(0, -1));
    else this.threshold.store().then(() => command("undo"));
  }

  /** The place depends on the latest example, so it waits until that is learnt. */
  next() {
    this.isAwaited = this.state.learning;
    if (this.isAwaited) return;
    attempt(async () => {
      const pixel = (await ask("suggestions")).find((place) => !this.offered.has(String(place)));
      if (!pixel) throw new Error("No further place is in doubt. Click any errors that you see.");
      this.offered.add(String(pixel));
      Object.assign(this, { tool: "point", asked: pixel });
      this.viewer.goTo(pixel);
      this.probe.show(pixel);
      this.showChoices();
    });
  }

  update(state) {
    this.state = state;
    const { marks, edits, outcome, running } = state, changed = marks.filter((mark) => mark.changed).length;
    this.marks.show(marks);
    this.threshold.update(state);
    this.mask.refresh();
    if (this.isAwaited) this.next();
    byId("counts").textContent = marks.length ? `${changed} changed, ${marks.length - changed} not` : "none yet";
    const reasons = marks.map((mark) => mark.skipped).filter(Boolean);
    const counted = [...new Set(reasons)].map((reason) => `${reasons.filter((one) => one === reason).length} ${reason}`);
    tell("skipped", reasons.length && `Not used, and marked in grey: ${counted.join(", ")}.`);
    tell("refusal", state.refusal && `${state.refusal}\nHere, a few examples are enough.`);
    byId("save").disabled = running;
    byId("unsaved").textContent = edits ? `${edits} ${edits > 1 ? "edits are" : "edit is"} stored, and not yet in the job.` : "";
    byId("outcome").classList.toggle("failed", Boolean(outcome?.failed));
    byId("outcome").textContent = !outcome ? "" : [
      `Saved ${outcome.pipeline}${outcome.failed ? ", but its run failed." : ", and wrote its outputs."}`, outcome.statement,
    ].join("\n");
  }
}
