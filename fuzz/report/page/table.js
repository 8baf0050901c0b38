// The table of findings, with its filters and its order.

class FindingsTable {
  constructor(findings) {
    const statuses = ["new", "open", "fixed", "ignored", "duplicate"];
    const places = new Map(findings.map((finding, place) => [finding, place]));
    this.columns = [
      { name: "Id", kind: "id", key: (f) => f.id },
      { name: "Kind", kind: "kind", key: (f) => f.severity, cell: kindBadge },
      { name: "Status", kind: "status", key: (f) => statuses.indexOf(f.status), cell: statusBadge },
      { name: "Title", kind: "title", key: (f) => f.title, cell: (f) => html("a", { href: `#${f.anchor}`, tabindex: -1 }, f.title) },
      // The findings come worst first.
      { name: "Impact", kind: "named", key: (f) => places.get(f), cell: (f) => f.impact },
      { name: "Stage", kind: "stage", key: (f) => f.stage },
      { name: "Needs", kind: "named", key: (f) => f.named.join(", ") },
      ...(findings.some((f) => f.hits) ? [{ name: "Hits", kind: "hits", key: (f) => -f.hits, cell: (f) => number(f.hits) }] : []),
    ];
    this.findings = findings;
    this.rows = new Map(findings.map((finding) => [finding, this.row(finding)]));
    this.words = new Map(findings.map((f) => {
      const parts = [f.id, f.title, f.note, f.kind, f.statusWords, f.stage, f.features, f.routes];
      const told = f.facts.filter(([label]) => ["Diagnosis", "Failure"].includes(label)).map(([, lines]) => lines);
      return [f, [...parts, ...told].flat().join(" ").toLowerCase()];
    }));
    this.order = { column: this.columns.find(({ name }) => name === "Impact"), sign: 1 };
    this.cell = null;
    this.addHeadings();
    this.addFilters();
    byId("findings").tBodies[0].addEventListener("keydown", (event) => this.move(event));
    this.update();
  }

  row(finding) {
    const cells = this.columns.map(({ kind, key, cell = key }) => html("td", { class: kind }, cell(finding)));
    const open = () => getSelection().isCollapsed && (location.hash = finding.anchor);
    return html("tr", { onclick: open }, cells);
  }

  addHeadings() {
    const sortBy = (column) => () => {
      this.order = { column, sign: this.order.column === column ? -this.order.sign : 1 };
      this.update();
    };
    for (const column of this.columns) {
      const button = html("button", { type: "button", onclick: sortBy(column) }, column.name);
      column.heading = html("th", { scope: "col", class: column.kind === "id" ? "" : column.kind }, button);
    }
    byId("findings").tHead.append(html("tr", {}, this.columns.map((column) => column.heading)));
  }

  addFilters() {
    for (const name of ["kind", "status", "stage"]) {
      const counts = new Map();
      for (const finding of this.findings) counts.set(finding[name], (counts.get(finding[name]) ?? 0) + 1);
      const values = name === "stage" ? [...counts.keys()].sort() : [...counts.keys()];
      const options = values.map((value) => html("option", { value }, `${value} (${number(counts.get(value))})`));
      byId(name).append(html("option", { value: "" }, "all"), ...options);
    }
    byId("filters").addEventListener("input", () => this.update());
    byId("search").addEventListener("keydown", (event) => {
      if (!["Enter", "ArrowDown"].includes(event.key) || !this.shown.length) return;
      event.preventDefault();
      this.focus(this.shown[0]);
    });
    byId("clear").addEventListener("click", () => {
      this.showCell(null);
      byId("search").focus();
    });
  }

  // The findings of one cell of the grid, or all of them.
  showCell(cell) {
    for (const name of ["search", "kind", "status", "stage"]) byId(name).value = "";
    this.cell = cell;
    this.update();
    if (cell) this.focus(this.shown[0]);
  }

  update() {
    const terms = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = ["kind", "status", "stage"].filter((name) => byId(name).value);
    const { cell, order: { column, sign } } = this;
    const compare = new Intl.Collator("en").compare;
    this.shown = this.findings
      .filter((f) => chosen.every((name) => f[name] === byId(name).value))
      .filter((f) => terms.every((term) => this.words.get(f).includes(term)))
      .filter((f) => !cell || (f.routes.includes(cell.route) && f.features.includes(cell.feature)))
      .map((f) => [column.key(f), f])
      .sort(([a], [b]) => sign * (typeof a === "number" ? a - b : compare(a, b)))
      .map(([, f]) => f);
    byId("findings").tBodies[0].replaceChildren(...this.shown.map((f) => this.rows.get(f)));
    byId("table-box").hidden = !this.shown.length;
    byId("table-box").scrollTop = 0;
    for (const { heading } of this.columns) heading.removeAttribute("aria-sort");
    column.heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

    const filtered = Boolean(terms.length || chosen.length || cell);
    const total = counted(this.findings.length, "finding");
    const where = cell ? `, on ${cell.route} with ${cell.feature}` : "";
    byId("count").textContent = filtered ? `${number(this.shown.length)} of ${total}${where}` : total;
    byId("clear").hidden = !filtered;
    this.makeTabStop(this.shown[0]);
  }

  // The rows are one tab stop, so that the keyboard can get past a thousand of them.
  makeTabStop(finding) {
    if (this.stop) this.rows.get(this.stop).querySelector("a").tabIndex = -1;
    this.stop = finding;
    if (finding) this.rows.get(finding).querySelector("a").tabIndex = 0;
  }

  focus(finding) {
    if (!this.shown.includes(finding)) return;
    this.makeTabStop(finding);
    this.rows.get(finding).querySelector("a").focus();
  }

  move(event) {
    const at = event.target.closest("tr").sectionRowIndex;
    const to = {
      ArrowDown: at + 1, j: at + 1, ArrowUp: at - 1, k: at - 1,
      PageDown: at + 10, PageUp: at - 10, Home: 0, End: Infinity,
    }[event.key];
    if (to === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.focus(this.shown[Math.max(0, Math.min(to, this.shown.length - 1))]);
  }
}
