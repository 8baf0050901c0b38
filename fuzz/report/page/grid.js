// Routes by features. A failed case marks each of its features, and a finding only those it needs.

function showGrid({ features, rows, unit }, findings, choose) {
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

  const table = byId("grid");
  const headings = features.map((feature) => html("th", { scope: "col" }, html("span", {}, feature)));
  table.append(
    html("thead", {}, html("tr", {}, html("th", { "aria-label": "Route" }), headings)),
    html("tbody", {}, rows.map(([route, cells]) => html(
      "tr", {},
      html("th", { scope: "row", title: route }, route),
      cells.map((counts, column) => cell(route, features[column], ...counts)),
    ))),
  );
  if (!features.length) byId("grid-readout").textContent = "Nothing was judged.";
  makeNavigable(table, byId("grid-readout"), (chosen) => {
    const [route] = rows[chosen.parentElement.sectionRowIndex];
    if (chosen.className === "needed") choose({ route, feature: features[chosen.cellIndex - 1] });
  });
}
