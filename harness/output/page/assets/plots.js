// What every chart shares: its look, its tooltips, its legend, and its turn to be drawn. BokehJS draws it.
"use strict";

Bokeh.logger.set_level("warn");

// Bokeh would read $$…$$ in a bare string as a formula.
const plainText = (text, most) =>
  new Bokeh.PlainText({ text: text.length > most ? `${text.slice(0, most - 9)}…${text.slice(-8)}` : text });
const rounded = (value) => value.toLocaleString("en", value < 10 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });

const MARKERS = {
  circle: "●", square: "■", diamond: "◆", triangle: "▲", inverted_triangle: "▼", plus: "✚", star: "★", hex: "⬢",
};

// An axis is { range, title, ticks, labels, format, whole, grid }, each of which may be left out.
function styleAxis(axis, grid, { title, ticks, labels, format, whole, grid: lines = true }) {
  const font = getComputedStyle(document.body).fontFamily;
  axis.setv({
    axis_line_color: "#b4bdc7", major_tick_line_color: "#b4bdc7", minor_tick_line_color: null, major_tick_in: 0,
    major_label_text_font: font, major_label_text_font_size: "12.5px", major_label_text_color: "#39444f",
    axis_label_text_font: font, axis_label_text_font_size: "13px", axis_label_text_font_style: "normal",
  });
  if (title) axis.axis_label = plainText(title, 48);
  if (whole) axis.ticker = new Bokeh.AdaptiveTicker({ min_interval: 1 });
  if (ticks) axis.ticker = new Bokeh.FixedTicker({ ticks });
  if (labels) axis.major_label_overrides = new Map(ticks.map((tick, n) => [tick, plainText(labels[n], 22)]));
  if (format) axis.formatter = new Bokeh.NumeralTickFormatter({ format });
  grid.grid_line_color = lines ? "#e8ecf0" : null;
}

function newChart(id, across, up) {
  const range = (axis) => axis.range && new Bokeh.Range1d({ start: axis.range[0], end: axis.range[1] });
  const ranges = Object.entries({ x_range: range(across), y_range: range(up) }).filter(([, given]) => given);
  const chart = Bokeh.Plotting.figure({
    tools: [], toolbar_location: null, sizing_mode: "stretch_both", outline_line_color: null, min_border_right: 14,
    ...Object.fromEntries(ranges),
  });
  chart.name = id;
  styleAxis(chart.xaxes[0], chart.xgrids[0], across);
  styleAxis(chart.yaxes[0], chart.ygrids[0], up);
  return chart;
}

// Dots that tell their `text` when pointed at. `data` has the columns x, y and text.
function addDots(chart, name, data, style) {
  const dots = chart.scatter({ x: { field: "x" }, y: { field: "y" }, source: new Bokeh.ColumnDataSource({ data }), ...style });
  dots.name = name;
  return dots;
}

// `legend` has an entry { name, colour, marker } for each series.
async function showChart(chart, legend = []) {
  const node = byId(chart.name).querySelector(".plot");
  chart.add_tools(new Bokeh.HoverTool({ tooltips: "@text", renderers: chart.renderers.filter((each) => each.name) }));
  const entry = ({ name, colour, marker }) => html("span", {}, html("i", { style: `color: ${colour}` }, MARKERS[marker]), name);
  if (legend.length > 1) node.before(html("p", { class: "series" }, ...legend.map(entry)));
  await (await Bokeh.Plotting.show(chart, node)).ready;
}

// One chart at a time, so that the page answers in between. `charts` maps a figure's id to what draws it.
let chartsDrawn = new Promise((go) => addEventListener("load", go));
function drawInTurn(charts) {
  for (const [id, draw] of Object.entries(charts)) {
    if (byId(id)) chartsDrawn = chartsDrawn.then(() => new Promise((go) => setTimeout(go))).then(() => draw(id));
  }
  chartsDrawn = chartsDrawn.then(() => void performance.mark("drawn"));
}
