// The map of failures over two variables that the reader chooses. Each cell leads to its tests.
"use strict";

(() => {
  const { axes, counts } = dataOf("map");
  const menus = [byId("map-x"), byId("map-y")];
  const PALE = [255, 233, 204], DEEP = [168, 71, 0];

  function cell(failed, all, bins) {
    if (!all) return html("td");
    const share = failed / all, paint = PALE.map((pale, n) => Math.round(pale + share * (DEEP[n] - pale)));
    const words = `${bins.map(([name, bin]) => `${name} ${bin.text}`).join(", ")}: ${failed} of ${all} violate`;
    const button = html("button", {
      type: "button", title: words, "aria-label": words,
      style: failed ? `background: rgb(${paint}); color: ${share > 0.85 ? "#fff" : "#000"}` : "",
    }, `${failed} `, html("span", {}, `of ${all}`));
    button.onclick = () => testTable.showRegion(bins);
    return html("td", {}, button);
  }

  function draw() {
    const [x, y] = menus.map((menu) => Number(menu.value)), alone = x === y;
    const tables = counts[`${Math.min(x, y)},${Math.max(x, y)}`];
    const count = (table, i, j) => (alone ? table[i][i] : x < y ? table[i][j] : table[j][i]);
    const rows = (alone ? [{ text: "all" }] : axes[y].bins).map((up, j) =>
      html("tr", {}, html("th", { scope: "row" }, up.text), ...axes[x].bins.map((across, i) => {
        const bins = [[axes[x].name, across], [axes[y].name, up]].slice(0, alone ? 1 : 2);
        return cell(...tables.map((table) => count(table, i, j)), bins);
      })));
    const foot = html("tr", {}, html("th"), ...axes[x].bins.map((bin) => html("th", { scope: "col" }, bin.text)));
    byId("map-cells").replaceChildren(html("tbody", {}, ...rows.reverse()), html("tfoot", {}, foot));
  }

  menus.forEach((menu, place) => {
    menu.append(...axes.map((axis, n) => option(n, axis.name)));
    menu.value = Math.min(place, axes.length - 1);
    menu.onchange = draw;
  });
  draw();
})();
