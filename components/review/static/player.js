// The video, its timeline, and the search of it.
import { $, clock, element, request } from "./common.js";
import { Strips } from "./strips.js";

const SPEEDS = [1, 2, 4, 0.5];
const CLOCK_SLACK_S = 0.125;
const video = $("video");
let source = video;
let media = null;
let question = null;
let [evidence, cues, hits] = [[], [], []];
let [evidenceAt, hitAt, speedAt] = [-1, -1, 0];
let wanted = null; // Where to go once the video's length is known.
let sought = 0; // Where it was last sent.
let decoding = false;
let failure = null;
let marksFor = null;

const length = () => (Number.isFinite(source.duration) ? source.duration : 0);

export async function show(next) {
  if (next?.key === question?.key) return;
  question = next;
  if (!next) return source.pause();
  [evidence, cues, evidenceAt, marksFor] = [next.evidence_s, [], -1, null];
  if (next.media !== media) {
    [media, source, decoding, failure, wanted, sought] = [next.media, video, false, null, null, 0];
    [video.hidden, $("still").hidden] = [false, true];
    video.src = `media/${media}/video`;
    checkClock();
  }
  $("query").value = "";
  showHits([], "");
  source.pause();
  nextEvidence();
  try {
    if (next.subtitles) {
      const lines = await request(`media/${next.key}/subtitles`);
      if (question === next) cues = lines;
    }
    if (next.key_frames.length) {
      const times = (await request(`media/${next.key}/timeline`)).key_times_s;
      if (question !== next) return;
      [evidence, marksFor] = [[...evidence, ...times.map((time) => [time, time])], null];
      if (evidenceAt < 0) nextEvidence();
    }
  } catch (error) {
    if (question === next) failure = error;
  }
}

// Where a file's timestamps do not start at zero, a browser may show them raw, and then cannot
// reach the video's end. The server's times are those of search and of the labels.
async function checkClock() {
  const asked = media;
  try {
    const { origin_s } = await request(`media/${asked}/timeline`);
    if (asked !== media || Math.abs(origin_s) <= CLOCK_SLACK_S) return;
    wanted = sought;
    decodeOnServer();
  } catch (error) {
    if (asked === media) failure = error;
  }
}

export async function decodeOnServer() {
  if (decoding || !media) return;
  const asked = media;
  const onError = (error) => asked === media && (failure = error);
  [decoding, wanted] = [true, wanted ?? video.currentTime];
  video.removeAttribute("src");
  video.load();
  try {
    const timeline = await request(`media/${asked}/timeline`);
    if (asked !== media) return;
    source = new Strips(media, timeline, $("still"), onError);
    $("still").removeAttribute("src");
    [video.hidden, $("still").hidden] = [true, false];
  } catch (error) {
    if (onError(error)) decoding = false;
  }
}

export function seek(time) {
  sought = Math.max(time, 0);
  wanted = length() ? null : sought;
  if (length()) source.currentTime = Math.min(sought, length());
}

export const step = (seconds) => seek((wanted ?? source.currentTime) + seconds);
export const toggle = () => (source.paused ? source.play().catch(() => {}) : source.pause());

function nextEvidence() {
  if (!evidence.length) return;
  evidenceAt = (evidenceAt + 1) % evidence.length;
  seek(evidence[evidenceAt][0] + 0.001); // Rounding must not land on the frame before.
}

export function nextHit(by) {
  if (hits.length) goToHit((hitAt + by + hits.length) % hits.length);
}

function goToHit(at) {
  hitAt = at;
  seek(hits[at].time_s + 0.001);
}

function showHits(found, note) {
  [hits, hitAt, marksFor] = [found, -1, null];
  $("search-note").textContent = note;
  const button = ({ src, time_s }, at) =>
    element("button", { onclick: () => goToHit(at) }, element("img", { src, alt: "" }), clock(time_s));
  $("hits").replaceChildren(...found.map(button));
}

export async function search() {
  const asked = question;
  showHits([], "Searching… The first search of a video indexes it, which can take minutes.");
  try {
    const found = await request(`media/${media}/search`, { query: $("query").value });
    if (asked !== question) return;
    showHits(found, "");
    if (found.length) goToHit(Math.max(found.findIndex((hit) => hit.best), 0));
  } catch (error) {
    if (asked === question) showHits([], error.message);
  }
}

function drawMarks() {
  const mark = (className, start, end) => {
    const node = element("i", { className });
    node.style.left = `${Math.min(100, (100 * start) / length())}%`;
    node.style.width = `${(100 * Math.max(Math.min(end, length()) - start, 0)) / length()}%`;
    return node;
  };
  $("marks").replaceChildren(
    ...evidence.map(([start, end]) => mark("evidence", start, end)),
    ...hits.map(({ time_s }) => mark("hit", time_s, time_s)),
  );
  $("evidence").disabled = !evidence.length;
}

function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

let lastTick = performance.now();
function tick() {
  const now = performance.now();
  if (wanted !== null && length()) seek(wanted);
  if (source.playbackRate !== SPEEDS[speedAt]) source.playbackRate = SPEEDS[speedAt];
  source.tick?.(Math.min(now - lastTick, 100) / 1000);
  lastTick = now;
  if (marksFor !== length()) drawMarks();
  marksFor = length();
  const time = source.currentTime;
  Object.assign($("seek"), { max: length(), value: time });
  setText("clock", `${clock(time)} / ${clock(length())}`);
  setText("play-text", source.paused ? "Play" : "Pause");
  setText("speed-text", `${SPEEDS[speedAt]}×`);
  hits.forEach((hit, at) => ($("hits").children[at].ariaCurrent = Math.abs(hit.time_s - time) < 0.5));
  const spoken = cues.filter(([start, end]) => start <= time && time < end);
  setText("caption", spoken.map((cue) => cue[2]).join("\n"));
  const waiting = source === video || source.seeking;
  const mode = waiting ? "Decoding…" : "Decoded by the server, without sound";
  setText("video-note", failure?.message ?? (decoding ? mode : ""));
}
setInterval(tick, 40);

video.onerror = decodeOnServer;
// Without the codec, a browser may play the sound alone. A live recording may state no length.
video.onloadedmetadata = () => (video.videoWidth && length()) || decodeOnServer();
$("screen").onclick = $("play").onclick = toggle;
$("evidence").onclick = nextEvidence;
$("speed").onclick = () => (speedAt = (speedAt + 1) % SPEEDS.length);
$("seek").oninput = () => seek($("seek").valueAsNumber);
