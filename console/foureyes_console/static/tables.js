// Lets a table of a plan or an output be sorted and searched. Without scripts, all of it is still shown.
"use strict";

const SEARCHABLE_ROWS = 6;
const byText = new Intl.Collator(undefined, { numeric: true }).compare;

function sortKey(cell) {
  const text = cell.textContent.trim();
  const [, number, currency] = text.match(/^(-?\d[\d,]*(?:\.\d+)?)( [A-Z]{3})?$/) ?? [];
  return number ? [currency ?? "", Number(number.replaceAll(",", ""))] : [text, 0];
}

function makeSortable(table) {
  const headers = [...table.tHead.rows[0].cells];
  for (const header of headers) {
    const button = Object.assign(document.createElement("button"), { textContent: header.textContent });
    header.replaceChildren(button);
    button.addEventListener("click", () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((it) => (it.ariaSort = null));
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const rows = [...table.tBodies[0].rows].map((row) => [row, ...sortKey(row.cells[header.cellIndex])]);
      rows.sort((a, b) => sign * (byText(a[1], b[1]) || a[2] - b[2]));
      for (const [row] of rows) table.tBodies[0].append(row);
    });
  }
}

function searchBar(table) {
  const rows = [...table.tBodies[0].rows];
  const bar = Object.assign(document.createElement("div"), { className: "row" });
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search", ariaLabel: "Search this table" });
  const count = Object.assign(document.createElement("span"), { className: "dim", role: "status" });
  function filter() {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((it) => it.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    count.textContent = `${rows.filter((it) => !it.hidden).length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
  }
  box.addEventListener("input", filter);
  filter();
  bar.append(box, count);
  return bar;
}

function enhance(region) {
  for (const holder of region.querySelectorAll("[data-table]")) {
    const table = holder.querySelector("table");
    const rows = table.tBodies[0].rows.length;
    if (rows > 1) makeSortable(table);
    if (rows >= SEARCHABLE_ROWS) holder.prepend(searchBar(table));
  }
}

enhance(document);
document.addEventListener("replaced", (event) => enhance(event.target));
