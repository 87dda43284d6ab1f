// Questions and commands to the server, and the state that it reports.

import { byId, tell } from "./dom.js";

const GONE = "The server has stopped. Every stored click is kept: run geochange review again, and open its new address.";
const listeners = [];
let state = null, pending = 0, commands = Promise.resolve();

function showBusy() {
  const isWorking = !state || state.running || (!state.error && (state.learning || state.surveyed < 1 || state.map?.area === null));
  document.body.setAttribute("aria-busy", Boolean(pending || isWorking));
}

/** The page is busy until `work` ends, and shows its failure. */
export async function attempt(work) {
  pending += 1;
  showBusy();
  try {
    return await work();
  } catch (error) {
    tell("alert", error.message);
  } finally {
    pending -= 1;
    showBusy();
  }
}

async function request(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(GONE)));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const addressOf = (name, query) => `${name}?${new URLSearchParams(query)}`;

export const ask = async (name, query = {}) => (await request(addressOf(name, query))).json();

/** A decoded image, which can be shown without a flicker. */
export async function picture(name, query) {
  const image = new Image();
  image.alt = "";
  image.src = URL.createObjectURL(await (await request(addressOf(name, query))).blob());
  await image.decode();
  URL.revokeObjectURL(image.src);
  return image;
}

/** Commands arrive in the order in which they were given. Resolves to whether it was carried out. */
export function command(name, body = {}) {
  const earlier = commands;
  commands = attempt(async () => {
    await earlier;
    tell("alert", "");
    publish(await (await request(name, { method: "POST", body: JSON.stringify(body), keepalive: true })).json());
    return true;
  });
  return commands;
}

function publish(next) {
  if (state && next.revision < state.revision) return;
  if (next.error && next.error !== state?.error) tell("alert", next.error);
  state = next;
  const [doing, share] = state.progress ?? [state.running ? "Running the job" : state.learning && !state.error && "Learning"];
  byId("status").hidden = !doing;
  byId("doing").textContent = doing || "";
  if (share === undefined) byId("progress").removeAttribute("value");
  else byId("progress").value = share;
  for (const listener of listeners) listener(state);
  showBusy();
}

export const onState = (listener) => listeners.push(listener);

export async function follow() {
  try {
    for (;;) publish(await ask("news", { known: state?.revision ?? -1 }));
  } catch (error) {
    tell("alert", error.message);
  }
}
