import { clock as formatClock } from "./timeline.js";

export const $ = (id) => document.getElementById(id);

// Strings become text nodes. Nothing on these pages is ever parsed as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Only on a change, or a screen reader would repeat a status.
export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

// Gets `path`, or posts `body` to it. A refusal throws the server's message.
export async function send(path, body, signal) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // A relative address would inherit the link's password, which fetch refuses. The browser sends it anyway.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { ...post, signal }).catch(() => {
    throw new Error("The server does not answer. Start it again, then retry.");
  });
  if (response.ok) return response;
  const { detail, error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? error?.message ?? response.statusText), { status: response.status });
}

export const request = async (path, body) => (await send(path, body)).json();

// Rounded down, as a player's clock is.
export const clock = (seconds) => formatClock(Math.floor(seconds * 10 + 1e-6) / 10, 1);
