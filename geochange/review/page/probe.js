// One pixel in the side panel: both dates around it, its values, and its history in a series.

import { byId, element, fillTable, number, shape } from "./dom.js";
import { ask, attempt, picture } from "./server.js";

const REACH = 16, SIDE = 2 * REACH + 1, DAY = 86400e3;

export class Probe {
  constructor(viewer) {
    this.viewer = viewer;
    byId("mix").addEventListener("change", () => this.show(this.pixel));
  }

  /** `pixel` is [row, column], or null to close the panel. On a low screen, the `part` of it is scrolled to. */
  show(pixel, part = "chips") {
    const turn = (this.turn = {});
    this.pixel = pixel;
    this.viewer.pointAt(pixel);
    byId("probe").hidden ||= !pixel;
    byId("chips").style.opacity = 0.25; // they are still those of the last pixel
    if (!pixel) return;
    attempt(async () => {
      const { dates } = this.viewer.scene, [row, col] = pixel;
      const [found, ...chips] = await Promise.all([ask("pixel", { row, col }), ...dates.map((_, date) => this.chip(pixel, date))]);
      if (turn !== this.turn) return;
      byId("probe").hidden = false;
      byId("chips").replaceChildren(...chips);
      byId("chips").style.opacity = 1;
      byId("place").textContent = found.place.map((value) => +value.toPrecision(9)).join(", ");
      const rows = [["", ...dates], ...found.bands.map(([name, ...values]) => [name, ...values.map((value) => number(value))])];
      const blanks = dates.slice(1).map(() => "");
      if ("changed" in found) {
        rows.push(["Difference", ...blanks, number(found.difference)]);
        rows.push(["Mapped as", ...blanks, ["not changed", "changed"][found.changed] ?? "not seen"]);
      }
      fillTable("values", rows);
      drawHistory(found.history);
      byId(part).scrollIntoView({ block: "nearest" });
    });
  }

  async chip([row, col], date) {
    const top = Math.max(row - REACH, 0), left = Math.max(col - REACH, 0);
    const view = { top, left, bottom: row + REACH + 1, right: col + REACH + 1, step: 1 };
    const image = await picture("date", { ...view, date, mix: this.viewer.mix });
    const share = (pixels) => `${(100 * pixels) / SIDE}%`;
    Object.assign(image.style, {
      top: share(top - row + REACH), left: share(left - col + REACH), width: share(image.naturalWidth), height: share(image.naturalHeight),
    });
    return element("figure", {}, image, element("i"), element("figcaption", { className: "tag" }, this.viewer.scene.dates[date]));
  }
}

function drawHistory(history) {
  const chart = byId("history");
  chart.toggleAttribute("hidden", !history?.days.length);
  if (!history?.days.length) return;
  const { days, values, quantity } = history, since = Date.parse(history.since) / DAY;
  const [first, last] = [Math.min(days[0], since), Math.max(days.at(-1), since)];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (day) => 42 + (272 * (day - first)) / (last - first || 1), y = (value) => 90 - (70 * (value - low)) / (high - low || 1);
  const text = (left, top, anchor, words) => shape("text", { x: left, y: top, "text-anchor": anchor }, words);
  const tick = (value) => value.toFixed(Math.min(Math.max(1 - Math.floor(Math.log10(high - low || 1)), 0), 4));
  const dated = (day) => new Date(day * DAY).toISOString().slice(0, 10);
  chart.replaceChildren(
    shape("line", { x1: x(since), x2: x(since), y1: 16, y2: 94 }),
    shape("polyline", { points: days.map((day, at) => [x(day), y(values[at])]).join(" ") }),
    ...days.map((day, at) => shape(
      "circle", { cx: x(day), cy: y(values[at]), r: 2.6, class: day >= since ? "later" : "" },
      shape("title", {}, `${dated(day)}: ${number(values[at])}`),
    )),
    text(0, 9, "start", quantity), text(34, 24, "end", tick(high)), text(34, 93, "end", tick(low)),
    text(42, 107, "start", dated(first)), text(318, 107, "end", dated(last)),
  );
}
