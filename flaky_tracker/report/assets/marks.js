// A strip's marks: point at one to read its card; click, tap or press Enter to keep the card open.
(() => {
  const PLACES = 30;
  const OUTCOMES = ["failed", "passed", "infra", "skipped", "missing"];
  const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
  const files = new Map();
  const strips = new WeakMap();
  let card, cursor;
  let open = null;  // the strip's button, its marks, the one shown, and whether the card is kept
  let asked = 0;  // a file that arrives late must not answer an earlier question

  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children.filter(Boolean));
    return element;
  };
  const fromRoot = (path) => new URL(path, document.querySelector(".brand").href).href;
  const link = ([text, path], className = "") =>
    path ? make("a", { href: fromRoot(path), className }, text) : make("span", { className }, text);
  const dayAndTime = (minutes) => {
    const time = new Date(minutes * 60000);
    const day = `${time.getUTCDate()} ${MONTHS[time.getUTCMonth()]} ${time.getUTCFullYear()}`;
    return `${day}, ${time.toISOString().slice(-13, -8)}`;
  };

  function load(path) {
    if (!files.has(path)) {
      files.set(path, new Promise((resolve) => {
        const script = make("script", { src: fromRoot(path) });
        script.onload = script.onerror = () => {
          let minutes = 0;
          if (script.marks) script.marks.minutes = script.marks.minutes.map((step) => (minutes += step));
          else files.delete(path);
          resolve(script.marks);
        };
        document.head.append(script);
      }));
    }
    return files.get(path);
  }

  // A mark is its outcome, a title, and a function that gives the rows of its card.
  function attemptMarks(file, place) {
    const { check, lane, attempts, silent } = file.strips[place];
    const first = file.strips.slice(0, place).reduce((sum, strip) => sum + strip.attempts, 0);
    const subject = () => ["check", link(check), ` on ${lane}`];
    const marks = Array.from({ length: attempts }, (_, n) => {
      const at = first + n;
      const word = ({ words, codes }) => words[codes[at]];
      const outcome = OUTCOMES[file.outcomes[at]];
      const rows = () => {
        const [id, message, evidence] = file.details[at] ?? [];
        const [fault, host] = [word(file.faults), outcome !== "missing" && word(file.hosts)];
        const cause = [fault && link(fault, "line"), message && make("span", { className: fault ? "line quiet" : "" }, message)];
        const absent = (text) => make("span", { className: "quiet" }, text);
        const logs = evidence?.length ? evidence.map((each) => link(each, each[1] ? "source" : "source quiet"))
          : [absent(evidence ? "none was recorded" : "past the report’s budget; see its bundle")];
        return [
          subject(),
          ["commit", make("code", {}, word(file.commits))],
          ["host", host ? link(host) : absent("not recorded")],
          fault || message ? [outcome === "passed" ? "result" : "cause", ...cause]
            : outcome !== "passed" && ["cause", absent(evidence ? "not recorded" : "see its bundle")],
          ["log", ...logs],
          id && ["attempt", make("code", {}, id)],
        ];
      };
      return { outcome, title: dayAndTime(file.minutes[at]), rows };
    });
    const due = { outcome: "missing", title: "tonight", rows: () => [subject(), ["cause", "It was due, and did not report."]] };
    return silent ? [...marks, due] : marks;
  }

  async function marksOf(button) {
    if (strips.has(button)) return strips.get(button);
    if (button.dataset.nights) {
      return JSON.parse(button.dataset.nights).map((night) => {
        const [outcome, title, detail, path] = night ?? [];
        return night && { outcome, title, rows: () => [["", detail], path && ["", link(["Open this night", path])]] };
      });
    }
    const [path, place] = button.dataset.marks.split("#");
    const file = await load(path);
    const why = "Its file cannot be loaded. If the report has been written anew, reload this page.";
    if (!file) return [{ outcome: "unknown", title: "", rows: () => [["", why]] }];
    return strips.set(button, attemptMarks(file, Number(place))).get(button);
  }

  const isTroubled = (mark) => ["failed", "infra"].includes(mark?.outcome);
  function neighbour(step, fits = Boolean) {
    let at = open.at + step;
    while (at in open.marks && !fits(open.marks[at])) at += step;
    return at in open.marks ? at : null;
  }

  function fill() {
    const { marks, at, kept } = open;
    const mark = marks[at];
    card.querySelector(".top").replaceChildren(
      make("span", { className: `tag ${mark.outcome}` }, mark.outcome), " ", make("b", {}, mark.title), " ",
      make("span", { className: "quiet" }, `${(at + 1).toLocaleString("en")} of ${marks.length.toLocaleString("en")}`),
    );
    card.querySelector("dl").replaceChildren(...mark.rows().filter(Boolean).flatMap(([name, ...value]) =>
      [make("dt", {}, name), make("dd", {}, ...value.filter(Boolean).flatMap((part) => [part, " "]))]));
    for (const button of card.querySelectorAll("[data-step]")) {
      const fits = button.dataset.troubled ? isTroubled : Boolean;
      button.ariaDisabled = neighbour(Number(button.dataset.step), fits) === null;
    }
    card.classList.toggle("kept", kept);
    card.hidden = false;
  }

  // A kept card stays where it is, so that its buttons stay under the finger.
  function place(moves) {
    const strip = open.button.firstElementChild.getBoundingClientRect();
    const nth = PLACES - open.marks.length + open.at;
    cursor.style.left = `${(100 * nth) / PLACES}%`;
    cursor.className = nth < 0 ? "picked earlier" : "picked";
    open.button.append(cursor);
    if (!moves) return;
    const { offsetWidth: width, offsetHeight: height } = card;
    const middle = strip.left + (strip.width * (Math.max(0, nth) + 0.5)) / PLACES;
    const left = Math.max(8, Math.min(middle - width / 2, document.documentElement.clientWidth - width - 8));
    const isAbove = strip.bottom + height + 16 > innerHeight && strip.top > height + 16;
    card.style.left = `${left + scrollX}px`;
    card.style.top = `${(isAbove ? strip.top - height - 10 : strip.bottom + 10) + scrollY}px`;
  }

  function close() {
    asked += 1;
    if (!open) return;
    if (card.contains(document.activeElement)) open.button.focus({ preventScroll: true });
    open = null;
    card.hidden = true;
    cursor.remove();
  }

  // `x` is the pointer's. Without one it is the mark that is shown, or else the newest.
  async function show(button, x, kept) {
    const turn = (asked += 1);
    const marks = await marksOf(button);
    if (turn !== asked) return;
    let at = open?.button === button ? open.at : marks.length - 1;
    if (x !== null) {
      const strip = button.firstElementChild.getBoundingClientRect();
      const nth = Math.min(PLACES - 1, Math.max(0, Math.floor((PLACES * (x - strip.left)) / strip.width)));
      at = Math.max(0, marks.length - PLACES + nth);
    }
    if (open?.button === button && open.at === at && open.kept === kept) return;
    open = { button, marks, at, kept };
    open.at = marks[at] ? at : neighbour(1) ?? neighbour(-1);
    if (open.at === null) return close();
    fill();
    place(true);
    if (kept) card.focus({ preventScroll: true });
  }

  function go(at) {
    if (at === null || !open.marks[at]) return;
    // The link that has the focus is about to go.
    if (card.querySelector("dl").contains(document.activeElement)) card.focus({ preventScroll: true });
    open.at = at;
    fill();
    place(!open.kept);
    announce();
  }

  const announce = () => {
    document.querySelector("#said").textContent = [".top", "dl"].map((part) => card.querySelector(part).innerText).join(". ");
  };

  async function onKey(event) {
    const button = event.target.closest(".marks");
    if (event.key === "Escape") return close();
    if (event.altKey || event.ctrlKey || event.metaKey || !(button || card.contains(event.target))) return;
    if (event.key === "Tab" && !button) {
      // The card is last in the page, so Tab leaves it for its strip and goes on from there.
      const stops = [...card.querySelectorAll("button, a")];
      const leaves = event.shiftKey ? [card, stops[0]].includes(event.target) : event.target === stops.at(-1);
      if (leaves) close();
      if (leaves && event.shiftKey) event.preventDefault();
      return;
    }
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -1, End: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    if (button && open?.button !== button) {
      await show(button, null, false);
      if (!open) return;
      if (event.key !== "Home" && !event.shiftKey) return announce();
    }
    if (event.key === "Home") go(open.marks.findIndex(Boolean));
    else if (event.key === "End") go(open.marks.length - 1);
    else go(neighbour(step, event.shiftKey ? isTroubled : Boolean));
  }

  function onClick(event) {
    const button = event.target.closest(".marks");
    const { step, troubled } = event.target.dataset;
    if (button) show(button, event.detail ? event.clientX : null, true);
    else if (step) go(neighbour(Number(step), troubled ? isTroubled : Boolean));
    else if (!event.composedPath().includes(card) || event.target.matches(".close")) close();
  }

  function onPoint(event) {
    if (event.pointerType === "touch" || open?.kept) return;
    const button = event.target.closest?.(".marks");
    if (button) show(button, event.clientX, false);
    else close();
  }

  document.addEventListener("DOMContentLoaded", () => {
    if (!document.querySelector(".marks")) return;
    const control = (text, ariaLabel, data) => {
      const button = make("button", { type: "button", ariaLabel, className: data ? "" : "close" }, text);
      Object.assign(button.dataset, data);
      return button;
    };
    const controls = make("p", { className: "controls" },
      control("« Failure", "Older failure", { step: -1, troubled: 1 }), control("‹", "Older", { step: -1 }),
      control("›", "Newer", { step: 1 }), control("Failure »", "Newer failure", { step: 1, troubled: 1 }), control("×", "Close"));
    const hint = make("p", { className: "hint" }, "Click, or press Enter, for links and older marks. Keys: ← →");
    card = make("div", { className: "card", role: "dialog", ariaLabel: "The mark that is picked", tabIndex: -1, hidden: true },
      controls, make("p", { className: "top" }), make("dl", { className: "facts" }), hint);
    cursor = make("span");
    document.querySelector("main").append(card);
    document.addEventListener("click", onClick);
    document.addEventListener("keydown", onKey);
    document.addEventListener("pointermove", onPoint);
    document.addEventListener("input", close);
    document.addEventListener("focusin", ({ target }) => { if (open && target !== open.button && !card.contains(target)) close(); });
    document.querySelector(".scroll")?.addEventListener("scroll", () => open && place(true));
  });
})();
