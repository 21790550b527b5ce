// The charts that compare generators. Besides its colour, each has a marker of its own or its name on an axis.
"use strict";

(() => {
  const { generators, unit, stepped, closeness } = dataOf("charts");
  const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star", "x"];
  const names = generators.map((own) => own.name);
  const nameAxis = { ...namedAxis(names), range: [names.length - 0.4, -0.6] };
  const countAxis = (values) => {
    const most = Math.max(1, ...values);
    return { range: [-0.03 * most, 1.05 * most], ...(most < 6 ? { dtick: 1 } : {}) };
  };
  const curve = (own, place, x, y, line = {}) => ({
    x, y, name: shortText(own.name), legendgroup: `${place}`, mode: stepped ? "lines" : "lines+markers",
    line: { color: own.colour, width: 2.2, ...line },
    marker: { symbol: SYMBOLS[place % SYMBOLS.length], size: 7, maxdisplayed: 13 },
  });

  const overTime = (metric) => (id) => {
    const series = generators.map((own) => own.over_time[metric]);
    const bands = series.flatMap(({ at, low, high }, place) => high.includes(null) ? [] : {
      x: [...at, ...[...at].reverse()], y: [...high, ...[...low].reverse()], fill: "toself", mode: "none",
      fillcolor: faded(generators[place].colour, 0.16), legendgroup: `${place}`, showlegend: false, hoverinfo: "skip",
    });
    const lines = series.map(({ at, mean }, place) =>
      curve(generators[place], place, at, mean, stepped ? { shape: "hv" } : {}));
    return plot(id, [...bands, ...lines], {
      showlegend: names.length > 1, hovermode: "x unified",
      xaxis: { title: unit === "minutes" ? "Minutes" : "Tests", showgrid: false, hoverformat: ",.4~r" },
      yaxis: { ...countAxis(series.flatMap((own) => [...own.mean, ...own.high])), hoverformat: ",.2~f" },
    });
  };

  const spread = (metric) => (id) => {
    const boxes = generators.map((own, place) => ({
      type: "box", orientation: "h", x: own.sessions[metric], y0: place, name: shortText(own.name), width: 0.62,
      boxpoints: "all", pointpos: 0, jitter: 0.7, boxmean: true, hoveron: "points", hoverinfo: "x+name",
      fillcolor: faded(own.colour, 0.14), line: { color: own.colour, width: 1.5 }, marker: { size: 5, opacity: 0.75 },
    }));
    const xaxis = metric === "diameter" ? {} : countAxis(boxes.flatMap((box) => box.x));
    return plot(id, boxes, { xaxis, yaxis: nameAxis });
  };

  const reliability = (measure, xaxis) => (id) => {
    const dots = generators.map((own, place) => {
      const [value, low, high] = ["", "_low", "_high"].map((end) => own.reliability[measure + end]);
      const dot = { y: [place], name: shortText(own.name), cliponaxis: false };
      if (value === null) return { ...dot, x: [0], mode: "text", text: "  found none", textposition: "right", hoverinfo: "skip" };
      return {
        ...dot, x: [value], mode: "markers", hoverinfo: "x+name", marker: { color: own.colour, size: 10 },
        error_x: { array: [(high ?? value) - value], arrayminus: [value - (low ?? value)], color: own.colour, width: 5 },
      };
    });
    return plot(id, dots, { xaxis, yaxis: nameAxis });
  };

  const nearness = (id) =>
    plot(id, generators.map((own, place) => curve(own, place, closeness.levels, own.within)), {
      showlegend: names.length > 1, hovermode: "closest",
      xaxis: { title: closeness.title, tickvals: closeness.ticks, ticktext: closeness.labels, range: [1.03, -0.03] },
      yaxis: { tickformat: ".0%", range: [-0.02, 1.04] },
    });

  drawInTurn({
    "time-violations": overTime("violations"),
    "time-distinct": overTime("distinct"),
    "spread-violations": spread("violations"),
    "spread-distinct": spread("distinct"),
    "reliability-p": reliability("p", { tickformat: ".0%", range: [0, 1.03] }),
    "reliability-f": reliability("f", { rangemode: "tozero", hoverformat: ",.1f" }),
    closeness: nearness,
    "spread-diameter": spread("diameter"),
  });
})();
