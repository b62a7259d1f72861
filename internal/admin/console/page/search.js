// The device search.

import { chooseDevice, deviceLink, nameAndSite } from "./address.js";
import { get, Task } from "./api.js";
import { byId, empty, failed, foreign, html, render } from "./dom.js";

const firstMatches = 10;
const moreMatches = 100;
// How long typing must pause before a search, in milliseconds.
const typingPause = 200;

const searching = new Task();
let matches; // The text of the last search, and its rows and next cursor or its error.
let gateway; // The URL that devices send to.

// The device whose id is the text comes first, however far down the list it is.
async function find(text, signal) {
  const [exact, page] = await Promise.all([
    text ? get("v1/devices", { device: text }, signal) : { rows: [] },
    get("v1/devices", { search: text, limit: firstMatches }, signal),
  ]);
  return { rows: [...exact.rows, ...page.rows.filter((row) => row.device !== text)], next: page.next };
}

async function findMore({ text, rows, next }, signal) {
  const page = await get("v1/devices", { search: text, limit: moreMatches, cursor: next }, signal);
  return { rows: [...rows, ...page.rows.filter((row) => row.device !== text)], next: page.next };
}

// Resolves to the rows, unless the search failed or a later one replaced it.
async function list(text, work) {
  const outcome = await searching.run(work);
  if (!outcome) return undefined;
  matches = { text, error: outcome.error, ...outcome.value };
  byId("matches").ariaBusy = false;
  showMatches();
  return matches.rows;
}

function search() {
  const text = byId("search").value.trim();
  byId("matches").ariaBusy = true;
  return list(text, (signal) => find(text, signal));
}

const noReadings = () => empty("No readings are stored yet", gateway && ["Send one: ",
  html("code", {}, `curl -d '{"device":"pump-7","values":{"rpm":1450}}' ${gateway}/v1/readings`)]);

function showMatches() {
  if (!matches) return;
  const { text, rows, next, error } = matches;
  if (error) return render(byId("matches"), failed("Cannot list the devices", error.message));
  if (rows.length === 0) {
    return render(byId("matches"), text ? empty("No device matches", "None has every word of “", foreign(text), "” in its id, name or site.") : noReadings());
  }
  render(byId("matches"), html("div", { class: "matches" },
    rows.map((row) => deviceLink(row.device, nameAndSite(row))),
    next && html("button", { type: "button", class: "more" }, "Show more")));
}

export function setGateway(url) {
  // A gateway that listens on every address is taken to be on the console's machine.
  gateway = url?.replace(/\/\/(0\.0\.0\.0|\[::\])?:/, `//${location.hostname}:`);
  showMatches();
}

// Repeats a search that failed, and the list of a fleet that is still small. Others are too costly to repeat.
export async function refreshMatches() {
  if (searching.busy || (matches && !matches.error && (matches.text || matches.next || matches.rows.length > firstMatches))) return;
  const text = matches?.text ?? "";
  await list(text, (signal) => find(text, signal));
}

let typing;
byId("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, typingPause);
});

byId("search-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  clearTimeout(typing);
  const [best] = (await search()) ?? [];
  if (best) chooseDevice(best.device);
});

byId("matches").addEventListener("click", ({ target }) => {
  if (!target.matches(".more")) return;
  byId("matches").ariaBusy = true;
  list(matches.text, (signal) => findMore(matches, signal));
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, dialog")) return;
  event.preventDefault();
  byId("search").focus();
});

addEventListener("hashchange", showMatches);
addEventListener("tokenchange", search);
