// Routes by features, one topic at a time.
// A failed case marks each of its features, and a finding only those it needs.

function showGrid({ features, topics, rows, unit }, findings, choose) {
  const needing = new Map();
  for (const finding of findings) {
    for (const key of finding.routes.flatMap((route) => finding.features.map((f) => `${route} ${f}`))) {
      needing.set(key, (needing.get(key) ?? 0) + 1);
    }
  }

  function cell(route, feature, tried, failed) {
    const needed = needing.get(`${route} ${feature}`) ?? 0;
    let [kind, shown] = [tried ? "tried" : "", ""];
    if (failed) [kind, shown] = 5 * failed < tried ? ["failed seldom", "·"] : ["failed", "•"];
    if (needed) [kind, shown] = ["needed", needed > 99 ? "+" : String(needed)];
    const words = [tried ? `${counted(tried, unit)} judged, ${number(failed)} failed` : "not tried"];
    if (needed) words.push(`needed by ${counted(needed, "finding")}`);
    const label = `${route} with ${feature}: ${words.join("; ")}`;
    return html("td", { class: kind, "aria-label": label }, shown);
  }

  function showTopic(shown) {
    const lines = rows
      .map(([route, cells]) => [route, shown.map((f) => cell(route, f, ...cells[features.indexOf(f)]))])
      .filter(([, cells]) => cells.some((each) => each.className));
    const headings = shown.map((feature) => html("th", { scope: "col" }, html("span", {}, feature)));
    const table = html(
      "table", { id: "grid", role: "grid", "aria-labelledby": "grid-heading" },
      html("thead", {}, html("tr", {}, html("th", { "aria-label": "Route" }), headings)),
      html("tbody", {}, lines.map(([route, cells]) => html(
        "tr", {}, html("th", { scope: "row", title: route }, route), cells,
      ))),
    );
    byId("grid-box").replaceChildren(table);
    makeNavigable(table, byId("grid-readout"), (chosen) => {
      const [route] = lines[chosen.parentElement.sectionRowIndex];
      if (chosen.className === "needed") choose({ route, feature: shown[chosen.cellIndex - 1] });
    });
  }

  byId("topics").append(...topics.map(([topic, shown]) => {
    const count = findings.filter((finding) => finding.features.some((f) => shown.includes(f))).length;
    const button = html("input", { type: "radio", name: "topic", onchange: () => showTopic(shown) });
    return html("label", {}, button, topic, count > 0 && html("b", { title: counted(count, "finding") }, number(count)));
  }));
  if (topics.length) byId("topics").querySelector("input").click();
  else byId("grid-readout").textContent = "Nothing was judged.";
}
