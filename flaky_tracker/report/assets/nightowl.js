"use strict";
// The pages are complete without this. It adds the theme switch, copying and read-outs.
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

  document.addEventListener("click", (event) => { if (event.target.matches(".copy")) copy(event.target); });
  document.addEventListener("DOMContentLoaded", () => {
    all(".theme").forEach(themeSwitch);
    all("#aged").forEach(warnIfAged);
    all(".plot").forEach(readOut);
  });
})();
