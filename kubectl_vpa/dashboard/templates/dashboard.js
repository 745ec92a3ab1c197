// Keeps the stated age true in an open tab, and the reader's view over a reload.
{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const freshness = document.getElementById("freshness");
  const span = (seconds) => {
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
    return Math.round(seconds / size) + unit;
  };
  // By the wall clock, which runs on while the machine sleeps.
  const loaded = Date.now();
  const tick = () => {
    const { age, due, old } = freshness.dataset;
    const seconds = Number(age) + Math.max(0, Date.now() - loaded) / 1000;
    for (const each of all("[data-span]")) each.textContent = span(seconds);
    freshness.classList.toggle("due", seconds > Number(due));
    freshness.classList.toggle("old", seconds > Number(old));
  };
  if (freshness) {
    setInterval(tick, 1000);
    document.addEventListener("visibilitychange", tick);
    freshness.querySelector("button").addEventListener("click", () => location.reload());
  }

  const nameOf = (toggle) => toggle.closest("tbody").querySelector("a.open").href + toggle.textContent;
  const headings = all("[data-sort] th");
  const controls = all("[data-filter]");
  // The place is kept by what lies below the warning and the rankings, whose heights change.
  const place = () => document.querySelector("#containers, #holds, footer").getBoundingClientRect().top;
  window.addEventListener("pagehide", () => {
    const view = {
      filters: controls.map((each) => each.value),
      orders: headings.map((each) => each.getAttribute("aria-sort")),
      opened: all('[data-toggle][aria-expanded="true"]').map(nameOf),
      place: scrollY ? place() : null,
    };
    sessionStorage.setItem(location.pathname, JSON.stringify(view));
  });
  window.addEventListener("pageshow", ({ persisted }) => {
    const fresh = performance.getEntriesByType("navigation")[0].type === "navigate";
    const view = !persisted && !fresh && JSON.parse(sessionStorage.getItem(location.pathname));
    if (!view) return;
    controls.forEach((each, n) => {
      each.value = view.filters[n] ?? "";
      // What was chosen may be gone from the list.
      if (each.selectedIndex < 0) each.selectedIndex = 0;
      each.dispatchEvent(new Event("change"));
    });
    headings.forEach((each, n) => {
      const differs = () => view.orders[n] && each.getAttribute("aria-sort") !== view.orders[n];
      for (let clicks = 0; clicks < 2 && differs(); clicks++) each.querySelector("button").click();
    });
    for (const each of all("[data-toggle]")) if (view.opened.includes(nameOf(each))) expand(each, true);
    // After the browser's own attempt, which goes by the page as it was before the filters.
    if (view.place !== null) setTimeout(() => scrollBy(0, place() - view.place));
  });
}
