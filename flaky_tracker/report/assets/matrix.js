// The matrix: its filters, which the address keeps, and the reader's place, which the history keeps.
document.addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector(".filters");
  if (!form) return;
  const [box, table, matches, more, nothing, rest] =
    [".scroll", ".matrix", "#matches", "#more", "#nothing", "#rest"].map((name) => document.querySelector(name));
  const body = table.tBodies[0];
  const page = body.rows.length;
  const lanes = [...form.elements.lane.options].slice(1).map((option) => option.value);
  const calm = ["passing", "fixed"];
  const collator = new Intl.Collator(undefined, { numeric: true });
  const rows = [...body.rows, ...rest.content.children].map((element) => ({
    element,
    name: (element.dataset.name ?? element.cells[0].textContent).toLowerCase(),
    cells: [...element.querySelectorAll("td[data-states]")].map((cell) => cell.dataset),
  }));
  const fields = [...form.querySelectorAll("[name]")];
  const left = history.state ?? {};
  let limit = left.limit ?? page;

  function remember(address) {
    const place = { limit, page: scrollY, top: box.scrollTop, left: box.scrollLeft };
    try { history.replaceState(place, "", address); } catch { /* a sandboxed viewer forbids it */ }
  }

  // Headers stick to the window, unless the table has to scroll sideways in a box of its own.
  function fit() {
    const overflows = box.classList.toggle("overflowing", table.offsetWidth > box.offsetWidth + 1);
    document.querySelector("#sideways").hidden = !overflows;
  }

  function whyNothing({ q, state, lane }) {
    if (lane && !lanes.includes(lane)) return `No check matches: this report has no lane “${lane}”.`;
    const asked = [
      q && `has “${q}” in its name`,
      state && (state === "trouble" ? "needs a look" : `is in the state “${state}”`),
      lane && !state && "runs",
    ];
    return `No check matches: none ${asked.filter(Boolean).join(" and ")}${lane ? ` on ${lane}` : ""}.`;
  }

  function apply() {
    const { q, state, lane, sort } = Object.fromEntries(fields.map((f) => [f.name, f.value]));
    const words = q.toLowerCase().split(/\s+/);
    const wanted = (label) => (state === "trouble" ? !calm.includes(label) : !state || label === state);
    const fits = (cell) => (!lane || cell.label === lane) && cell.states.split(" ").some(wanted);
    const worst = (row) => Math.max(...row.cells.filter(fits).map((cell) => Number(cell[sort] ?? 0)));
    const found = rows.filter((row) => words.every((w) => row.name.includes(w)) && row.cells.some(fits));
    if (sort === "name") found.sort((a, b) => collator.compare(a.name, b.name));
    else if (sort) {
      for (const row of found) row.key = worst(row);
      found.sort((a, b) => b.key - a.key);
    }
    const shown = found.slice(0, limit).map((row) => row.element);
    const column = lanes.indexOf(lane) + 1;
    for (const row of [table.tHead.rows[0], ...shown]) {
      [...row.cells].forEach((cell, n) => { cell.hidden = n > 0 && column > 0 && n !== column; });
    }
    table.style.setProperty("--lanes", column ? 1 : lanes.length);
    body.replaceChildren(...shown);
    const total = `${rows.length.toLocaleString("en")} check${rows.length === 1 ? "" : "s"}`;
    const matching = found.length < rows.length ? `${found.length.toLocaleString("en")} of ` : "";
    const cut = found.length > limit ? `, the first ${limit} shown` : "";
    matches.textContent = matching + total + cut;
    more.hidden = !cut;
    box.hidden = !found.length;
    nothing.hidden = !box.hidden;
    nothing.firstElementChild.textContent = box.hidden ? whyNothing({ q, state, lane }) : "";
    fit();
  }

  function onInput() {
    const query = `${new URLSearchParams(fields.filter((f) => f.value).map((f) => [f.name, f.value]))}`;
    limit = page;
    apply();
    remember(query ? `?${query}` : location.pathname);
  }

  const given = new URLSearchParams(location.search);
  for (const field of fields) {
    const value = given.get(field.name) ?? "";
    field.value = value;
    // A link may be older than this report. To drop its filter would show what nobody asked for.
    if (field.selectedIndex < 0 && field.name !== "sort") field.add(new Option(value, value, false, true));
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", onInput);
  nothing.lastElementChild.addEventListener("click", () => { form.reset(); onInput(); form.elements.q.focus(); });
  more.addEventListener("click", () => {
    const known = body.rows.length;
    limit += 5 * page;
    apply();
    body.rows[known].querySelector("a, button").focus({ preventScroll: true });
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === form.elements.q) return;
    event.preventDefault();
    form.elements.q.focus();
  });
  let resting;
  document.addEventListener("scroll", () => { clearTimeout(resting); resting = setTimeout(remember, 300); }, true);
  document.addEventListener("click", () => remember());
  addEventListener("resize", fit);
  apply();
  if (left.limit) {
    box.scrollTo(left.left, left.top);
    scrollTo(0, left.page);
  }
});
