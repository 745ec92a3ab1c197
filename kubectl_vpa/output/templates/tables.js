// <table id="T" data-sort>       sorts by the <th> whose <button> is clicked, and by a cell's
//                                data-value where it has one. An empty data-value always goes last.
//   data-sort="groups"           moves each <tbody> as a whole, by its first row.
// <input data-filter="T">        keeps the items that have every word in their columns.
// <select data-filter="T" name=K>  keeps those whose data-K has the chosen word.
// <output data-count="T">        says how many are shown.
// <button data-toggle>           shows and hides the next <tr class="details">.
// <a href="#R">                  goes to <tr id="R"> and opens it, whatever the filters were.
// <button data-copy>             copies the <pre> of its .snippet.
"use strict";

const collator = new Intl.Collator("en", { numeric: true });
const firstRow = (item) => (item.rows ? item.rows[0] : item);
const itemsOf = (table) => [
  ...(table.dataset.sort === "groups" ? table.tBodies : table.tBodies[0].rows),
];
const controlsOf = (table) => [...document.querySelectorAll(`[data-filter="${table.id}"]`)];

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
  const controls = controlsOf(table);
  const keeps = (control, item) => {
    if (!control.value) return true;
    if (control.tagName === "SELECT") {
      return item.dataset[control.name].split(" ").includes(control.value);
    }
    const cells = item.querySelectorAll("td:not([colspan])");
    const text = [...cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    return control.value.toLowerCase().split(/\s+/).every((word) => text.includes(word));
  };
  const items = itemsOf(table);
  for (const item of items) item.hidden = !controls.every((control) => keeps(control, item));
  const count = document.querySelector(`[data-count="${table.id}"]`);
  if (count) count.value = `${items.filter((item) => !item.hidden).length} of ${items.length}`;
}

function expand(button, open) {
  let details = button.closest("tr").nextElementSibling;
  while (!details.matches(".details")) details = details.nextElementSibling;
  details.hidden = !open;
  button.setAttribute("aria-expanded", open);
}

function reveal(hash) {
  const button = document.getElementById(hash.slice(1))?.querySelector("[data-toggle]");
  if (!button) return;
  if (button.closest("[hidden]")) {
    for (const control of controlsOf(button.closest("table"))) control.value = "";
    filter(button.closest("table"));
  }
  expand(button, true);
}

async function copy(button) {
  const code = button.closest(".snippet").querySelector("pre");
  for (const each of document.querySelectorAll("[data-copy]")) each.textContent = "Copy";
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page from a plain http:// address has no clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = "Press Ctrl+C or ⌘C";
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (target.matches("a[href^='#']")) {
    reveal(target.hash);
  } else if (button?.matches("[data-toggle]")) {
    expand(button, button.getAttribute("aria-expanded") !== "true");
  } else if (button?.matches("[data-copy]")) {
    copy(button);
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
reveal(location.hash);
