"use strict";
// The pages are complete without this. It adds the theme switch, copying, filters and read-outs.
(() => {
  const root = document.documentElement;
  const one = (selector, within = document) => within.querySelector(selector);
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const say = (text) => { one("#said").textContent = text; };

  // A sandboxed artifact viewer throws on storage and on history.
  const ifAllowed = (action) => { try { return action(); } catch { return null; } };

  root.dataset.theme = ifAllowed(() => localStorage.getItem("nightowl-theme")) ?? "";

  function themeSwitch(button) {
    const isDark = () =>
      root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    const label = () => { button.textContent = isDark() ? "Light theme" : "Dark theme"; };
    button.addEventListener("click", () => {
      root.dataset.theme = isDark() ? "light" : "dark";
      ifAllowed(() => localStorage.setItem("nightowl-theme", root.dataset.theme));
      label();
    });
    label();
    button.hidden = false;
  }

  // A page that nobody rewrites must not stay green for ever.
  function warnIfAged(notice) {
    const seconds = Date.now() / 1000 - Number(notice.dataset.written);
    if (seconds < Number(notice.dataset.overdue)) return;
    const days = Math.round(seconds / 86400);
    notice.textContent = `This report is ${days} days old, and says nothing of the nights since.`;
    notice.hidden = false;
  }

  async function copy(button) {
    const source = button.previousElementSibling;
    let copied = true;
    try {
      await navigator.clipboard.writeText(source.textContent);
    } catch {  // plain http has no clipboard API
      getSelection().selectAllChildren(source);
      copied = document.execCommand("copy");
    }
    button.textContent = copied ? "Copied" : "Ctrl+C";
    say(copied ? "Copied." : "Selected; press Control and C to copy.");
    setTimeout(() => { button.textContent = "Copy"; say(""); }, 1500);
  }

  function readOut(plot) {
    const tips = JSON.parse(plot.dataset.tips);
    const readout = one(".readout", plot.parentElement);
    const summary = readout.textContent;
    const cursor = Object.assign(document.createElement("span"), { className: "cursor" });
    let at = tips.length;
    const show = (index) => {
      at = Math.max(0, Math.min(tips.length - 1, index));
      cursor.style.left = `${tips[at][0] * 100}%`;
      plot.append(cursor);
      readout.textContent = tips[at][1];
    };
    const reset = () => { at = tips.length; cursor.remove(); readout.textContent = summary; };
    plot.addEventListener("pointermove", (event) => {
      const box = plot.getBoundingClientRect();
      const distances = tips.map(([x]) => Math.abs(x - (event.clientX - box.left) / box.width));
      show(distances.indexOf(Math.min(...distances)));
    });
    plot.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      show(at + step);
      say(readout.textContent);
    });
    plot.addEventListener("pointerleave", reset);
    plot.addEventListener("blur", reset);
  }

  function filterMatrix(form) {
    const body = one(".matrix tbody");
    const page = body.rows.length;
    const calm = ["passing", "fixed"];
    const collator = new Intl.Collator(undefined, { numeric: true });
    const rows = [...body.rows, ...one("#rest").content.children].map((element) => ({
      element,
      name: element.cells[0].textContent.toLowerCase(),
      cells: all("td[data-states]", element).map((cell) => cell.dataset),
    }));
    const fields = all("[name]", form);
    let limit = page;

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
      const column = form.elements.lane.selectedIndex;
      for (const row of [one(".matrix thead tr"), ...shown]) {
        [...row.cells].forEach((cell, n) => { cell.hidden = n > 0 && column > 0 && n !== column; });
      }
      body.replaceChildren(...shown);
      const total = `${rows.length.toLocaleString("en")} check${rows.length === 1 ? "" : "s"}`;
      const matching = found.length < rows.length ? `${found.length.toLocaleString("en")} of ` : "";
      const cut = found.length > limit ? `, the first ${limit} shown` : "";
      one("#matches").textContent = found.length ? matching + total + cut : "No check matches.";
      one("#more").hidden = !cut;
    }

    const given = new URLSearchParams(location.search);
    for (const field of fields) {
      field.value = given.get(field.name) ?? "";
      if (field.selectedIndex < 0) field.selectedIndex = 0;
    }
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", () => {
      const query = `${new URLSearchParams(fields.filter((f) => f.value).map((f) => [f.name, f.value]))}`;
      ifAllowed(() => history.replaceState(null, "", query ? `?${query}` : location.pathname));
      limit = page;
      apply();
    });
    one("#more").addEventListener("click", () => { limit += 5 * page; apply(); });
    document.addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === form.elements.q) return;
      event.preventDefault();
      form.elements.q.focus();
    });
    apply();
  }

  document.addEventListener("click", (event) => { if (event.target.matches(".copy")) copy(event.target); });
  document.addEventListener("DOMContentLoaded", () => {
    all(".theme").forEach(themeSwitch);
    all("#aged").forEach(warnIfAged);
    all(".plot").forEach(readOut);
    all(".filters").forEach(filterMatrix);
  });
})();
