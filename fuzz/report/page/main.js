// Fill the page. The address names the open finding, so that a link can lead to one.

const content = JSON.parse(byId("content").textContent);

const anchored = new Map();
for (const [index, finding] of content.findings.entries()) {
  // Merged branches can leave one id in two files. The prefix keeps ids apart from the page's own.
  const plain = `finding=${finding.id}`;
  finding.anchor = anchored.has(plain) ? `${plain}.${index}` : plain;
  anchored.set(finding.anchor, finding);
}

document.title = byId("title").textContent = content.title;
byId("subtitle").textContent = content.subtitle;
byId("versions").textContent = content.versions;
byId("figures").append(...content.figures.map(([count, words]) => html("li", {}, html("strong", {}, number(count)), words)));
byId("notices").append(...content.notices.map((notice) => html("li", {}, notice)));
for (const [route, kernels] of content.kernels ?? []) {
  const summary = html("summary", {}, `${route}: ${counted(kernels.length, "kernel")}`);
  byId("kernels").append(html("details", {}, summary, html("p", {}, kernels.join(", "))));
  byId("kernels").hidden = false;
}
if (content.statement) {
  byId("conclusion").hidden = byId("checked").hidden = false;
  byId("conclusion").textContent = content.conclusion;
  for (const [label, lines] of content.statement) {
    byId("statement").append(html("dt", {}, label), html("dd", {}, lines.map((line) => html("p", {}, line))));
  }
  byId("plots").append(...content.plots.filter((plot) => plot.by_position.length).map(lengthChart));
}
byId("timeline").append(...timelineCharts(content.timeline));
const findingsTable = new FindingsTable(content.findings);
showGrid(content.grid, content.findings, (cell) => findingsTable.showCell(cell));

const dialog = byId("finding");
let opened = null;

function neighbour(by) {
  const at = findingsTable.shown.indexOf(opened);
  return at < 0 ? undefined : findingsTable.shown[at + by];
}

function followAddress() {
  const finding = anchored.get(location.hash.slice(1));
  if (!finding) return dialog.close();
  opened = finding;
  byId("finding-body").replaceChildren(...findingParts(finding));
  const at = findingsTable.shown.indexOf(finding);
  byId("position").textContent = at < 0 ? "" : `${number(at + 1)} of ${number(findingsTable.shown.length)}`;
  byId("previous").setAttribute("aria-disabled", !neighbour(-1));
  byId("next").setAttribute("aria-disabled", !neighbour(1));
  const onButton = dialog.open && document.activeElement.matches("nav button");
  if (!dialog.open) dialog.showModal();
  if (!onButton) byId("finding-title").focus();
  dialog.scrollTop = 0;
}

function step(by) {
  if (!neighbour(by)) return;
  history.replaceState(null, "", `#${neighbour(by).anchor}`);
  followAddress();
}

byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  history.replaceState(null, "", location.href.split("#")[0]);
  findingsTable.focus(opened);
});
addEventListener("hashchange", followAddress);
followAddress();

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const keys = dialog.open
    ? { j: () => step(1), k: () => step(-1), c: () => byId("copy").click() }
    : { "/": () => byId("search").focus() };
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
});
