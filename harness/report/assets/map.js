// The map of failures over two variables that the reader chooses.
"use strict";

drawInTurn({
  async map(id) {
    const { axes, counts } = dataOf("map");
    const menus = [byId("map-x"), byId("map-y")], node = byId(id).querySelector(".plot");
    const chosen = () => menus.map((menu) => Number(menu.value));

    function draw() {
      const [x, y] = chosen();
      const alone = x === y, across = axes[x].bins, up = alone ? [{ text: "all" }] : axes[y].bins;
      const tables = counts[`${Math.min(x, y)},${Math.max(x, y)}`];
      const count = (table, i, j) => (alone ? table[i][i] : x < y ? table[i][j] : table[j][i]);
      const cells = (make) => up.map((_, j) => across.map((_, i) => make(...tables.map((table) => count(table, i, j)))));
      const roomy = node.clientWidth / across.length > 62;
      node.style.height = `${8 + 2.3 * Math.min(up.length, 14)}rem`;
      const edge = (bins) => ({ ...namedAxis(bins.map((bin) => bin.text)), range: [-0.5, bins.length - 0.5] });
      return plot(id, [{
        type: "heatmap", z: cells((failed, all) => (all ? failed / all : null)), zmin: 0, zmax: 1, xgap: 2, ygap: 2,
        text: cells((failed, all) => (all ? `${failed} of ${all}` : "")), texttemplate: roomy ? "%{text}" : "",
        hovertemplate: "%{text} violate<extra></extra>", hoverongaps: false,
        colorscale: [[0, "#ffffff"], [0.001, "#fff1dc"], [0.5, "#f5a75a"], [1, "#a84700"]],
        colorbar: { tickformat: ".0%", thickness: 10, outlinewidth: 0, xpad: 4 },
      }], {
        height: node.clientHeight, plot_bgcolor: "#dde2e8",
        xaxis: { title: axes[x].name, ...edge(across) }, yaxis: { title: alone ? "" : axes[y].name, ...edge(up) },
      });
    }

    menus.forEach((menu, place) => {
      menu.append(...axes.map((axis, n) => option(n, axis.name)));
      menu.value = Math.min(place, axes.length - 1);
      menu.onchange = draw;
    });
    await draw();
    node.on("plotly_click", ({ points: [point] }) => {
      const [x, y] = chosen(), bins = [[x, point.x], [y, point.y]].slice(0, x === y ? 1 : 2);
      testTable.showRegion(bins.map(([axis, bin]) => [axes[axis].name, axes[axis].bins[bin]]));
    });
  },
});
chartsDrawn.then(() => performance.mark("drawn"));
