// The timeline that the report, the review page and the deployed page all draw. The report inlines
// this file, so it imports nothing.
const TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

export function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child));
  return node;
}

// The top row is the whole video, with the `preview`'s times. True `evidence` spans lie behind every
// row. Each of `lanes` adds a row: { label, title, window: [start, end], frames: [[time, isHit]],
// spans: [[start, end, className]] }. A mark's `data-time` is where a click on it should lead.
// With `from_s`, it shows only the stretch from there to `length_s`.
export function timeline({ length_s, from_s = 0, preview = [], evidence = [], lanes = [] }, lane_px = 14) {
  const [height, bar, middle] = [lane_px * (1 + lanes.length), lane_px * 10 / 14, lane_px / 2];
  const place = (seconds) => 100 * Math.min(Math.max((seconds - from_s) / (length_s - from_s), 0), 1);
  const at = (seconds) => `${+place(seconds).toFixed(2)}%`;
  const across = ([start, end]) =>
    ({ x: at(start), width: `${+Math.max(place(end) - place(start), 0.4).toFixed(2)}%`, "data-time": start });
  const between = ([start, end]) => start === end ? clock(start, 1) : `${clock(start, 1)} to ${clock(end, 1)}`;
  const step = TICK_STEPS_S.find((seconds) => (length_s - from_s) / seconds <= 7) ?? (length_s - from_s) / 7;
  const ticks = Array.from({ length: Math.floor(length_s / step) + 1 }, (_, index) => index * step)
    .filter((seconds) => seconds >= from_s);

  function row({ label, title = "Search", window, frames = [], spans = [] }, index) {
    const y = lane_px * (index + 1.5);
    const band = (span, className, rx) =>
      svg("rect", { class: className, ...across(span), y: y - bar / 2, height: bar, rx },
        svg("title", {}, `${title}\n${between(span)}`));
    return [
      label && svg("text", { class: "lane", x: -9, y: y + 3.5 }, label),
      window && band(window, "window", bar / 2),
      spans.map((span) => band(span, `span ${span[2] ?? ""}`, 2)),
      frames.map(([seconds, hit]) =>
        svg("circle", { class: hit ? "frame hit" : "frame", cx: at(seconds), cy: y, r: bar * 0.45, "data-time": seconds },
          svg("title", {}, clock(seconds, 1)))),
    ];
  }

  return svg(
    "svg", { class: "timeline", height: height + 16, role: "img", "aria-label": "Timeline of the video" },
    ticks.map((seconds) => [
      svg("line", { class: "grid", x1: at(seconds), x2: at(seconds), y1: 0, y2: height + 3 }),
      svg("text", { x: at(seconds), y: height + 14 }, clock(seconds)),
    ]),
    svg("rect", { class: "track", width: "100%", y: middle - bar / 2, height: bar, rx: 2 }),
    // One path, because a preview can have hundreds of frames.
    svg("svg", { viewBox: "0 0 100 14", height: lane_px, preserveAspectRatio: "none" },
      svg("path", {
        class: preview.length > 64 ? "preview dense" : "preview",
        d: preview.map((seconds) => `M${+place(seconds).toFixed(2)} 2v10`).join(""),
      })),
    evidence.map((truth) =>
      svg("rect", { class: "evidence", ...across(truth), height }, svg("title", {}, `True evidence: ${between(truth)}`))),
    lanes.map(row),
  );
}
