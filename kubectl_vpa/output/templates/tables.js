// <table id="T" data-sort>       sorts by the <th> whose <button> is clicked, and by a cell's
//                                data-value where it has one. An empty data-value always goes last.
//   data-sort="groups"           moves each <tbody> as a whole, by its first row.
// <input data-filter="T">        keeps the items whose first row has every word.
// <select data-filter="T" name=K>  keeps those whose data-K has the chosen word.
// <output data-count="T">        says how many are shown.
// <button data-toggle>           shows and hides the row after its own.
"use strict";

const collator = new Intl.Collator("en", { numeric: true });
const firstRow = (item) => (item.rows ? item.rows[0] : item);
const itemsOf = (table) => [
  ...(table.dataset.sort === "groups" ? table.tBodies : table.tBodies[0].rows),
];

function sort(table, heading) {
  const numeric = heading.classList.contains("number");
  const was = heading.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : numeric;
  for (const other of table.querySelectorAll("[aria-sort]")) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const keyed = itemsOf(table).map((item) => {
    const cell = firstRow(item).cells[heading.cellIndex];
    return { item, key: cell.dataset.value ?? cell.textContent.trim() };
  });
  const compare = numeric ? (a, b) => parseFloat(a) - parseFloat(b) : collator.compare;
  keyed.sort((a, b) =>
    a.key && b.key ? compare(a.key, b.key) * (descending ? -1 : 1) : !a.key - !b.key,
  );
  for (const { item } of keyed) item.parentNode.append(item);
}

function filter(table) {
  const controls = [...document.querySelectorAll(`[data-filter="${table.id}"]`)];
  const keeps = (control, item) => {
    if (control.tagName === "SELECT") {
      return !control.value || item.dataset[control.name].split(" ").includes(control.value);
    }
    const text = firstRow(item).textContent.toLowerCase();
    return control.value.toLowerCase().split(/\s+/).every((word) => text.includes(word));
  };
  const items = itemsOf(table);
  for (const item of items) item.hidden = !controls.every((control) => keeps(control, item));
  const count = document.querySelector(`[data-count="${table.id}"]`);
  if (count) count.value = `${items.filter((item) => !item.hidden).length} of ${items.length}`;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.matches("[data-toggle]")) {
    const details = button.closest("tr").nextElementSibling;
    details.hidden = !details.hidden;
    button.setAttribute("aria-expanded", !details.hidden);
  } else if (button?.matches("[data-sort] th button")) {
    sort(button.closest("table"), button.closest("th"));
  }
});

for (const control of document.querySelectorAll("[data-filter]")) {
  const apply = () => filter(document.getElementById(control.dataset.filter));
  control.addEventListener("input", apply);
  control.addEventListener("change", apply);
  // A reload or the back button fills the controls in again, without an event.
  window.addEventListener("pageshow", apply);
}
