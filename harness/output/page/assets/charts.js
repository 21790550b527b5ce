// The charts that compare generators. Besides its colour, each has a marker of its own or its name on an axis.
"use strict";

(() => {
  const { generators, unit, stepped, closeness } = dataOf("charts");
  const shapes = Object.keys(MARKERS);
  generators.forEach((own, place) => Object.assign(own, { place, marker: shapes[place % shapes.length] }));
  const names = {
    range: [generators.length - 0.4, -0.6], grid: false,
    ticks: generators.map((own) => own.place), labels: generators.map((own) => own.name),
  };
  const counts = (values) => {
    const most = values.reduce((a, b) => Math.max(a, b), 1);
    return { range: [-0.03 * most, 1.05 * most], whole: true, format: "0,0" };
  };
  const percent = (share) => `${Math.round(100 * share)}%`;

  // Only the points that are `marked` show; each tells its value.
  function addCurve(chart, own, x, y, text, marked) {
    const line = { line_color: own.colour, line_width: 2.2 };
    if (stepped && chart.name !== "closeness") chart.step(x, y, "after", line);
    else chart.line(x, y, line);
    const data = { x, y, text: text.map((words) => `${own.name}: ${words}`), shown: x.map((_, n) => Number(marked(n))) };
    addDots(chart, own.name, data, { marker: own.marker, size: own.place % shapes.length < 2 ? 7 : 10, color: own.colour, alpha: { field: "shown" } });
  }

  const overTime = (metric) => (id) => {
    const series = generators.map((own) => own.over_time[metric]), steps = series[0].at;
    const across = { title: unit === "minutes" ? "Minutes" : "Tests", grid: false, whole: unit === "tests", format: "0,0.[000]" };
    const chart = newChart(id, across, counts(series.flatMap((own) => [...own.mean, ...own.high])));
    series.forEach(({ at, low, high }, place) => {
      if (!high.includes(null)) chart.varea(at, low, high, { fill_color: generators[place].colour, fill_alpha: 0.16 });
    });
    series.forEach(({ at, mean, low, high }, place) => {
      const interval = (n) => (high[n] === null ? "" : ` [${rounded(low[n])}, ${rounded(high[n])}]`);
      const text = at.map((step, n) => `${rounded(mean[n])}${interval(n)} after ${rounded(step)} ${unit}`);
      addCurve(chart, generators[place], at, mean, text, (n) => !stepped && n % Math.ceil(steps.length / 13) === 0);
    });
    return showChart(chart, generators);
  };

  const spread = (metric) => (id) => {
    const all = generators.flatMap((own) => own.sessions[metric].values);
    const chart = newChart(id, metric === "diameter" ? {} : counts(all), names);
    for (const own of generators) {
      const { values, quartiles: [low, median, high] } = own.sessions[metric], y = own.place;
      if (!values.length) continue;
      chart.quad([low], [high], [y + 0.32], [y - 0.32], { fill_color: own.colour, fill_alpha: 0.14, line_color: own.colour });
      chart.segment([median], [y - 0.32], [median], [y + 0.32], { line_color: "#1c2530", line_width: 2 });
      // Equal values fan out, so that every session shows.
      const fanned = values.map((value, n) => {
        const equal = values.filter((other) => other === value).length;
        const rank = values.slice(0, n).filter((other) => other === value).length;
        return y + (rank - (equal - 1) / 2) * Math.min(0.15, 0.7 / equal);
      });
      const text = values.map((value) => `${own.name}: ${rounded(value)}`);
      addDots(chart, own.name, { x: values, y: fanned, text }, { size: 6, color: own.colour, alpha: 0.8 });
    }
    return showChart(chart);
  };

  const reliability = (measure, worded) => (id) => {
    const ends = (own) => ["", "_low", "_high"].map((end) => own.reliability[measure + end]);
    const across = measure === "p" ? { range: [-0.02, 1.03], format: "0%" } : counts(generators.flatMap(ends));
    const chart = newChart(id, across, names);
    for (const own of generators) {
      const [value, low, high] = ends(own), y = own.place;
      if (value === null) {
        chart.text([0], [y], ["found none"], { text_baseline: "middle", text_font_size: "12.5px" });
        continue;
      }
      if (high !== null) chart.segment([low], [y], [high], [y], { line_color: own.colour, line_width: 2.2 });
      const text = `${own.name}: ${worded(value)}${high === null ? "" : ` [${worded(low)}, ${worded(high)}]`}`;
      addDots(chart, own.name, { x: [value], y: [y], text: [text] }, { size: 11, color: own.colour });
    }
    return showChart(chart);
  };

  function nearness(id) {
    const chart = newChart(id, { ...closeness, range: [1.06, -0.03] }, { range: [-0.02, 1.04], format: "0%" });
    for (const own of generators.filter((each) => each.within.length)) {
      addCurve(chart, own, closeness.levels, own.within, own.within.map(percent), (n) => n % 5 === 0);
    }
    return showChart(chart, generators);
  }

  drawInTurn({
    "time-violations": overTime("violations"),
    "time-distinct": overTime("distinct"),
    "spread-violations": spread("violations"),
    "spread-distinct": spread("distinct"),
    "reliability-p": reliability("p", percent),
    "reliability-f": reliability("f", rounded),
    closeness: nearness,
    "spread-diameter": spread("diameter"),
  });
})();
