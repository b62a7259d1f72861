// The shards and the dead letters.

import { byId, empty, failed, foreign, html, prose, render, table } from "./dom.js";
import { ago, bytes, compact, count, percent, whole } from "./format.js";

function shardState({ error, incoming, outgoing, slots, replicas }) {
  if (error) return html("span", { class: "chip", "data-level": "bad" }, "Down");
  const moving = (incoming > 0 && `Taking ${whole(incoming)}`) || (outgoing > 0 && `Giving ${whole(outgoing)}`);
  if (moving) return html("span", { class: "chip", "data-level": "warn" }, moving);
  if (slots === 0) return html("span", { class: "chip" }, "Unused");
  return html("span", { class: "chip", "data-level": "ok" }, replicas > 1 ? `${replicas} replicas` : "Up");
}

function move({ move: { slots, step, note, started, cancelled, rows_copied: copied, rows_to_copy: total }, move_running: running }) {
  return html("div", { class: "move" },
    html("p", {}, html("strong", {}, `${cancelled ? "Undoing a move of" : "Moving"} ${count(slots, "slot")}`),
      html("span", { class: "note" }, ` began ${ago(started)}`, !running && ", interrupted")),
    html("progress", { "aria-label": "Rows copied", value: copied, max: Math.max(total, 1) }),
    html("p", { class: "note" }, total > 0 && `${whole(copied)} of ${count(total, "row")} copied. `, running ? "Now: " : "Stopped while ", prose(note || step)));
}

function lastMove(last) {
  if (!last) return "No move so far";
  return last.step === "done" && (last.cancelled ? `The last move was cancelled ${ago(last.updated)}, and nothing moved` : `The last move finished ${ago(last.updated)}`);
}

export function showShards({ value, error }) {
  if (error) return render(byId("shards"), failed("Cannot read the shards", error));
  // The slots of a shard that is down are among the unreachable ones.
  const allSlots = value.shards.reduce((sum, shard) => sum + (shard.error ? 0 : shard.slots), value.unreachable_slots);
  const figures = (shard) => [percent(shard.slots / (allSlots || 1)), compact(shard.rows), compact(Math.round(shard.rows_per_second)), bytes(shard.bytes), bytes(shard.free_bytes)];
  render(byId("shards"),
    table([["Server"], ["State"], ["Share", "number"], ["Rows", "number"], ["Rows/s", "number optional"], ["Size", "number optional"], ["Free", "number optional"]],
      value.shards.map((shard) => [shard.addr, foreign(shard.addr), shardState(shard), ...figures(shard).map((text) => (shard.error ? "–" : text))])),
    value.shards.map(({ error: why }) => why && html("p", { class: "problem" }, prose(why))),
    value.move && value.move.step !== "done" && move(value));
  render(byId("shards-note"), lastMove(value.move));
}

// Reasons quote the value at fault. Without it, those of one kind fall together.
const kindOf = (letter) => letter.reason.replace(/"[^"]*"|\d+/g, "");

// A listing holds only the start of each payload.
function payload({ id, size, payload: text = "", payload_base64: base64 }) {
  const length = base64 ? atob(base64).length : new Blob([text]).size;
  return [
    html("code", {}, foreign(text || (base64 ? `base64 ${base64}` : "(empty)")), length < size && "…"),
    length < size && html("p", { class: "note" }, prose(`That is its first ${count(length, "byte")}. 'saltline dead show ${id}' prints it whole.`)),
  ];
}

function reason([kind, letters]) {
  const [last] = letters;
  return html("details", { "data-key": kind },
    html("summary", {}, foreign(last.reason), html("span", { class: "chip" }, `${letters.length}×`)),
    html("div", {},
      html("p", { class: "note" }, `The latest is ${last.id}, received ${ago(last.received)}`, last.source && [" from ", foreign(last.source)], `, of ${bytes(last.size)}:`),
      payload(last)));
}

export function showLetters({ value: letters, error }) {
  if (error) return render(byId("dead"), failed("Cannot read the dead letters", error));
  if (letters.length === 0) return render(byId("dead"), empty("None", "A record that cannot be stored is kept here with its reason."));
  const kinds = [...Map.groupBy(letters, kindOf)];
  render(byId("dead"),
    html("div", { class: "scroll" }, kinds.map(reason)),
    html("p", { class: "note" }, `The latest ${whole(letters.length)}, of ${count(kinds.length, "kind")}. `, html("code", {}, "saltline dead list"), " shows all, and ",
      html("code", {}, "saltline dead replay"), " retries."));
}
