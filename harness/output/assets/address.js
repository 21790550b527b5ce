// The address holds the view, as in `#replay?filter=rain&test=12`: the section in sight, then every choice made.
// So Back and Forward work, and a copy of the address shows a colleague the same.
"use strict";

const address = (() => {
  const painters = [], arrivals = new Map();
  let view;

  function parsed(hash) {
    const [, at, query] = hash.match(/^#?([^?]*)\??(.*)$/s);
    return { ...Object.fromEntries(new URLSearchParams(query)), at };
  }

  function spelt({ at, ...choices }) {
    const query = String(new URLSearchParams(Object.entries(choices).filter(([, value]) => value)));
    return `#${at}${query && "?"}${query}`;
  }

  function paint(wanted) {
    view = wanted;
    painters.forEach((painter) => painter(view));
    for (const button of document.querySelectorAll("[id$='-back']"))
      button.hidden = !history.state?.isLater || button.id !== `${view.at}-back`;
  }

  function arrive(isNew) {
    const section = byId(view.at);
    if (!section) return;
    const heading = section.querySelector("h1, h2, h3") ?? section;
    heading.tabIndex = -1;
    (arrivals.get(view.at)?.(isNew) ?? heading).focus({ preventScroll: true });
    section.scrollIntoView();
  }

  // A link may be drawn anew before the reader returns, so it is remembered by where it stands and leads.
  const sameLinks = (place, href) => [...document.querySelectorAll(`${place} a[href="${CSS.escape(href)}"]`)];

  function follow(link) {
    const href = link.getAttribute("href"), wanted = parsed(href);
    const place = link.closest("section") ? `#${link.closest("section").id}` : "nav";
    const left = { place, href, number: sameLinks(place, href).indexOf(link), scrolled: scrollY };
    history.replaceState({ ...history.state, left }, "", spelt(view));
    const outdated = "filter" in wanted ? ["status", "generator", "page"] : "test" in wanted ? ["beside", "row"] : [];
    const next = { ...view, ...Object.fromEntries(outdated.map((name) => [name, ""])), ...wanted };
    history.pushState({ isLater: place !== "nav" }, "", spelt(next));
    paint(next);
    arrive(href.includes("?"));
  }

  function restore() {
    paint(parsed(location.hash));
    const left = history.state?.left, link = left && sameLinks(left.place, left.href)[left.number];
    if (!link) return arrive(false);
    scrollTo(0, left.scrolled);
    link.focus();
  }

  function begin() {
    history.scrollRestoration = "manual";
    addEventListener("popstate", restore);
    document.addEventListener("click", (event) => {
      const link = event.target.closest("a[href^='#']");
      if (event.target.matches("[id$='-back']")) history.back();
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      follow(link);
    });
    document.addEventListener("keydown", ({ key, target }) => {
      const back = target.closest("section")?.querySelector("[id$='-back']:not([hidden])");
      if (key === "Escape" && !target.matches("input[type='search'], select")) back?.click();
    });
    paint(parsed(location.hash));
    arrive(false);
    performance.mark("usable");
  }

  return {
    begin,
    // The painter is given the view at the start, and after each change.
    watch: (painter) => painters.push(painter),
    // `target` gives what takes the focus in a section, and learns whether the reader has just chosen something there.
    onArrival: (at, target) => arrivals.set(at, target),
    // For a choice made within a section, which Back need not undo.
    amend(choices) {
      const next = { ...view, ...choices };
      paint(next);
      history.replaceState({ isLater: history.state?.isLater }, "", spelt(next));
    },
    linkTo: (at, choices) => spelt({ at, ...choices }),
  };
})();

// A table's first column stays in sight, so what has the focus must come out from under it.
document.addEventListener("focusin", ({ target }) => {
  const pinned = target.closest(".pinned tr")?.firstElementChild;
  if (!pinned || pinned.contains(target)) return;
  const scroller = target.closest(".scroll"), { left, right } = target.getBoundingClientRect();
  const covered = pinned.getBoundingClientRect().right - left, beyond = right - scroller.getBoundingClientRect().right;
  if (target.matches(":focus-visible")) scroller.scrollLeft += Math.min(Math.max(beyond, 0), -covered);
});
