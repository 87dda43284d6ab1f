// The map: both dates under a swipe. A place is [row, column], which Leaflet takes as latitude and longitude.

import { bind, byId, element, number, tell } from "./dom.js";
import { Layer, isCoarse, stageOf, visibleView, wholeView } from "./layers.js";
import { onState } from "./server.js";

const ROWS_DOWN = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
const CLOSEST = 5.5, CLOSE = 2; // zooms, as powers of two

export class Viewer {
  constructor(scene) {
    this.scene = scene;
    this.map = L.map("map", {
      crs: ROWS_DOWN, minZoom: -20, maxZoom: CLOSEST, zoomSnap: 0, zoomDelta: 1, wheelPxPerZoomLevel: 40,
      attributionControl: false, doubleClickZoom: false, boxZoom: false, zoomAnimation: false,
    });
    this.showAll();
    this.map.setMinZoom(Math.min(this.map.getZoom() - 1, 0));
    this.layers = [];
    this.surveyed = 0;
    scene.dates.forEach((_, date) => this.addDate(date));
    this.map.on("moveend", () => this.refresh()).on("move resize", () => this.moved());
    onState((state) => {
      this.surveyed = state.surveyed;
      this.refresh();
    });
    this.addControls();
    this.moved();
  }

  get mix() {
    return byId("mix").selectedIndex;
  }

  addDate(date) {
    const { map, scene } = this, pane = `date${date}`;
    map.createPane(pane).style.zIndex = 300 - date;
    const query = (view) => view && { ...view, date, mix: this.mix, version: isCoarse(view, scene) && stageOf(this.surveyed) };
    const backdrop = () => this.surveyed === 1 && query(wholeView(scene)); // it shows while a view is on its way
    this.layers.push(new Layer(map, pane, "date", () => query(visibleView(map, scene))), new Layer(map, pane, "date", backdrop, 1));
  }

  addControls() {
    const { dates, days, mixes } = this.scene, mix = byId("mix"), swipe = byId("swipe");
    ["first-date", "last-date"].forEach((id, date) => tell(id, [dates[date], dates[date] && days[date]].filter(Boolean).join(" · ")));
    swipe.hidden = byId("divider").hidden = byId("flip").hidden = dates.length < 2;
    mix.append(...mixes.map((name) => element("option", {}, name)));
    mix.addEventListener("change", () => this.refresh());
    swipe.addEventListener("input", () => this.moved());
    bind("b", null, () => {
      mix.selectedIndex = (mix.selectedIndex + 1) % mixes.length;
      mix.dispatchEvent(new Event("change"));
    });
    bind("f", byId("flip"), () => this.swipeTo(swipe.valueAsNumber > 50 ? 0 : 100));
    bind("[", null, () => this.swipeTo(swipe.valueAsNumber - 5));
    bind("]", null, () => this.swipeTo(swipe.valueAsNumber + 5));
    bind("w", byId("whole"), () => this.showAll());
    const container = this.map.getContainer(), classes = document.body.classList;
    container.addEventListener("keydown", (event) => event.key.startsWith("Arrow") && classes.add("by-keyboard"));
    container.addEventListener("pointerdown", () => classes.remove("by-keyboard"));
    container.focus();
  }

  swipeTo(percent) {
    byId("swipe").value = percent;
    this.moved();
  }

  moved() {
    const { map, scene } = this, percent = scene.dates.length < 2 ? 100 : byId("swipe").valueAsNumber;
    const corner = map.containerPointToLayerPoint([0, 0]), size = map.getSize();
    map.getPane("date0").style.clipPath =
      `path("M${corner.x} ${corner.y} h${(size.x * percent) / 100} v${size.y} H${corner.x} z")`;
    byId("divider").parentElement.style.setProperty("--swipe", `${percent}%`);
    byId("first-date").style.opacity = percent > 0 ? 1 : 0.3;
    byId("last-date").style.opacity = percent < 100 ? 1 : 0.3;

    const unit = (scene.pixelSize ?? 1) / 2 ** map.getZoom(), power = 10 ** Math.floor(Math.log10(110 * unit));
    const length = [5, 2, 1].find((times) => times * power <= 110 * unit) * power, [bar, words] = byId("scale").children;
    bar.style.width = `${length / unit}px`;
    words.textContent = !scene.pixelSize ? `${number(length)} px` : length < 1000 ? `${number(length)} m` : `${number(length / 1000)} km`;
  }

  refresh() {
    for (const layer of this.layers) layer.refresh();
  }

  showAll() {
    this.map.fitBounds([[0, 0], [this.scene.height, this.scene.width]], { animate: false, padding: [8, 8] });
  }

  holds([row, col]) {
    return row >= 0 && col >= 0 && row < this.scene.height && col < this.scene.width;
  }

  /** Frame one pixel, or none. */
  pointAt(pixel) {
    this.target ??= L.marker([0, 0], { interactive: false, keyboard: false, zIndexOffset: 1000 });
    if (this.resizeTarget) this.map.off("zoomend", this.resizeTarget);
    if (!pixel) return this.target.remove();
    this.resizeTarget = () => {
      const side = Math.max(2 ** this.map.getZoom(), 8) + 6;
      this.target.setIcon(L.divIcon({ className: "target", iconSize: [side, side] }));
    };
    this.resizeTarget();
    this.map.on("zoomend", this.resizeTarget);
    this.target.setLatLng(pixel.map((index) => index + 0.5)).addTo(this.map);
  }

  /** Come close the first time, and then keep the user's own zoom, unless it is too far out to judge a pixel. */
  goTo(pixel) {
    const zoom = this.hasCome && this.map.getZoom() >= 1 ? this.map.getZoom() : Math.max(CLOSE, this.map.getZoom());
    this.hasCome = true;
    this.map.setView(pixel.map((index) => index + 0.5), zoom, { animate: false });
    if (Math.abs(byId("swipe").valueAsNumber - 50) < 10) this.swipeTo(25);
  }
}
