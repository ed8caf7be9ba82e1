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

const runOf = (question, model) => question.runs.find((run) => report.models[run.model] === model);

function flagsOf(run, rival) {
  const outcome = { "right wrong": "won", "wrong right": "lost" }[`${run.verdict} ${rival?.verdict}`];
  return outcome ? [...run.flags, outcome] : run.flags;
}

function filter() {
  const boxes = [...form.querySelectorAll("[name=flag]")];
  const flags = boxes.filter((box) => box.checked).map((box) => box.value);
  const [model, against] = [form.elements.model.value, form.elements.against.value];
  const phrase = folded(form.elements.search.value.trim());
  const found = [];
  matches = report.questions.flatMap((question) => {
    const rival = runOf(question, against);
    const runs = question.runs.filter((run) =>
      (model === "" ? run !== rival : run === runOf(question, model)) &&
      flags.every((flag) => flagsOf(run, rival).includes(flag)) &&
      (phrase === "" || haystack(question, run).includes(phrase)));
    found.push(...runs.map((run) => flagsOf(run, rival)));
    return runs.length ? [[question, question.runs.filter((run) => run === rival || runs.includes(run))]] : [];
  });
  for (const box of boxes) {
    const count = found.filter((held) => held.includes(box.value)).length.toLocaleString("en");
    box.labels[0].querySelector("b").textContent = isRelative(box) && !against ? "" : count;
  }
  form.elements.count.value = `${counted(found.length, "episode")} on ${counted(matches.length, "question")}`;
}

const isRelative = (field) => field.name === "flag" && ["won", "lost"].includes(field.value);

// The filters live in the address, so that a reload keeps them and a link can share them.
function saveFilters() {
  const state = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (page) state.set("page", page + 1);
  try {
    history.replaceState(null, "", `#${state}`);
  } catch {
    // A sandboxed frame has no address of its own.
  }
}

function loadFilters(hash) {
  const state = new URLSearchParams(hash.slice(1));
  for (const field of form.querySelectorAll("input[name], select")) {
    if (field.type === "checkbox") field.checked = state.getAll(field.name).includes(field.value);
    else field.value = state.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.selectedIndex = 0; // This report lacks that model.
  }
  filter();
  show((Number.parseInt(state.get("page")) || 1) - 1);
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
  const turnTo = (wanted) => { show(wanted); saveFilters(); backToTop(); };
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const { model, against } = form.elements;
    if (isRelative(target) && target.checked && !against.value) {
      against.value = report.models.find((name) => name !== model.value);
    }
    if (target.name === "expand") { show(page); saveFilters(); }
    else if (target.name) { filter(); turnTo(0); }
  });
  for (const link of document.querySelectorAll(".record a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      loadFilters(link.getAttribute("href"));
      saveFilters();
      document.getElementById("episodes").scrollIntoView();
    });
  }
  addEventListener("hashchange", () => loadFilters(location.hash));
  for (const pager of document.querySelectorAll(".pager")) {
    pager.querySelector(".previous").addEventListener("click", () => turnTo(page - 1));
    pager.querySelector(".next").addEventListener("click", () => turnTo(page + 1));
    pager.querySelector("input").addEventListener("change", (event) => turnTo(Math.round(event.target.value) - 1));
  }
  loadFilters(location.hash);
} else {
  list.replaceChildren(questionCard(report.questions[0], [firstOpen], () => true));
}
