// The map of failures and errors over two variables that the reader chooses. Each cell leads to its tests.
"use strict";

(() => {
  const { axes, counts } = dataOf("map");
  const table = byId("map-cells"), menus = { across: byId("map-x"), up: byId("map-y") };
  const PALE = [255, 233, 204], DEEP = [168, 71, 0];
  const STEPS = { ArrowLeft: { across: true, by: -1 }, ArrowRight: { across: true, by: 1 }, ArrowUp: { by: -1 }, ArrowDown: { by: 1 } };
  let drawn = null;

  function cell([failed, errors, invalid, passed], bins) {
    const all = failed + errors + invalid + passed;
    if (!all) return html("td");
    const share = failed / (failed + passed), paint = PALE.map((pale, n) => Math.round(pale + share * (DEEP[n] - pale)));
    const filter = bins.map((bin) => bin.rule).join(" and ");
    const others = [errors && `${errors} error${errors > 1 ? "s" : ""}`, invalid && `${invalid} invalid`].filter(Boolean);
    const words = [`${filter}: ${failed} of ${all} violate`, ...others].join(", ");
    const link = html("a", {
      href: address.linkTo("tests", { filter }), title: words, "aria-label": words, tabindex: -1,
      style: failed ? `background-color: rgb(${paint})` : "",
    }, html("strong", {}, failed), ` of ${all}`, ...others.map((text) => html("small", {}, ` ${text}`)));
    link.classList.toggle("dark", share > 0.85);
    link.classList.toggle("spoilt", errors > 0);
    return html("td", {}, link);
  }

  function draw(x, y) {
    const alone = x === y, tables = counts[`${Math.min(x, y)},${Math.max(x, y)}`];
    const count = (own, i, j) => (alone ? own[i][i] : x < y ? own[i][j] : own[j][i]);
    const rows = (alone ? [{ text: "all" }] : axes[y].bins).map((up, j) =>
      html("tr", {}, html("th", { scope: "row" }, up.text), ...axes[x].bins.map((across, i) =>
        cell(tables.map((own) => count(own, i, j)), alone ? [across] : [across, up]))));
    const foot = html("tr", {}, html("th"), ...axes[x].bins.map((bin) => html("th", { scope: "col" }, bin.text)));
    table.replaceChildren(html("tbody", {}, ...rows.reverse()), html("tfoot", {}, foot));
    table.querySelector("a")?.setAttribute("tabindex", 0);
  }

  // The map is one stop for Tab: the cell that last had the focus.
  table.addEventListener("focusin", ({ target }) => {
    for (const link of table.querySelectorAll("a")) link.tabIndex = link === target ? 0 : -1;
  });
  table.onkeydown = (event) => {
    const step = !event.altKey && !event.metaKey && STEPS[event.key], from = event.target.closest("td");
    if (!step) return;
    event.preventDefault();
    // Along a row the arrows go on into the next, so that no cell is out of reach between empty ones.
    const links = [...table.querySelectorAll("a")].filter((link) => step.across || link.parentElement.cellIndex === from.cellIndex);
    links[links.indexOf(event.target) + step.by]?.focus();
  };

  for (const [side, menu] of Object.entries(menus)) {
    menu.append(...axes.map((axis, n) => option(n, axis.name)));
    menu.onchange = () => address.amend({ at: "where", [side]: axes[menu.value].name });
  }
  address.watch((view) => {
    const chosen = Object.entries(menus).map(([side, menu], usual) => {
      const named = axes.findIndex((axis) => axis.name === view[side]);
      return (menu.selectedIndex = named < 0 ? Math.min(usual, axes.length - 1) : named);
    });
    if (String(chosen) !== drawn) draw(...chosen);
    drawn = String(chosen);
  });
})();
