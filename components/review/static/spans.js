// The spans of an event question, which a reviewer moves, adds and removes.
import { $, clock, element } from "./common.js";
import { showSpans } from "./evidence.js";
import * as player from "./player.js";

const AROUND_S = 5; // How far an edge can be dragged in one go, at the least.
const NEW_SPAN_S = 2;
const EDGES = ["Start", "End"];
let spans = [];
let window_s = null;

export const written = () => spans.map(([start, end]) => `${start}-${end}`).join("; ") || "none";

export function show(events) {
  $("spans").hidden = !events;
  if (!events) return;
  [spans, window_s] = [events.spans_s.map((span) => [...span]), events.window_s];
  $("stretch").textContent = window_s
    ? `Mark every time that this happens from ${clock(window_s[0])} to ${clock(window_s[1])}.`
    : "Mark every time that this happens in the video.";
  if (window_s && !spans.length) player.seek(window_s[0]);
  draw();
}

function bounded(seconds) {
  const [first, last] = window_s ?? [0, player.length() || Infinity];
  return Math.min(Math.max(Math.round(seconds * 10) / 10, first), last);
}

// An edge that passes the other one takes it along.
function move(span, edge, seconds) {
  span[edge] = bounded(seconds);
  if (span[0] > span[1]) span[1 - edge] = span[edge];
}

function secondsOf(typed) {
  const parts = typed.trim().replace(",", ".").split(":");
  const valid = parts.length <= 3 && parts.every((part) => /^\d+(\.\d*)?$/.test(part));
  return valid ? parts.reduce((total, part) => total * 60 + Number(part), 0) : null;
}

function row(span, number) {
  const bar = element("div", { className: "edges" });
  const name = (edge) => `${EDGES[edge]} of span ${number + 1}`;
  const boxes = EDGES.map((_, edge) => element("input", { type: "text", ariaLabel: name(edge), inputMode: "decimal" }));
  const handles = EDGES.map((_, edge) => element("input", { type: "range", step: 0.1, ariaLabel: `Drag: ${name(edge)}` }));
  let min, max;

  function paint(zoom) {
    if (zoom) {
      const around = Math.max(AROUND_S, (span[1] - span[0]) / 2);
      [min, max] = [bounded(span[0] - around), bounded(span[1] + around)];
    }
    span.forEach((seconds, edge) => {
      Object.assign(handles[edge], { min, max, value: seconds });
      Object.assign(boxes[edge], { value: clock(seconds) }).setCustomValidity("");
      bar.style.setProperty(`--edge${edge}`, `${(100 * (seconds - min)) / (max - min || 1)}%`);
    });
    showSpans(spans, window_s);
  }

  function set(edge, seconds, zoom) {
    move(span, edge, seconds);
    player.pause();
    player.seekFrame(span[edge]);
    paint(zoom);
  }

  EDGES.forEach((_, edge) => {
    handles[edge].oninput = () => set(edge, handles[edge].valueAsNumber, false);
    handles[edge].onchange = () => paint(true);
    boxes[edge].oninput = () =>
      boxes[edge].setCustomValidity(secondsOf(boxes[edge].value) === null ? "Write seconds, or MM:SS." : "");
    boxes[edge].onchange = () => boxes[edge].validity.valid && set(edge, secondsOf(boxes[edge].value), true);
  });
  const button = (text, onclick) => element("button", { type: "button", ariaLabel: `${text} span ${number + 1}`, onclick }, text);
  const play = button("Play", () => [player.seekFrame(span[0]), player.play()]);
  const remove = button("Remove", () => [spans.splice(number, 1), draw()]);
  bar.append(...handles);
  paint(true);
  return element("div", { className: "span-row" }, boxes[0], "to", boxes[1], play, remove, bar);
}

function draw() {
  spans.sort((one, other) => one[0] - other[0]);
  $("span-rows").replaceChildren(...spans.map(row));
  $("submit-text").textContent = spans.length ? "Save these spans" : "Save that it never happens";
  $("start-here").disabled = $("end-here").disabled = !spans.length;
  showSpans(spans, window_s);
}

function moveNearest(edge) {
  const now = player.time();
  const distance = ([start, end]) => Math.max(start - now, now - end, 0);
  move(spans.reduce((best, span) => (distance(span) < distance(best) ? span : best)), edge, now);
  draw();
}

$("start-here").onclick = () => moveNearest(0);
$("end-here").onclick = () => moveNearest(1);
$("add-span").onclick = () => {
  spans.push([bounded(player.time()), bounded(bounded(player.time()) + NEW_SPAN_S)]);
  draw();
};
