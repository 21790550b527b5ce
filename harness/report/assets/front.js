// DeepGD's Pareto front.
"use strict";

drawInTurn({
  front(id) {
    const sets = dataOf("front");
    const dots = (name, chosen, marker) => ({ name, marker, mode: "markers", x: chosen.map((set) => set.uncertainty), y: chosen.map((set) => set.diversity) });
    return plot(id, [
      dots("Sets on the front", sets, { color: "#0072B2", size: 7 }),
      dots("Chosen", sets.filter((set) => set.chosen), { color: "#D55E00", size: 14, symbol: "diamond" }),
    ], { showlegend: true, xaxis: { title: "Mean Gini score" }, yaxis: { title: "Geometric diversity (log)" } });
  },
});
