import { element } from "./common.js";

const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);

function table(header, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, `${cell}`)));
  const whole = element("table", {}, line("th", header), ...rows.map((row) => line("td", row)));
  return rows.length ? [element("div", { className: "scroll" }, whole)] : [];
}

export function reportNodes(report) {
  const removed = Object.values(report.removed).reduce((sum, count) => sum + count, 0);
  const totals = { kept: report.kept, "of them corrected": report.corrected, removed, outstanding: report.outstanding };
  const figure = ([name, count]) => element("p", {}, element("b", {}, `${count}`), name);
  const note = report.pairs.length
    ? "Only answers given before seeing the label count. κ is Cohen’s, on whether an answer matches the label."
    : "No question has two reviewers yet. Turn on second opinions to compare reviewers.";
  const unusable = ` ${report.unusable} more rows fail the data checks and are not put to review.`;
  return [
    element("div", { className: "totals" }, ...Object.entries(totals).map(figure)),
    ...table(
      ["Reviewer", "Decided", "Flagged", "Blind answers", "Match the label"],
      report.reviewers.map((r) => [r.reviewer, r.decided, r.flagged, r.blind_answers, percent(r.label_agreement)]),
    ),
    ...table(
      ["Pair", "Shared", "Same answer", "κ"],
      report.pairs.map((p) => [p.reviewers.join(" & "), p.shared, percent(p.agreement), p.kappa?.toFixed(2) ?? "–"]),
    ),
    element("p", { className: "quiet small" }, note, report.unusable ? unusable : ""),
  ];
}
