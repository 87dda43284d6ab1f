// Pictures on the map. The server makes one for the view at hand, with no more pixels than the screen can show.

import { attempt, picture } from "./server.js";

const MOST_READ = 60e6; // pixels; a wider view comes from the overview
const BACKDROP = 800; // pixels along the longer side

/** The window and step of a small picture of all the map. */
export function wholeView({ height, width, overviewStep }) {
  const step = overviewStep * Math.ceil(Math.max(height, width) / overviewStep / BACKDROP);
  return { top: 0, left: 0, bottom: height, right: width, step };
}

/** Whether the view comes from the overview, which fills in while the scene is read. */
export const isCoarse = (view, scene) => scene.overviewStep > 1 && view.step >= scene.overviewStep;

/** A share of the work in a few stages. A new picture for every block would take the cores from that work. */
export const stageOf = (share) => Math.floor(6 * Math.sqrt(share));

/** The window and step of what is on the screen, with a margin; null if no part of the map is. */
export function visibleView(map, scene) {
  const bounds = map.getBounds().pad(0.06), coarse = scene.overviewStep;
  const [top, bottom] = [bounds.getSouth(), bounds.getNorth()].map((row) => Math.min(Math.max(row, 0), scene.height));
  const [left, right] = [bounds.getWest(), bounds.getEast()].map((col) => Math.min(Math.max(col, 0), scene.width));
  if (top === bottom || left === right) return null;
  let step = Math.max(1, Math.round(2 ** -map.getZoom()));
  if (1.5 * step >= coarse || (bottom - top) * (right - left) > MOST_READ) step = coarse * Math.max(1, Math.floor(step / coarse));
  const down = (edge) => Math.floor(edge / step) * step;
  return { top: down(top), left: down(left), bottom: Math.ceil(bottom), right: Math.ceil(right), step };
}

/** One picture, which is replaced whenever `query` gives another. Only one request is under way at a time. */
export class Layer {
  constructor(map, pane, name, query, zIndex = 2) {
    Object.assign(this, { map, pane, name, query, zIndex, shown: "", overlay: null, isLoading: false });
  }

  refresh() {
    if (this.isLoading) return;
    this.isLoading = true;
    attempt(async () => {
      try {
        for (let wanted; (wanted = this.query()) && JSON.stringify(wanted) !== this.shown; ) {
          const { version, ...query } = wanted;
          this.show(await picture(this.name, query), query);
          this.shown = JSON.stringify(wanted);
        }
      } finally {
        this.isLoading = false;
      }
    });
  }

  show(image, { top, left, step, scale = 1 }) {
    const size = step / scale, corner = [top + image.naturalHeight * size, left + image.naturalWidth * size];
    const className = size * 2 ** this.map.getZoom() < 2 ? "reduced" : "";
    const overlay = L.imageOverlay(image, [[top, left], corner], { pane: this.pane, zIndex: this.zIndex, className });
    overlay.addTo(this.map);
    this.overlay?.remove();
    this.overlay = overlay;
  }
}
