// One finding in full. It is built only when it is opened, so that a thousand cost nothing.

const kindBadge = (finding) => html("span", { class: `badge kind ${finding.kind}` }, finding.kind);

function statusBadge(finding, words = finding.status) {
  const back = finding.isNew && finding.status === "fixed";
  return html("span", { class: `badge ${back ? "new" : finding.status}` }, back ? "fixed, but back" : words);
}

function diagram(nodes) {
  const node = ({ name, traits, states }) => html("li", {}, html(
    "div", { class: states ? "node block" : "node" },
    html("strong", {}, name),
    html("small", {}, traits.join(" · ")),
    states?.length ? html("span", { class: "loop", title: "Its state" }, states.join(" ")) : null,
  ));
  return html("figure", { "aria-label": "The model" }, html("ul", { class: "diagram" }, nodes.map(node)));
}

function heatMap({ tensor, shape, whole, rows }) {
  const roomy = rows.length <= 6 && rows[0].length <= 4;
  const cell = ([index, expected, actual, excess]) => {
    const out = excess === null || excess > 1000 ? 3 : excess > 30 ? 2 : excess > 1 ? 1 : 0;
    const far = excess === null ? "beyond any budget" : `${number(Math.round(excess))} budgets out`;
    const label = `${tensor}${index}: expected ${expected}, actual ${actual}, ${out ? far : "within its budget"}`;
    const shown = roomy ? `${actual}\n${out ? `not ${expected}` : "is right"}` : out ? "×" : "";
    return html("td", { class: `out-${out}`, "aria-label": label }, shown);
  };
  const caption = `Wrong elements of ${tensor} ${shape}${whole ? "" : ", around the first"}`;
  const table = html(
    "table", { class: roomy ? "heat roomy" : "heat", role: "grid", "aria-label": caption },
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell)))),
  );
  const readout = html("p", { class: "readout quiet" });
  makeNavigable(table, readout);
  return html(
    "figure", { id: "heat-map" },
    html("figcaption", {}, caption),
    html("div", { class: "scroller" }, table),
    legend(["swatch tried", "right"], ["swatch out-1", "over 1"], ["swatch out-2", "over 30"], ["swatch out-3", "over 1,000 budgets out"]),
    readout,
  );
}

function reproducerBox(script) {
  const code = html("pre", { id: "reproducer", tabindex: 0, "aria-label": "The reproducer" }, script);
  const button = html("button", { id: "copy", type: "button", "aria-live": "polite", "aria-keyshortcuts": "c" }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(script);
      button.textContent = "Copied";
    } catch {
      // A page that came over plain HTTP has no clipboard object.
      getSelection().selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
    }
  });
  return html("figure", {}, html("div", { class: "heading" }, html("h3", {}, "Reproducer"), button), code);
}

function findingParts(finding) {
  const diagnosis = finding.facts.find(([label]) => label === "Diagnosis");
  const fact = ([label, lines]) => {
    const linked = label === "Upstream" && /^https?:\/\//i.test(finding.upstream);
    const text = lines.join("\n");
    return [html("dt", {}, label), html("dd", {}, linked ? html("a", { href: finding.upstream }, text) : text)];
  };
  return [
    html("h2", { id: "finding-title", tabindex: -1 }, finding.title),
    html("p", { class: "tags" }, html("span", { class: "id" }, finding.id), kindBadge(finding), statusBadge(finding, finding.statusWords)),
    finding.note && html("p", {}, finding.note),
    diagnosis && html("p", { class: "diagnosis" }, html("strong", {}, "Diagnosis. "), diagnosis[1]),
    diagram(finding.diagram),
    (finding.trace.length || finding.heat) && html(
      "div", { class: "pair" },
      finding.trace.length ? errorChart(finding.trace) : null,
      finding.heat && heatMap(finding.heat),
    ),
    html("dl", {}, finding.facts.filter((item) => item !== diagnosis).flatMap(fact)),
    finding.details.length && html("pre", { tabindex: 0 }, finding.details.join("\n")),
    reproducerBox(finding.reproducer),
  ].filter(Boolean);
}
