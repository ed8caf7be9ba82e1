// The question, and the reviewer's decisions.
import { $, request } from "./common.js";
import * as evidence from "./evidence.js";
import { focusAnswer, listen, MODIFIER } from "./keyboard.js";
import { chosenOption, showOptions } from "./options.js";
import { reportNodes } from "./report.js";
import * as spans from "./spans.js";

let reviewer =
  sessionStorage.reviewer ?? new URLSearchParams(location.search).get("reviewer") ?? localStorage.reviewer;
let second = sessionStorage.second === "true";
let question = null;
let correcting = false;
let busy = false;
let noticeTimer;

function notify(text, kind = "") {
  Object.assign($("notice"), { textContent: text.charAt(0).toUpperCase() + text.slice(1), className: kind });
  clearTimeout(noticeTimer);
  if (text && kind !== "good") $("notice").scrollIntoView({ block: "nearest" });
  if (kind !== "bad") noticeTimer = setTimeout(() => ($("notice").textContent = ""), 4000);
}

// One action at a time: a second key press must not land on a question not yet on screen.
async function act(action) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  notify("");
  try {
    await action().catch(async (error) => {
      if (error.status === 410) await open({});
      throw error;
    });
  } catch (error) {
    notify(error.message, "bad");
  }
  document.body.ariaBusy = busy = false;
}

async function open(where) {
  await render(await request("api/open", { reviewer, second_opinion: second, ...where }));
}

const next = () => open({ after: question?.key });

async function decide(verdict, answer = "") {
  const view = await request("api/decide", { reviewer, key: question.key, verdict, answer });
  const { revealed, events } = view.question;
  if (events && verdict === "answered") {
    return leave(view.question.verdict === "corrected" ? "Spans corrected" : "Spans confirmed", events.removed);
  }
  if (verdict === "answered" && !revealed.agrees && !question.revealed) return render(view);
  const matches = `Your answer matches ${revealed?.with_correction ? "another reviewer’s correction" : "the label"}`;
  const said = {
    answered: revealed?.agrees ? matches : "Your answer stands",
    equivalent: "Label confirmed",
    corrected: "Label corrected",
  }[verdict];
  await leave(said ?? `Marked ${verdict}`, !said || revealed.removed);
}

async function leave(said, removed) {
  notify(`${said}. ${removed ? "The question is removed" : "Kept"}.`, removed ? "" : "good");
  await next();
}

async function render(view) {
  const { total, decided, yours } = view.progress;
  Object.assign($("bar"), { max: total || 1, value: decided });
  $("progress").textContent = `${decided} of ${total} decided · ${yours} by you`;
  $("who").textContent = reviewer;
  $("second").ariaPressed = second;
  [question, correcting] = [view.question, false];
  sessionStorage.question = question?.key ?? "";
  [$("work").hidden, $("done").hidden] = [!question, Boolean(question)];
  // The notice has its own place under the buttons, where it covers and moves nothing.
  const card = $(question ? "work" : "done").querySelector(".card");
  if ($("notice").parentNode !== card) card.append($("notice"));
  evidence.show(question);
  if (question) return renderQuestion();
  const [title, text] = second
    ? ["No second opinions are waiting", `Press ${MODIFIER}+O to return to the undecided questions.`]
    : decided < total
      ? ["Other reviewers have the rest open", "A question left open for 15 minutes returns to the queue."]
      : total
        ? ["Every question is decided", "Resume the paused run, or start one with “reelseek run”."]
        : ["No question can be reviewed", "“reelseek run curate” names each row that fails the data checks."];
  [$("done-title").textContent, $("done-text").textContent] = [title, text];
  document.activeElement.blur();
  $("done-report").replaceChildren(...reportNodes(await request("api/report")));
}

function renderQuestion() {
  const { options, revealed, events } = question;
  $("origin").textContent = question.origin;
  $("question").textContent = question.text;
  showOptions(options);
  Object.assign($("answer"), {
    hidden: options.length > 0 || Boolean(events),
    value: "",
    placeholder: correcting ? "The right answer" : "Your answer",
  });
  $("submit-text").textContent = correcting ? "Save as the label" : "Answer";
  $("hint").textContent = correcting
    ? "Esc cancels."
    : events
      ? "Drag an edge, type a time, or move the nearest span’s edge to where the video is."
      : "The label stays hidden until you answer.";
  spans.show(events);
  $("answering").hidden = Boolean(revealed) && !correcting;
  [$("revealed").hidden, $("choices").hidden] = [!revealed, correcting];
  [$("first-answer").textContent, $("label").textContent] = [revealed?.answer ?? "", revealed?.label ?? ""];
  if (revealed) renderChoices(revealed);
  focusAnswer();
}

function renderChoices({ agrees, with_correction, correction }) {
  const { verdict, options } = question;
  const keeps = verdict === "equivalent" || verdict === "corrected" || (agrees && (verdict ?? "answered") === "answered");
  const state = {
    answered: !agrees
      ? "They differ, so the question is removed unless you keep or correct it."
      : with_correction
        ? "Another reviewer has corrected the label to your answer."
        : "They match.",
    equivalent: "You confirmed the label.",
    corrected: `You corrected the label to “${correction}”.`,
  };
  $("consequence").textContent = verdict
    ? (state[verdict] ?? `You marked it ${verdict}.`)
    : "Undecided. You have seen the label, so your first answer cannot be replaced.";
  $("revealed").className = keeps ? "good" : "bad";
  $("go-on-text").textContent = keeps ? "Keep it and go on" : "Remove it and go on";
  $("keep-text").textContent = options.length ? "The label is right; keep it" : "Same meaning; keep it";
  $("keep").hidden = agrees && !with_correction && verdict !== "corrected";
}

function submit(event) {
  event.preventDefault();
  const answer = question.events ? spans.written() : (chosenOption() ?? $("answer").value.trim());
  if (answer !== "") act(() => decide(correcting ? "corrected" : "answered", answer));
  else if (question.options.length) notify("Choose an option first, by its letter or its words.");
  else focusAnswer();
}

function setCorrecting(value) {
  correcting = value;
  renderQuestion();
}

function askName() {
  $("name").value = reviewer ?? "";
  $("naming").showModal();
  $("name").select();
}

listen({
  onEscape: () => correcting && setCorrecting(false),
  onStrayText: () =>
    question && !question.events && notify(`Choose a button. To type a correction, press ${MODIFIER}+X.`),
});
$("answering").onsubmit = submit;
$("search").onsubmit = (event) => {
  event.preventDefault();
  focusAnswer();
  evidence.search();
};
$("go-on").onclick = () =>
  act(() => (question.verdict ? leave("Your decision stands", question.revealed.removed) : decide("answered")));
$("keep").onclick = () => act(() => decide("equivalent"));
$("correct").onclick = () => setCorrecting(true);
for (const flag of ["unanswerable", "ambiguous"]) $(flag).onclick = () => act(() => decide(flag));
$("skip").onclick = $("again").onclick = () => act(next);
for (const button of document.querySelectorAll(".undo")) {
  button.onclick = () =>
    act(async () => {
      await render(await request("api/undo", { reviewer }));
      notify("Undone.");
    });
}
$("second").onclick = () =>
  act(() => {
    sessionStorage.second = second = !second;
    return open({});
  });
$("show-report").onclick = () =>
  act(async () => {
    $("report-body").replaceChildren(...reportNodes(await request("api/report")));
    $("report").showModal();
  });
$("show-help").onclick = () => $("help").showModal();
$("rename").onclick = askName;
$("name-form").onsubmit = (event) => {
  event.preventDefault();
  localStorage.reviewer = sessionStorage.reviewer = reviewer = $("name").value.trim();
  $("naming").close();
  act(() => open({}));
};
$("naming").onclose = () => reviewer || askName();

if (reviewer) act(() => open({ key: sessionStorage.question }));
else askName();
