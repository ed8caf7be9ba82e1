// Where each key goes. Text only ever spells an answer or a search: every other button needs
// MODIFIER or a click, so that nothing typed into the wrong place can decide a question.
import { $ } from "./common.js";
import { nextHit } from "./evidence.js";
import { inWord, stepOption, typeOption } from "./options.js";
import * as player from "./player.js";

// On a Mac, Option with a letter types a character.
const MAC = navigator.platform.startsWith("Mac");
export const MODIFIER = MAC ? "Ctrl" : "Alt";
const SHORTCUTS = { ",": () => player.step(-0.125), ".": () => player.step(0.125), v: player.decodeOnServer };
// These work until there is text in the answer box.
const BARE_KEYS = {
  " ": player.toggle,
  ArrowLeft: (event) => player.step(event.shiftKey ? -60 : -5),
  ArrowRight: (event) => player.step(event.shiftKey ? 60 : 5),
  Home: () => player.seek(0),
  End: () => player.seek(Infinity),
  "[": () => nextHit(-1),
  "]": () => nextHit(1),
  "/": () => [$("query").focus(), $("query").select()],
  "?": () => $("show-help").click(),
};
const DOUBLE_PRESS_MS = 600;
let enteredAt = -Infinity; // When Enter was pressed, if it was the last thing that the reviewer did.

const shown = (node) => Boolean(node.offsetParent);

export function focusAnswer() {
  if (shown($("answer"))) $("answer").focus({ preventScroll: true });
  else document.activeElement.blur();
}

function onShortcut(event) {
  // A layout without Latin letters goes by the key's place.
  const key = (/^[ -~]$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
  const button = [...document.querySelectorAll("[data-key]")].find((b) => b.dataset.key === key && shown(b));
  if (!button && !SHORTCUTS[key]) return;
  event.preventDefault();
  if (!button) SHORTCUTS[key]();
  else if (!event.repeat) button.click();
}

// Returns whether the key was used here, and so is not the browser's.
function onPlainKey(event, { onEscape, onStrayText }) {
  const { key, target } = event;
  if (key === "Escape") {
    if (target === $("query")) return focusAnswer();
    target.blur();
    return onEscape();
  }
  if (target === $("query") || (target === $("answer") && target.value)) return false;
  // A time's box takes any key, and Enter only leaves it. A handle takes the arrows.
  if (target.matches("#spans [type=text]")) {
    if (key === "Enter" && target.reportValidity()) target.blur();
    return key === "Enter";
  }
  if (target.matches("#spans [type=range]") && key.startsWith("Arrow")) return false;
  if (target.tagName === "BUTTON" && (key === "Enter" || key === " ")) return false;
  if (key === "Enter") {
    [$("submit"), $("again")].find(shown)?.click();
    return true;
  }
  if (BARE_KEYS[key] && !(key === " " && inWord())) {
    BARE_KEYS[key](event);
    return true;
  }
  const choosing = shown($("options"));
  if (choosing && (key === "ArrowDown" || key === "ArrowUp")) stepOption(key === "ArrowDown" ? 1 : -1);
  else if (key.length > 1 && !["Dead", "Process", "Backspace"].includes(key)) return false;
  else {
    focusAnswer(); // Also takes the focus off any button, which a later Space would press.
    if (shown($("answer"))) return false;
    if (choosing) typeOption(key);
    else onStrayText();
  }
  return true;
}

export function listen(handlers) {
  for (const key of document.querySelectorAll(".with-modifier")) key.prepend(`${MODIFIER}+`);

  document.onkeydown = (event) => {
    const enter = event.key === "Enter";
    const twice = enter && (event.repeat || event.timeStamp - enteredAt < DOUBLE_PRESS_MS);
    enteredAt = enter ? event.timeStamp : -Infinity;
    if (event.isComposing || document.querySelector("dialog[open]")) return;
    const typesText = event.getModifierState("AltGraph") || (event.altKey && (MAC || event.ctrlKey));
    if (twice) event.preventDefault();
    else if (typesText || !(event.altKey || event.ctrlKey || event.metaKey)) {
      if (onPlainKey(event, handlers)) event.preventDefault();
    } else if (MAC ? event.ctrlKey : event.altKey) onShortcut(event);
  };
  document.oninput = ({ target }) => {
    enteredAt = -Infinity;
    // Pasted text and a phone's keyboard send no keys.
    if (target !== $("answer") || !target.value.startsWith("/")) return;
    Object.assign($("query"), { value: target.value.slice(1) }).focus();
    target.value = "";
  };

  // After a decision, the second click of a double click would land on the next screen's button.
  let decided = false;
  const dropDoubleClick = (event) => {
    if (decided && event.detail > 1) {
      event.preventDefault();
      event.stopPropagation();
    } else if (event.detail) decided = Boolean(event.target.closest("#submit, #choices, #unanswerable, #ambiguous"));
  };
  document.addEventListener("click", dropDoubleClick, { capture: true });
  // After a click, typing still answers, and Space and Enter do not press that button again.
  document.onclick = ({ detail, target }) => {
    if (detail && target.closest("button, #screen, .scrubber") && !document.querySelector("dialog[open]")) focusAnswer();
  };
  for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", focusAnswer);
}
