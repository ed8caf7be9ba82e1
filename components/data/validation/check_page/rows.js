"use strict";
const PAGE = 100;
const [data, body, search, showing, previous, next] = [
  "entries", "rows", "search", "showing", "previous", "next",
].map((id) => document.getElementById(id));
// Each entry is [index of its reason's button, row, id, question, cause].
const entries = JSON.parse(data.textContent);
const reasons = [...document.querySelectorAll("[data-reason]")];
let chosen = null;
let matching = entries;
let start = 0;

function cell(row, text, below, style = "quiet") {
  const element = row.insertCell();
  element.textContent = text;
  if (below) {
    const line = element.appendChild(document.createElement("div"));
    line.textContent = below;
    line.className = style;
  }
}

function draw() {
  const page = matching.slice(start, start + PAGE);
  body.replaceChildren();
  for (const [kind, origin, id, question, cause] of page) {
    const row = body.insertRow();
    const { reason, severity } = reasons[kind].dataset;
    cell(row, origin, id);
    cell(row, reason, severity, severity);
    cell(row, cause);
    cell(row, question);
  }
  const [first, last, all] = [start + 1, start + page.length, matching.length].map((number) =>
    number.toLocaleString("en"),
  );
  showing.textContent = page.length ? `${first} to ${last} of ${all}` : "Nothing matches";
  previous.disabled = start === 0;
  next.disabled = start + PAGE >= matching.length;
}

function filter() {
  const words = search.value.trim().toLowerCase();
  matching = entries.filter(
    ([kind, ...texts]) =>
      (chosen === null || kind === chosen) &&
      (!words || [reasons[kind].dataset.reason, ...texts].join("\n").toLowerCase().includes(words)),
  );
  reasons.forEach((button, kind) => button.setAttribute("aria-pressed", kind === chosen));
  start = 0;
  draw();
}

reasons.forEach((button, kind) =>
  button.addEventListener("click", () => {
    chosen = chosen === kind ? null : kind;
    filter();
  }),
);
search.addEventListener("input", filter);
for (const [button, step] of [[previous, -PAGE], [next, PAGE]]) {
  button.addEventListener("click", () => {
    start += step;
    draw();
  });
}
draw();
