// The examples on the map, and the polygon that is being drawn.

const NEAR = 12; // pixels of the screen

export class Marks {
  constructor(map) {
    this.map = map;
    this.group = L.layerGroup().addTo(map);
    this.sketch = L.polyline([], { className: "sketch", weight: 2, interactive: false }).addTo(map);
    this.dots = L.layerGroup().addTo(map);
    this.corners = [];
    map.on("mousemove", ({ latlng }) => this.corners.length && this.sketch.setLatLngs([...this.corners, latlng]));
  }

  show(marks) {
    if (JSON.stringify(marks) === this.shown) return;
    this.shown = JSON.stringify(marks);
    this.group.clearLayers();
    for (const mark of marks) {
      const className = `${mark.changed ? "changed" : "unchanged"}${mark.skipped ? " skipped" : ""}`;
      const icon = L.divIcon({ className: `mark ${className}`, iconSize: [16, 16] });
      const layer = L.geoJSON(mark.shape, {
        style: { className, weight: 2, fillOpacity: 0.35, interactive: false },
        pointToLayer: (_, place) => L.marker(place, { icon, interactive: false, keyboard: false }),
      });
      Object.assign(layer, { mark }).addTo(this.group);
    }
  }

  isNear(place, other) {
    return this.map.latLngToContainerPoint(place).distanceTo(this.map.latLngToContainerPoint(other)) < NEAR;
  }

  /** The latest point near that place, or else the latest polygon around it. */
  at(place) {
    const layers = this.group.getLayers().reverse(), isPoint = (layer) => layer.mark.shape.type.endsWith("Point");
    const isHit = (layer) => [layer.mark.shape.coordinates].flat(layer.mark.shape.type === "Point" ? 0 : 1)
      .some(([col, row]) => this.isNear(place, [row, col]));
    const isAround = (layer) => [layer.mark.shape.coordinates].flat(layer.mark.shape.type === "Polygon" ? 1 : 2)
      .filter((ring) => encloses(ring, place)).length % 2;
    return (layers.filter(isPoint).find(isHit) ?? layers.filter((layer) => !isPoint(layer)).find(isAround))?.mark;
  }

  /** Add a corner. One on the first or the last closes the polygon, whose corners are then returned. */
  extend(place) {
    const { corners } = this;
    if (!corners.length || ![corners[0], corners.at(-1)].some((corner) => this.isNear(place, corner))) {
      this.redraw([...corners, place]);
    } else if (corners.length >= 3) {
      this.redraw([]);
      return corners;
    }
  }

  redraw(corners) {
    this.corners = corners;
    this.sketch.setLatLngs(corners);
    this.dots.clearLayers();
    for (const corner of corners) L.circleMarker(corner, { radius: 3, color: "#fff", fillOpacity: 1, interactive: false }).addTo(this.dots);
  }
}

/** By the number of sides that a ray from the place crosses. */
function encloses(ring, { lat: y, lng: x }) {
  const crossed = ring.slice(1).filter(([x1, y1], side) => {
    const [x0, y0] = ring[side];
    return y0 > y !== y1 > y && x < x0 + ((x1 - x0) * (y - y0)) / (y1 - y0);
  });
  return crossed.length % 2 === 1;
}
