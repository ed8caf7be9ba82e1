// A question's options, and choosing one from the keyboard.
import { $, element } from "./common.js";

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const PAUSE_MS = 1000; // Keys closer together than this spell one word.
let texts = [];
let [typed, typedAt] = ["", 0];

const radios = () => [...$("options").querySelectorAll("input")];

export function showOptions(options) {
  [texts, typed] = [options.map((text) => text.toUpperCase()), ""];
  const option = (text, value) =>
    element(
      "label",
      {},
      element("input", { type: "radio", name: "option", value }),
      element("kbd", {}, LETTERS[value]),
      element("span", { dir: "auto" }, text),
    );
  $("options").replaceChildren(...options.map(option));
  $("options").hidden = !options.length;
}

export function chosenOption() {
  const at = radios().findIndex((radio) => radio.checked);
  return at < 0 ? null : at;
}

function choose(at) {
  radios().forEach((radio, index) => (radio.checked = index === at));
  radios()[at]?.focus();
}

export function stepOption(by) {
  typed = "";
  choose(((chosenOption() ?? (by > 0 ? -1 : 0)) + by + texts.length) % texts.length);
}

export const inWord = () => typed !== "" && performance.now() - typedAt < PAUSE_MS;

// The whole word decides, so that "blue" does not choose option B, nor "bed" option D.
export function typeOption(key) {
  typed = key === "Backspace" ? "" : (inWord() ? typed : "") + key.toUpperCase();
  typedAt = performance.now();
  choose(named(typed.trimEnd()));
}

// The option with that letter or number, those words, or alone in starting with them; else -1.
function named(word) {
  const numbers = texts.some((text) => /^\d/.test(text)) ? "" : "123456789";
  const marked = word.length === 1 ? Math.max(LETTERS.indexOf(word), numbers.indexOf(word)) : -1;
  if (texts[marked] !== undefined) return marked;
  if (texts.includes(word)) return texts.indexOf(word);
  const started = texts.filter((text) => word.length > 1 && text.startsWith(word));
  return started.length === 1 ? texts.indexOf(started[0]) : -1;
}
