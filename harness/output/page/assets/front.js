// DeepGD's Pareto front.
"use strict";

drawInTurn({
  front(id) {
    const sets = dataOf("front");
    const chart = newChart(id, { title: "Mean Gini score" }, { title: "Geometric diversity (log)" });
    const series = [
      { name: "Sets on the front", colour: "#0072B2", marker: "circle", size: 7, members: sets },
      { name: "Chosen", colour: "#D55E00", marker: "diamond", size: 18, members: sets.filter((set) => set.chosen) },
    ];
    for (const { name, colour, marker, size, members } of series) {
      const x = members.map((set) => set.uncertainty ?? NaN), y = members.map((set) => set.diversity ?? NaN);
      const text = x.map((_, n) => `Gini ${rounded(x[n])}, diversity ${rounded(y[n])}`);
      addDots(chart, name, { x, y, text }, { color: colour, marker, size });
    }
    return showChart(chart, series);
  },
});
