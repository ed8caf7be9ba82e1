// Sends the question, and shows the server's progress and its answer.
import { $, clock, element, request, send, setText } from "../shared/common.js";
import { offerCorrection, withdrawCorrection } from "./correction.js";
import { answerFrom, clearEvidence, counted, dateAt, recordedNote, showChecked, showEvents, showSearches, watch } from "./evidence.js";
import { showGallery } from "./gallery.js";

const MODES = {
  ask: { action: "Ask", label: "Your question", example: "What do you want to know?" },
  find: { action: "Find", label: "The event to find", example: "Describe it, such as “a person falls”" },
};
const LONG_ANSWER = 90;
const SLOW_MS = 8000;
const form = $("asking");
let videos = new Set();
let takesCorrections = false;
let running = null; // The AbortController of the request under way.

function showMode() {
  const { action, label, example } = MODES[form.mode.value];
  Object.assign($("text"), { ariaLabel: label, placeholder: example });
  $("go").textContent = action;
  $("choices").hidden = form.mode.value !== "ask";
}

function listVideos(names) {
  videos = new Set(names);
  const folders = new Map([["", []]]);
  for (const name of names) {
    const folder = name.slice(0, name.lastIndexOf("/") + 1);
    if (!folders.has(folder)) folders.set(folder, []);
    folders.get(folder).push(new Option(name, name));
  }
  const group = ([folder, options]) =>
    folder ? element("optgroup", { label: folder }, new Option(`Everything in ${folder}`, folder), ...options) : options;
  const everything = names.length === 1 ? [] : [new Option(`All ${counted(names.length, "video")}`, ".")];
  $("footage").replaceChildren(...everything, ...[...folders].flatMap(group));
  if (names.length === 1) $("footage").value = names[0];
  if (!names.length) setText("failure", "There are no videos in the server's folder yet.");
}

const chosenVideo = () => (videos.has($("footage").value) ? $("footage").value : null);

// The server's events, each as it arrives.
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = (text + part.value).split("\n");
    text = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
  }
}

const unread = (skipped) => (skipped.length ? `These could not be read: ${skipped.map(({ video }) => video).join(", ")}.` : "");

function showAnswer(text, ...notes) {
  $("answer").className = text.length > LONG_ANSWER ? "long" : "";
  setText("answer", text);
  setText("source", notes.filter(Boolean).join(" "));
}

// A scan's answer gives seconds, and the player shows minutes and hours.
const withClocks = (answer) => answer?.replace(/([\d.]+)-([\d.]+)(?: s)?/g, (_, start, end) => `${clock(+start)} to ${clock(+end)}`);

function onAnswer({ answer, video, model, searched_s, preview_s, events_s, skipped }, { question, options }) {
  if (events_s?.length) {
    const events = events_s.map(([start_s, end_s]) =>
      ({ video, start_s, end_s, best_s: (start_s + end_s) / 2, time_of_day: dateAt(start_s) }));
    clearEvidence();
    showEvents(events.sort((one, other) => one.start_s - other.start_s), false);
  }
  const chosen = answer?.length === 1 ? options[answer.charCodeAt(0) - "A".charCodeAt(0)] : undefined;
  const moments = counted(new Set([...searched_s, ...preview_s]).size, "moment");
  showAnswer(
    (chosen ?? (events_s ? withClocks(answer) : answer)) || "No answer",
    answer ? `From ${moments} of ${video}${recordedNote()}. It can be wrong, so check them.`
      : "The model did not reach one. Try other words, or give it answers to choose from.",
    unread(skipped),
  );
  return { video, question, options, model, wrong_answer: chosen ?? answer };
}

function onFinding(finding, { event }) {
  const { events, unverified, skipped, model } = finding;
  const among = new Set(events.map(({ video }) => video)).size;
  const found = events.length === 1 ? "Found once" : `Found ${events.length} times`;
  showAnswer(
    events.length ? found + (among > 1 ? `, in ${among} videos` : "") : "Not found",
    events.length ? "Choose a moment to watch it. It can miss things, or be wrong." : "It can miss things. Other words may help.",
    unverified.length && `It stopped with ${counted(unverified.length, "likely moment")} unchecked.`,
    unread(skipped),
  );
  showEvents(events, !chosenVideo());
  return { question: event, model, events };
}

async function follow(mode, body, signal) {
  for await (const event of eventsOf(await send(`v1/${mode}`, { ...body, stream: true }, signal))) {
    if (event.error) throw new Error(event.error.message);
    if (event.type === "result") return (mode === "ask" ? onAnswer : onFinding)(event, body);
    if (event.type === "indexing") {
      setText("progress", `Reading ${event.video} for the first time (video ${event.videos_done + 1} of ${event.videos})…`);
    } else if (event.type === "video") {
      answerFrom(event);
      setText("progress", `Looking through ${event.video}…`);
    } else if (event.type === "searches") {
      showSearches(event);
      setText("progress", event.searches.length ? "Looking at what it found…" : "Deciding where to look…");
    } else if (event.type === "checked") {
      showChecked(event);
      const place = event.videos > 1 ? ` (video ${Math.min(event.videos_done + 1, event.videos)} of ${event.videos})` : "";
      setText("progress", `Checking likely moments in ${event.video}${place}…`);
    }
  }
  throw new Error("The connection was lost before the answer came. Please try again.");
}

function setRunning(controller) {
  running?.abort();
  running = controller;
  const focused = document.activeElement;
  [$("go").hidden, $("stop").hidden] = [Boolean(running), !running];
  if (focused.hidden) $("text").focus();
  setText("progress", running ? "Looking…" : "");
}

function clear() {
  setRunning(null);
  for (const id of ["asked", "answer", "source", "failure", "model"]) setText(id, "");
  $("welcome").hidden = false;
  withdrawCorrection();
  clearEvidence();
  watch(chosenVideo());
}

function choose(video) {
  $("footage").value = video;
  clear();
  $("text").focus();
}

function explain(error) {
  if (error.status === 401) location.reload(); // The server has restarted, and asks for the key again.
  setText("failure", error.status === 429 ? "The server is busy. Please try again in a moment." : error.message);
}

async function submit(event) {
  event.preventDefault();
  const [mode, text, video] = [form.mode.value, $("text").value.trim(), $("footage").value];
  const listed = $("choices").open ? $("options").value.split("\n") : [];
  const options = listed.map((line) => line.trim()).filter(Boolean);
  if (!text) return;
  if (matchMedia("(pointer: coarse)").matches) $("text").blur(); // A phone's keyboard would cover the answer.
  clear();
  $("welcome").hidden = true;
  setText("asked", text);
  const controller = new AbortController();
  setRunning(controller);
  const slow = setTimeout(() => {
    if (running === controller) setText("source", "The first look at a video can take minutes. Later ones are quicker.");
  }, SLOW_MS);
  try {
    const body = mode === "ask" ? { video, question: text, options } : { video, event: text };
    const result = await follow(mode, body, controller.signal);
    setText("model", `Model: ${result.model}`);
    if (takesCorrections) offerCorrection(result);
  } catch (error) {
    if (running !== controller) return;
    setText("source", "");
    explain(error);
  } finally {
    clearTimeout(slow);
    if (running === controller) setRunning(null);
  }
}

form.onsubmit = submit;
$("modes").onchange = showMode;
$("footage").onchange = clear;
$("stop").onclick = () => {
  setRunning(null);
  setText("source", "Stopped.");
};
history.replaceState(null, "", location.pathname); // A link may end in the key.
showMode();
try {
  const [list, status] = await Promise.all([request("v1/videos"), request("v1/status")]);
  takesCorrections = status.takes_corrections;
  listVideos(list.videos);
  watch(chosenVideo());
  if (!chosenVideo()) showGallery(list.videos, choose);
} catch (error) {
  explain(error);
}
