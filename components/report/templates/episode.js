// Draws questions and episodes from the records of episode_view.py. Strings only ever become text
// nodes or attribute values. `timeline` and `clock` are those of review/static/timeline.js.

const report = JSON.parse(document.getElementById("records").textContent);
const UNREADABLE = -1;
let pictures;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const text = (words, kind = "") => html("span", { class: `text ${kind}`, dir: "auto" }, words);
const badge = (flag) => flag && html("span", { class: `badge ${flag}` }, flag);
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const searchesOf = (run) => run.turns.flatMap((turn) => turn.calls).filter((call) => call.frames);

function episodeTimeline(run) {
  const lanes = searchesOf(run).map(({ text: title, window, frames }, index, all) =>
    ({ label: all.length > 1 && String(index + 1), title, window, frames }));
  if (run.found) lanes.push({ title: "Found", spans: run.found });
  const [from_s, length_s] = run.window_s ?? [0, run.length_s];
  return timeline({ from_s, length_s, preview: report.previews[run.preview], evidence: run.evidence, lanes });
}

function thumbnail([seconds, hit, number, caption]) {
  pictures ??= document.getElementById("pictures").textContent.split(" ");
  const picture = number === UNREADABLE
    ? html("div", { class: "lost" }, "unreadable")
    : html("img", { src: `data:image/webp;base64,${pictures[number]}`, alt: `Frame at ${clock(seconds, 1)}` });
  return html("figure", { class: hit ? "hit" : "", title: clock(seconds, 1) },
    picture, html("figcaption", {}, frameTime([seconds, hit]), caption && html("q", {}, caption)));
}

// In seconds, as the calls above them are.
const frameTime = ([seconds, hit]) => `${seconds.toFixed(1)} s${hit ? " · evidence" : ""}`;

function strip(frames) {
  const bare = frames.filter((frame) => frame.length < 3);
  const shown = frames.filter((frame) => frame.length >= 3);
  return [
    html("div", { class: shown.length > 6 ? "strip" : "strip few" }, shown.map(thumbnail)),
    bare.length > 0 && html("p", { class: "times small quiet" }, "No thumbnail:",
      bare.map((frame) => html("span", { class: frame[1] ? "hit" : "" }, frameTime(frame)))),
  ];
}

function rewardTerms(terms) {
  const weights = report.rewards;
  const total = terms.reduce((sum, value, index) => sum + value * weights[index][1], 0);
  const rounded = (value) => String(+value.toFixed(3));
  return html("span", { class: "chips rewards" },
    weights.map(([name, weight], index) =>
      html("span", { class: terms[index] ? "earned" : "" }, `${name.replaceAll("_", " ")} `,
        html("b", {}, rounded(terms[index])), weight !== 1 && ` × ${weight}`)),
    html("span", { class: "total" }, "total ", html("b", {}, rounded(total))));
}

function steps(run) {
  const row = (name, ...content) => [html("dt", {}, name), html("dd", {}, content)];
  const aside = (words) => html("span", { class: "quiet small" }, ` ${words}`);
  const previewed = report.previews[run.preview].length;
  let searches = 0;
  return html("dl", {},
    previewed > 0 && row("Preview",
      run.glimpse.length < previewed && aside(`${run.glimpse.length} of ${counted(previewed, "frame")}`),
      strip(run.glimpse)),
    run.turns.map((turn) => [
      turn.thought && row("Thought", text(turn.thought, "thought")),
      turn.raw !== undefined && row("No action", html("code", {}, text(turn.raw || "(empty)"))),
      turn.calls.map((call) => row(call.frames ? `Search ${++searches}` : "Not run",
        html("code", {}, call.text),
        call.error && html("p", { class: "alarm" }, call.error),
        call.told && html("p", {}, text(call.told)),
        call.frames && strip(call.frames))),
      turn.stopped && row("Stopped", text(turn.stopped, "alarm")),
    ]),
    run.answer !== undefined && row("Answer", html("b", {}, text(run.answer)), " ", badge(run.verdict)),
    run.reanswer !== undefined && row("Re-answer", text(run.reanswer), " ", badge(run.reanswer_verdict),
      aside("from the searched frames alone")),
    run.error && row("Error", text(run.error, "alarm")),
    run.rewards && row("Reward", rewardTerms(run.rewards)),
    run.judged && row("Judge", aside(run.judged)),
  );
}

function evidenceText(reached, needed) {
  if (reached === needed) return "evidence found";
  return reached ? `evidence missed (reached ${reached} of ${needed})` : "evidence missed";
}

function eventsText({ found, true_events }) {
  const hits = found.filter((span) => span[2] === "hit").length;
  return [true_events > 0 && `found ${hits} of ${true_events}`, found.length > hits && counted(found.length - hits, "false alarm")];
}

function episodeRow(run, open) {
  const searches = searchesOf(run);
  const facts = run.frames > 0 && [
    searches.length ? counted(searches.length, "search", "searches") : "no search",
    counted(run.frames, "frame"),
    ...(run.found ? eventsText(run) : [run.reached && evidenceText(...run.reached)]),
  ].filter((fact) => fact).join(" · ");
  const name = report.models[run.model];
  const row = html("details", { class: `episode ${run.flags.join(" ")}`, "data-model": name },
    html("summary", {},
      html("b", { class: `model c${run.model % 8}`, title: name }, html("i", { class: "dot" }), name),
      html("span", { class: "outcome" },
        html("span", { class: "said" }, badge(run.verdict),
          run.answer ?? run.error ?? `no answer: ${run.stop_reason.replaceAll("_", " ")}`),
        html("span", { class: "small quiet" }, facts),
        html("span", {}, ["incomplete", "inconsistent"].filter((flag) => run.flags.includes(flag)).map(badge))),
      (run.frames > 0 || run.turns.length > 0) && episodeTimeline(run)));
  const fill = () => row.open && row.children.length === 1 && row.append(steps(run));
  row.addEventListener("toggle", fill);
  row.open = open;
  fill();
  return row;
}

function questionCard(question, runs, isOpen) {
  const options = question.options.map(([letter, words]) =>
    html("span", { class: letter === question.answer ? "reference" : "", dir: "auto" },
      `${letter}. ${words}`, letter === question.answer && " ✓"));
  return html("article", { class: "card question" },
    html("header", {},
      html("h3", {}, text(question.text)),
      html("p", { class: "small quiet" }, question.facts.join(" · ")),
      html("p", { class: "chips" }, options.length ? options
        : question.answer !== undefined && html("span", { class: "reference" }, `Reference: ${question.answer}`))),
    runs.map((run) => episodeRow(run, isOpen(run))));
}
