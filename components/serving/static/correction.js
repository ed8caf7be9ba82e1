// Sends the right answer, with the wrong one, to the review queue.
import { $, clock, element, request, setText } from "../shared/common.js";
import * as player from "../shared/player.js";
import { watchedVideo } from "./evidence.js";

const TIME = String.raw`\d+(?::\d\d?){0,2}(?:\.\d+)?`;
const SPAN = new RegExp(`^(${TIME})\\s*(?:to|[-–])\\s*(${TIME})$`);
const EVIDENCE_S = 1;
let result = null;
let spansFor = null; // The video whose events are being corrected.

export function withdrawCorrection() {
  result = null;
  $("wrong").hidden = true;
  setOpen(false);
  setText("receipt", "");
}

export function offerCorrection(next) {
  result = next;
  $("wrong").hidden = !watchedVideo();
}

function setOpen(open) {
  $("correcting").hidden = !open;
  $("wrong").ariaExpanded = open;
}

const foundSpans = () =>
  result.events
    .filter(({ video }) => video === spansFor)
    .map(({ start_s, end_s }) => `${clock(start_s)} to ${clock(end_s)}`)
    .join(", ");

function open() {
  const { events, options = [], wrong_answer } = result;
  const others = options.filter((option) => option !== wrong_answer);
  spansFor = watchedVideo();
  setText("right-label", events
    ? `When does it really happen in ${spansFor}? Leave this empty if it never does.`
    : "What is the right answer?");
  $("other-options").replaceChildren(
    ...others.map((option) => element("button", { type: "button", onclick: () => sendAnswer(option) }, option)));
  Object.assign($("right"), {
    value: events ? foundSpans() : "",
    required: !events,
    placeholder: events ? "1:05 to 1:12, 3:40 to 3:45" : others.length ? "Something else" : "",
  });
  [$("seen").checked, $("seen-label").hidden] = [false, Boolean(events)];
  setOpen(true);
  ($("other-options").firstChild ?? $("right")).focus();
}

async function post(correction) {
  const sent = result;
  try {
    await request("v1/corrections", { question: sent.question, model: sent.model, ...correction });
    if (sent !== result) return;
    withdrawCorrection();
    setText("failure", "");
    setText("receipt", "Thank you. Once a reviewer confirms it, your answer helps to train the next model.");
    $("receipt").focus();
  } catch (error) {
    if (sent === result) setText("failure", error.message);
  }
}

function sendAnswer(answer) {
  const { video, options, wrong_answer } = result;
  const at = options.findIndex((option) => option.toLowerCase() === answer.toLowerCase());
  const around = [Math.max(player.time() - EVIDENCE_S, 0), Math.min(player.time() + EVIDENCE_S, player.length())];
  const evidence_s = $("seen").checked ? [around.map((time) => +time.toFixed(2))] : [];
  // If no option was right, it becomes an open question.
  post({ video, wrong_answer, evidence_s, ...(at < 0 ? { answer } : { answer: options[at], options }) });
}

function sendSpans(text) {
  const seconds = (time) => time.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
  const parts = text.split(/[,;]/).map((part) => part.trim()).filter(Boolean);
  const events_s = parts.map((part) => SPAN.exec(part)?.slice(1).map(seconds));
  const unread = events_s.findIndex((span) => !span || span[0] > span[1]);
  if (unread >= 0) return setText("failure", `Write “${parts[unread]}” as a start and an end, such as 1:05 to 1:12.`);
  post({ video: spansFor, events_s, wrong_answer: foundSpans() || "none" });
}

$("wrong").onclick = () => ($("correcting").hidden ? open() : setOpen(false));
$("correcting").onsubmit = (event) => {
  event.preventDefault();
  (result.events ? sendSpans : sendAnswer)($("right").value.trim());
};
player.onTick((time) => setText("seen-at", clock(time)));
