// The player of the review page and of the deployed page. It drives the elements #screen, #video,
// #still, #video-note, #marks, #seek, #play, #play-text and #clock, and reads media/ID/... .
import { $, clock, request, setText } from "./common.js";
import { Strips } from "./strips.js";
import { timeline } from "./timeline.js";

const CLOCK_SLACK_S = 0.125;
const LANE_PX = 20;
const video = $("video");
const listeners = [];
let source = video;
let media = null;
let wanted = null; // Where to go once the video's length is known.
let sought = 0; // Where it was last sent.
let playWhenReady = false;
let speed = 1;
let decoding = false;
let failure = null;
let marks = {};
let drawnFor = null; // The length that the marks were last drawn for.

export const length = () => (Number.isFinite(source.duration) ? source.duration : 0);
export const time = () => wanted ?? source.currentTime;
export const onTick = (listener) => listeners.push(listener);
export const setSpeed = (rate) => (speed = rate);
export const showFailure = (error) => (failure = error);

// `id` is as it stands in the address, and null empties the player.
export function load(id) {
  if (id === media) return;
  pause();
  [media, source, decoding, failure, wanted, sought] = [id, video, false, null, null, 0];
  [video.hidden, $("still").hidden] = [false, true];
  draw({});
  if (!id) return unloadVideo();
  video.src = `media/${id}/video`;
  checkClock();
}

// Takes what `timeline` does, but for the length.
export function draw(next) {
  [marks, drawnFor] = [next, null];
}

function unloadVideo() {
  video.removeAttribute("src");
  video.load();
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
  [decoding, wanted] = [true, time()];
  playWhenReady ||= !video.paused;
  unloadVideo();
  try {
    const facts = await request(`media/${asked}/timeline`);
    if (asked !== media) return;
    source = new Strips(media, facts, $("still"), onError);
    $("still").removeAttribute("src");
    [video.hidden, $("still").hidden] = [true, false];
  } catch (error) {
    if (onError(error)) decoding = false;
  }
}

export function seek(seconds) {
  sought = Math.max(seconds, 0);
  wanted = length() ? null : sought;
  if (length()) source.currentTime = Math.min(sought, length());
}

// Rounding must not land on the frame before.
export const seekFrame = (seconds) => seek(seconds + 0.001);
export const step = (seconds) => seek(time() + seconds);

export function play() {
  playWhenReady = !length();
  if (length()) source.play().catch(() => {});
}

export function pause() {
  playWhenReady = false;
  source.pause();
}

export const toggle = () => (source.paused ? play() : pause());

let lastTick = performance.now();
function tick() {
  const now = performance.now();
  if (wanted !== null && length()) seek(wanted);
  if (playWhenReady) play();
  if (source.playbackRate !== speed) source.playbackRate = speed;
  source.tick?.(Math.min(now - lastTick, 100) / 1000);
  lastTick = now;
  if (drawnFor !== length()) {
    drawnFor = length();
    $("marks").replaceChildren(drawnFor ? timeline({ ...marks, length_s: drawnFor }, LANE_PX) : "");
  }
  const seconds = source.currentTime;
  Object.assign($("seek"), { max: length(), value: seconds, ariaValueText: clock(seconds) });
  $("marks").style.setProperty("--played", `${(100 * seconds) / (length() || 1)}%`);
  setText("clock", `${clock(seconds)} / ${clock(length())}`);
  setText("play-text", source.paused ? "Play" : "Pause");
  const waiting = source === video || source.seeking;
  const mode = waiting ? "Decoding…" : "Decoded by the server, without sound";
  setText("video-note", failure?.message ?? (decoding ? mode : ""));
  for (const listener of listeners) listener(seconds);
}
setInterval(tick, 40);

video.onerror = decodeOnServer;
// Without the codec, a browser may play the sound alone. A live recording may state no length.
video.onloadedmetadata = () => (video.videoWidth && length()) || decodeOnServer();
$("screen").onclick = $("play").onclick = toggle;
$("seek").oninput = () => seek($("seek").valueAsNumber);
$("marks").onclick = ({ target, clientX }) => {
  const { left, width } = $("marks").getBoundingClientRect();
  if (!target.matches(".frame, .span")) return seek((length() * (clientX - left)) / width);
  seekFrame(Number(target.dataset.time));
  play();
};
