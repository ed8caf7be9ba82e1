// The moments that an answer rests on, as pictures and on the player's timeline.
import { $, clock, element, setText } from "../shared/common.js";
import * as player from "../shared/player.js";

const MANY_MOMENTS = 6;
const PREVIEW_SHOWN = 24;
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const TIME_OF_DAY = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const marks = new Map(); // By video, what its timeline shows.
let watched = null;
let searchesShown = 0;
let recordedAt = null; // When the video that is being asked about begins, if it says.

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const watchedVideo = () => watched;

export function watch(video) {
  watched = video;
  $("viewer").className = video ? "" : "empty";
  setText("playing", video ?? "");
  player.load(video && encodeURIComponent(video));
  player.draw(marks.get(video) ?? {});
}

export function answerFrom({ video, recorded_at }) {
  recordedAt = recorded_at && new Date(recorded_at);
  watch(video);
}

export const dateAt = (time_s) => recordedAt && new Date(+recordedAt + 1000 * time_s);
export const recordedNote = () => (recordedAt ? `, which begins ${WHEN.format(recordedAt)}` : "");

export function clearEvidence() {
  marks.clear();
  searchesShown = 0;
  $("evidence").replaceChildren();
}

// A picture that plays the video from `start_s`.
function moment(video, start_s, picture_s, label, ...notes) {
  const src = `media/${encodeURIComponent(video)}/frame?time_s=${picture_s}`;
  const button = element("button", { ariaLabel: [`Play from ${label}`, ...notes].join(", ") },
    element("img", { loading: "lazy", src, alt: "" }),
    element("span", { className: "time" }, label),
    ...notes.map((note) => element("span", { className: "quiet" }, note)));
  button.onclick = () => {
    for (const other of $("evidence").querySelectorAll("button")) other.ariaCurrent = other === button;
    watch(video);
    player.seekFrame(start_s);
    player.play();
    $("viewer").scrollIntoView({ block: "nearest" });
  };
  return button;
}

function step(heading, note, moments) {
  return element("div", { className: "step" },
    element("h3", {}, ...heading),
    note ? element("p", { className: "quiet small", dir: "auto" }, note) : "",
    element("div", { className: moments.length > MANY_MOMENTS ? "moments many" : "moments" }, ...moments));
}

const frames = (times_s) =>
  [...new Set(times_s)].map((time) => moment(watched, time, time, clock(time), ...(recordedAt ? [TIME_OF_DAY.format(dateAt(time))] : [])));

function describe({ query, window_s }, duration_s) {
  const part = window_s && window_s[1] - window_s[0] < duration_s - 1;
  const where = part ? ` from ${clock(window_s[0])} to ${clock(window_s[1])}` : "";
  if (query) return `Searched for “${query.replaceAll(" | ", ", or ")}”${where}`;
  return query === undefined ? "Moments that match the question" : `Looked${where || " through the video"}`;
}

// Each event repeats the earlier searches, whose pictures stay as they are.
export function showSearches({ duration_s, preview_s, searches }) {
  const isOnlyOpening = searches.length === 1 && searches[0].query === undefined;
  if (preview_s.length && !marks.has(watched)) {
    const stride = Math.ceil(preview_s.length / PREVIEW_SHOWN);
    const some = preview_s.filter((_, index) => index % stride === 0);
    const note = stride > 1 && `${some.length} of the ${preview_s.length} moments that it saw`;
    $("evidence").append(Object.assign(step(["A first look over the video"], note, frames(some)), { id: "preview" }));
  }
  for (const search of searches.slice(searchesShown)) {
    searchesShown += 1;
    const number = isOnlyOpening ? "" : element("span", { className: "number" }, String(searchesShown));
    const note = search.times_s.length ? search.thought : "It found nothing.";
    $("evidence").insertBefore(step([number, describe(search, duration_s)], note, frames(search.times_s)), $("preview"));
    if (search.times_s.length && !$("evidence").querySelector("[aria-current=true]")) player.seekFrame(search.times_s[0]);
  }
  const lanes = searches.map(({ query, window_s, times_s }, index) =>
    ({ label: !isOnlyOpening && String(index + 1), title: query || undefined, window: window_s, frames: times_s.map((time) => [time]) }));
  marks.set(watched, { preview: preview_s, lanes });
  watch(watched);
}

export function showChecked({ video, checked }) {
  if (!checked.length) return;
  const earlier = marks.get(video)?.lanes[0].frames ?? [];
  marks.set(video, { lanes: [{ frames: [...earlier, ...checked.map(([time, chance]) => [time, chance >= 0.5])] }] });
  watch(video);
}

export function showEvents(events, withNames) {
  // The moments that were checked give way to what was found, and stay as ticks.
  const checked = (video) => marks.get(video)?.lanes[0].frames.map(([time]) => time);
  for (const video of new Set([...marks.keys(), ...events.map((event) => event.video)])) {
    const spans = events.filter((event) => event.video === video).map(({ start_s, end_s }) => [start_s, end_s, "hit"]);
    marks.set(video, { preview: checked(video), lanes: [{ title: "Found", spans }] });
  }
  watch(events[0]?.video ?? watched);
  if (!events.length) return;
  player.seekFrame(events[0].best_s);
  const moments = events.map(({ video, start_s, end_s, best_s, time_of_day }) => {
    const notes = [withNames && video, time_of_day && WHEN.format(new Date(time_of_day))].filter(Boolean);
    return moment(video, start_s, best_s, `${clock(start_s)} to ${clock(end_s)}`, ...notes);
  });
  $("evidence").append(step(["When it happens"], "", moments));
}
