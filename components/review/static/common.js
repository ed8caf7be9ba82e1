export const $ = (id) => document.getElementById(id);

// Strings become text nodes. Nothing on this page is ever parsed as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  // A relative address would inherit the link's password, which fetch refuses. The browser sends it anyway.
  const address = new URL(path, location.origin);
  const response = await fetch(address, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Start “reelseek review” again, then retry.");
  });
  if (response.ok) return response.json();
  const { detail = response.statusText } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail), { status: response.status });
}

export function clock(seconds) {
  const tenths = Math.floor(seconds * 10 + 1e-6);
  const minutes = Math.floor(tenths / 600);
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}
