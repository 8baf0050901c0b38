// The timeline, and a finding's error against its budget.

const CHART = { width: 420, height: 190, left: 52, right: 26, top: 12, bottom: 26 };

function scale(from, to, start, end) {
  return (value) => (to === from ? (start + end) / 2 : start + ((value - from) / (to - from)) * (end - start));
}
const acrossChart = (from, to) => scale(from, to, CHART.left, CHART.width - CHART.right);
const upChart = (from, to) => scale(from, to, CHART.height - CHART.bottom, CHART.top);

// Ticks are pairs of a position and a label.
function chart(description, xTicks, yTicks, marks) {
  const { width, height, left, right } = CHART;
  return svg(
    "svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description },
    yTicks.flatMap(([y, label]) => [
      svg("line", { class: "rule", x1: left, x2: width - right, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, label),
    ]),
    xTicks.map(([x, label]) => svg("text", { x, y: height - 6, "text-anchor": "middle" }, label)),
    marks,
  );
}

function roundStep(largest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(largest / 4, 1)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => 4 * step >= largest);
}

function timeLabel(seconds, span, dates) {
  if (dates) {
    const iso = new Date(seconds * 1000).toISOString();
    return span < 86400 ? iso.slice(11, 16) : iso.slice(span < 300 * 86400 ? 5 : 2, 10);
  }
  if (span < 120) return `${+seconds.toFixed(1)} s`;
  return span < 7200 ? `${+(seconds / 60).toFixed(1)} min` : `${+(seconds / 3600).toFixed(1)} h`;
}

function countChart(caption, { moments, dates }, series) {
  const [first, last] = [moments[0], moments.at(-1)];
  const span = last.seconds - first.seconds;
  const largest = Math.max(1, ...series.map(([key]) => Math.max(...moments.map((m) => m[key]))));
  const step = roundStep(largest);
  const top = step * Math.ceil(largest / step);
  const [x, y] = [acrossChart(first.seconds, last.seconds), upChart(0, top)];
  const compact = (value) => value.toLocaleString("en", { notation: "compact" });
  const yTicks = Array.from({ length: top / step + 1 }, (_, i) => [y(i * step), compact(i * step)]);
  const xTicks = (span ? [0, 0.25, 0.5, 0.75, 1] : [0])
    .map((share) => first.seconds + share * span)
    .map((at) => [x(at), timeLabel(at, span, dates)]);
  const marks = series.flatMap(([key]) => {
    const stairs = moments.map((m) => `H${x(m.seconds)}V${y(m[key])}`).join("");
    return [
      svg("path", { class: key, d: `M${x(first.seconds)},${y(0)}${stairs}` }),
      svg("circle", { class: key, cx: x(last.seconds), cy: y(last[key]), r: 3.5 }),
    ];
  });
  const totals = series.map(([key, words]) => [`key ${key}`, `${number(last[key])} ${words}`]);
  const description = `${caption}: ${totals.map(([, words]) => words).join(", ")}`;
  return html("figure", {}, html("figcaption", {}, caption), chart(description, xTicks, yTicks, marks), legend(...totals));
}

function timelineCharts(timeline) {
  if (!timeline.dates) {
    return [
      countChart("Cases", timeline, [["cases", "judged"]]),
      countChart("Findings", timeline, [["known", "known"], ["new", "new"]]),
    ];
  }
  const elsewhere = "A corpus keeps only findings. Each campaign's own report shows its cases over time.";
  if (!timeline.moments.length) return [html("p", { class: "quiet" }, `No entry has a date. ${elsewhere}`)];
  const since = new Date(timeline.moments[0].seconds * 1000).toISOString().slice(0, 10);
  return [countChart(`Findings since ${since} (UTC)`, timeline, [["new", "in the corpus"]]), html("p", { class: "quiet" }, elsewhere)];
}

// Rows are [step, time step or -1, error, budget]. An error of null is not finite.
function errorChart(rows) {
  const sizes = rows.flatMap((row) => row.slice(2)).filter((size) => size > 0).map(Math.log10);
  const highest = Math.ceil(sizes.length ? Math.max(...sizes) : 0) + rows.some((row) => row[2] === null);
  const budgets = rows.map((row) => row[3]).filter((size) => size > 1e-20).map(Math.log10);
  const lowest = Math.floor(Math.min(highest - 2, ...budgets)) - 1;
  const up = upChart(lowest, highest);
  const y = (size) => up(size === null ? highest : Math.max(lowest, Math.log10(Math.max(size, 0))));
  const x = acrossChart(-0.5, rows.length - 0.5);
  const stride = Math.ceil((highest - lowest) / 5);
  const yTicks = [];
  for (let power = highest; power > lowest; power -= stride) {
    yTicks.push([up(power), power === highest && rows.some((row) => row[2] === null) ? "∞" : `1e${power}`]);
  }
  yTicks.push([up(lowest), yTicks.at(-1)[0] < up(lowest) - 12 ? "≈ 0" : ""]);

  const severalSteps = rows.some((row) => row[0] !== rows[0][0]);
  const timed = rows.some((row) => row[1] >= 0);
  const label = ([step, time]) => {
    if (!timed) return `step ${step}`;
    return (severalSteps ? `${step}:` : "") + (time < 0 ? "state" : `t${time}`);
  };
  const every = Math.ceil(rows.length / 7);
  const xTicks = rows.map((row, i) => [x(i), label(row)]).filter((_, i) => i % every === 0);
  const isBeyond = ([, , error, budget]) => error === null || error > budget;
  const marks = [
    svg("path", { class: "budget", d: rows.map((row, i) => `${i ? "L" : "M"}${x(i - 0.5)},${y(row[3])}H${x(i + 0.5)}`).join("") }),
    svg("path", { class: "error", opacity: 0.35, d: `M${rows.map((row, i) => `${x(i)},${y(row[2])}`).join("L")}` }),
    ...rows.map((row, i) => svg(
      "circle", { class: isBeyond(row) ? "beyond" : "within", cx: x(i), cy: y(row[2]), r: rows.length > 40 ? 2.5 : 4.5 },
      svg("title", {}, `${label(row)}: error ${row[2] ?? "not finite"}, budget ${row[3]}`),
    )),
  ];
  const firstBeyond = rows.find(isBeyond);
  const description = firstBeyond ? `The error first passes its budget at ${label(firstBeyond)}` : "Error and budget";
  return html(
    "figure", { id: "error-plot" },
    html("figcaption", {}, `Error against budget, by ${!timed ? "step" : severalSteps ? "step and time step" : "time step"}`),
    chart(description, xTicks, yTicks, marks),
    legend(["key budget", "budget"], ["key within", "error within it"], ["key beyond", "error beyond it"]),
  );
}

// A route's error against the position in the stream, both on logarithmic axes.
function lengthChart({ route, measure, output, by_position: spans }) {
  const powers = spans.flatMap((span) => [span.mean, span.largest]).filter((size) => size > 0).map(Math.log10);
  const highest = Math.ceil(powers.length ? Math.max(...powers) : 0);
  const lowest = Math.max(highest - 8, Math.floor(Math.min(highest - 1, ...powers)));
  const up = upChart(lowest, highest);
  const y = (size) => up(Math.max(lowest, Math.log10(size)));
  const across = acrossChart(Math.log2(spans[0].up_to), Math.log2(spans.at(-1).up_to));
  const x = (span) => across(Math.log2(span.up_to));
  const yTicks = [];
  for (let power = highest; power >= lowest; power -= Math.ceil((highest - lowest) / 4)) yTicks.push([up(power), `1e${power}`]);
  const marks = [["largest", "known"], ["mean", "cases"]].flatMap(([key, style]) => [
    svg("path", { class: style, d: `M${spans.map((span) => `${x(span)},${y(span[key])}`).join("L")}` }),
    ...spans.map((span) => svg(
      "circle", { class: style, cx: x(span), cy: y(span[key]), r: 3.5 },
      svg("title", {}, `up to ${span.up_to}: ${key} ${span[key]}, of ${number(span.rows)} rows`),
    )),
  ]);
  const caption = `${route}: ${measure} of ${output}, by position in the stream`;
  const xTicks = spans.map((span) => [x(span), number(span.up_to)]);
  return html("figure", {}, html("figcaption", {}, caption), chart(caption, xTicks, yTicks, marks), legend(["key cases", "mean"], ["key known", "largest"]));
}
