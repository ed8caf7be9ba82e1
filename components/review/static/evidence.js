// What the review page adds to the player: a question's evidence, its subtitles, and the search.
import { $, clock, element, request, setText } from "./common.js";
import * as player from "./player.js";

const SPEEDS = [1, 2, 4, 0.5];
let question = null;
let [evidence, cues, hits, spanLanes] = [[], [], [], []];
let [evidenceAt, hitAt, speedAt] = [-1, -1, 0];

export async function show(next) {
  if (next?.key === question?.key) return;
  question = next;
  player.pause();
  if (!next) return;
  [evidence, cues, evidenceAt, spanLanes] = [next.evidence_s, [], -1, []];
  player.load(next.media);
  $("query").value = "";
  showHits([], "");
  nextEvidence();
  try {
    if (next.subtitles) {
      const lines = await request(`media/${next.key}/subtitles`);
      if (question === next) cues = lines;
    }
    if (next.key_frames.length) {
      const times = (await request(`media/${next.key}/timeline`)).key_times_s;
      if (question !== next) return;
      evidence = [...evidence, ...times.map((time) => [time, time])];
      drawMarks();
      if (evidenceAt < 0) nextEvidence();
    }
  } catch (error) {
    if (question === next) player.showFailure(error);
  }
}

function nextEvidence() {
  if (!evidence.length) return;
  evidenceAt = (evidenceAt + 1) % evidence.length;
  player.seekFrame(evidence[evidenceAt][0]);
}

export function nextHit(by) {
  if (hits.length) goToHit((hitAt + by + hits.length) % hits.length);
}

function goToHit(at) {
  hitAt = at;
  player.seekFrame(hits[at].time_s);
}

function showHits(found, note) {
  [hits, hitAt] = [found, -1];
  $("search-note").textContent = note;
  const button = ({ src, time_s }, at) =>
    element("button", { onclick: () => goToHit(at) }, element("img", { src, alt: "" }), clock(time_s));
  $("hits").replaceChildren(...found.map(button));
  drawMarks();
}

export async function search() {
  const asked = question;
  showHits([], "Searching… The first search of a video indexes it, which can take minutes.");
  try {
    const found = await request(`media/${asked.media}/search`, { query: $("query").value });
    if (asked !== question) return;
    showHits(found, "");
    if (found.length) goToHit(Math.max(found.findIndex((hit) => hit.best), 0));
  } catch (error) {
    if (asked === question) showHits([], error.message);
  }
}

// The spans as the reviewer has them now, in a lane over those of the label.
export function showSpans(spans, window) {
  spanLanes = [{ title: "Your spans", window, spans }];
  drawMarks();
}

function drawMarks() {
  const searched = hits.length ? [{ frames: hits.map((hit) => [hit.time_s]) }] : [];
  player.draw({ evidence, lanes: [...spanLanes, ...searched] });
  $("evidence").disabled = !evidence.length;
}

player.onTick((time) => {
  hits.forEach((hit, at) => ($("hits").children[at].ariaCurrent = Math.abs(hit.time_s - time) < 0.5));
  const spoken = cues.filter(([start, end]) => start <= time && time < end);
  setText("caption", spoken.map((cue) => cue[2]).join("\n"));
});
$("evidence").onclick = nextEvidence;
$("speed").onclick = () => {
  speedAt = (speedAt + 1) % SPEEDS.length;
  player.setSpeed(SPEEDS[speedAt]);
  setText("speed-text", `${SPEEDS[speedAt]}×`);
};
