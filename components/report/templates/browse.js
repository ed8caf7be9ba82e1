// Filters and pages. Only the current page of questions is in the document.
const PAGE_SIZE = 20;
const list = document.getElementById("questions");
const form = document.getElementById("filters");
const firstOpen = report.questions[0].runs.at(-1);
const haystacks = new Map();
let matches = [];
let page = 0;

function haystack(question, run) {
  if (!haystacks.has(run)) {
    const said = run.turns.flatMap((turn) =>
      [turn.thought, turn.raw, ...turn.calls.flatMap((call) => [call.text, call.error])]);
    const asked = [question.text, question.answer, ...question.facts, ...question.options.map(([, words]) => words)];
    haystacks.set(run, folded([...asked, ...said, run.answer, run.reanswer, run.error].join("\n")));
  }
  return haystacks.get(run);
}

const folded = (words) => words.normalize("NFC").toLowerCase();

function filter() {
  const boxes = [...form.querySelectorAll("[name=flag]")];
  const flags = boxes.filter((box) => box.checked).map((box) => box.value);
  const model = form.elements.model.value;
  const phrase = folded(form.elements.search.value.trim());
  const passes = (question, run) =>
    (model === "" || run.model === Number(model)) &&
    flags.every((flag) => run.flags.includes(flag)) &&
    (phrase === "" || haystack(question, run).includes(phrase));
  matches = report.questions
    .map((question) => [question, question.runs.filter((run) => passes(question, run))])
    .filter(([, runs]) => runs.length);
  const found = matches.flatMap(([, runs]) => runs);
  for (const box of boxes) {
    const count = found.filter((run) => run.flags.includes(box.value)).length;
    box.labels[0].querySelector("b").textContent = count.toLocaleString("en");
  }
  form.elements.count.value = `${counted(found.length, "episode")} on ${counted(matches.length, "question")}`;
  show(0);
}

function show(wanted) {
  const pages = Math.max(1, Math.ceil(matches.length / PAGE_SIZE));
  page = Math.min(Math.max(wanted, 0), pages - 1);
  const isOpen = (run) => form.elements.expand.checked || run === firstOpen;
  const cards = matches.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)
    .map(([question, runs]) => questionCard(question, runs, isOpen));
  list.replaceChildren(...cards.length ? cards : [html("p", { class: "card empty quiet" }, "No episode matches.")]);
  for (const pager of document.querySelectorAll(".pager")) {
    pager.hidden = pages === 1;
    Object.assign(pager.querySelector("input"), { value: page + 1, max: pages });
    pager.querySelector(".pages").textContent = pages;
    pager.querySelector(".previous").disabled = page === 0;
    pager.querySelector(".next").disabled = page === pages - 1;
  }
}

function backToTop() {
  const section = document.getElementById("episodes");
  if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
}

// A sandboxed frame, such as an artifact viewer's, may not follow a link even to its own page.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}

if (form) {
  const turnTo = (wanted) => { show(wanted); backToTop(); };
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    if (event.target.name === "expand") show(page);
    else if (event.target.name) { filter(); backToTop(); }
  });
  for (const pager of document.querySelectorAll(".pager")) {
    pager.querySelector(".previous").addEventListener("click", () => turnTo(page - 1));
    pager.querySelector(".next").addEventListener("click", () => turnTo(page + 1));
    pager.querySelector("input").addEventListener("change", (event) => turnTo(Math.round(event.target.value) - 1));
  }
  filter();
} else {
  list.append(questionCard(report.questions[0], [firstOpen], () => true));
}
