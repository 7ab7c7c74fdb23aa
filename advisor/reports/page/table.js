"use strict";
// The table of tenants. All of them are searched and sorted, but only a page of rows is ever drawn.
// Names are untrusted, so they reach the document as text nodes alone.

const FIRST_ROWS = 25;
const MORE_ROWS = 100;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function readTenants(data) {
  return JSON.parse(data).map(([name, id, role, badges, trend, figures, now, advised, changes, why], rank) => ({
    name, id, role, badges, trend, figures, now, advised, changes, why, rank,
    words: [name, id, role, advised[0], ...badges.map(([text]) => text)].join(" ").toLowerCase(),
    keys: [name, null, ...figures.map(([, number]) => number), now[1], advised[1]],
  }));
}

function trendBars(digits) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  svg.setAttribute("viewBox", `0 0 ${3 * digits.length} 20`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", [...digits].map((d, i) => (d === " " ? "" : `M${3 * i + 1} 20v-${2 * d + 1}`)).join(""));
  return svg;
}

function toggleReason(row, tenant) {
  if (row.classList.toggle("open")) {
    const cell = Object.assign(element("td", "", tenant.why, " "), { colSpan: row.querySelectorAll("td:not([hidden])").length });
    const closeUp = document.getElementById(`tenant-${tenant.rank}`);
    if (closeUp) {
      const link = Object.assign(element("a", "", "See its charts."), { href: `#${closeUp.id}` });
      link.addEventListener("click", () => (closeUp.open = true));
      cell.append(link);
    }
    row.after(element("tr", "why", cell));
  } else {
    row.nextSibling.remove();
  }
}

function drawRow(tenant, headers) {
  const name = element("button", "name", tenant.name);
  const badges = tenant.badges.map(([text, tone]) => element("span", `badge ${tone}`, text));
  const about = element("small", "", [tenant.id, tenant.role].filter(Boolean).join(" · "), ...badges);
  const row = element(
    "tr", "",
    element("td", "", name, about),
    element("td", "trend", trendBars(tenant.trend)),
    ...tenant.figures.map(([text]) => element("td", "number", text)),
    element("td", "quota-now muted", tenant.now[0]),
    element("td", `advised ${tenant.changes ? "changes" : "muted"}`, tenant.advised[0]),
  );
  headers.forEach((header, column) => {
    row.cells[column].dataset.label = header.textContent;
    row.cells[column].hidden = header.hidden;
  });
  name.addEventListener("click", () => toggleReason(row, tenant));
  return row;
}

function startTable(data) {
  const [panel, search, count, more] = ["table", "search", "count", "show-more"].map((id) => document.getElementById(id));
  const headers = [...panel.querySelectorAll("th")];
  const tenants = readTenants(data);
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  let limit = FIRST_ROWS;

  function draw(rows = FIRST_ROWS) {
    limit = rows;
    const words = search.value.toLowerCase().split(/\s+/);
    const found = tenants.filter((tenant) => words.every((word) => tenant.words.includes(word)));
    const shown = found.slice(0, limit);
    panel.querySelector("tbody").replaceChildren(...shown.map((tenant) => drawRow(tenant, headers)));
    count.value = found.length ? `${shown.length.toLocaleString("en")} of ${found.length.toLocaleString("en")}` : "No match";
    more.hidden = shown.length === found.length;
  }

  function sortBy(header, column) {
    const rises = header.ariaSort ? header.ariaSort === "descending" : column === 0;
    const compare = column === 0 ? byName : (a, b) => a - b;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = rises ? "ascending" : "descending";
    tenants.sort((a, b) => (rises ? 1 : -1) * compare(a.keys[column], b.keys[column]) || a.rank - b.rank);
    draw();
  }

  headers.forEach((header, column) => header.querySelector("button")?.addEventListener("click", () => sortBy(header, column)));
  search.addEventListener("input", () => draw());
  more.addEventListener("click", () => draw(limit + MORE_ROWS));
  panel.hidden = false;
  draw();
}

const rows = document.getElementById("rows");
if (rows) startTable(rows.textContent);
