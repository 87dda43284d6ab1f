import { Correcting } from "./correcting.js";
import { byId } from "./dom.js";
import { Labelling } from "./labelling.js";
import { Probe } from "./probe.js";
import { ask, attempt, follow } from "./server.js";
import { Viewer } from "./viewer.js";

attempt(async () => {
  const scene = await ask("scene");
  document.title = `${scene.name} · geochange review`;
  document.body.classList.add(scene.mode);
  byId("name").textContent = scene.name;
  const viewer = new Viewer(scene), Mode = scene.mode === "label" ? Labelling : Correcting;
  new Mode(viewer, new Probe(viewer));
  follow();
});
