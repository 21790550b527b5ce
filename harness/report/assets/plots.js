// What every chart shares: its look, its downloads, and its turn to be drawn.
"use strict";

// Plotly reads tags, entities and %{placeholders} in any text that it is given.
const plainText = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const shortText = (text, most = 22) => plainText(text.length > most ? `${text.slice(0, most - 9)}…${text.slice(-8)}` : text);
const faded = (colour, opacity) => `rgba(${[1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16))}, ${opacity})`;

// An axis of names. They stand at 0, 1, 2, so that two names that look alike stay two.
const namedAxis = (names) => ({
  tickvals: names.map((_, place) => place), ticktext: names.map((name) => shortText(name)), showgrid: false,
});

function downloads(figure, plot) {
  const button = (format) => {
    const node = html("button", { type: "button", "aria-label": `Save as ${format}` }, format.toUpperCase());
    node.onclick = () =>
      Plotly.downloadImage(plot, { format, filename: figure.id, width: 720, height: 420, scale: format === "png" ? 3 : 1 });
    return node;
  };
  return html("div", { class: "downloads" }, button("svg"), button("png"));
}

function plot(id, traces, { xaxis, yaxis, ...layout }) {
  const figure = byId(id), node = figure.querySelector(".plot");
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: "#e8ecf0", linecolor: "#b4bdc7" };
  const titled = ({ title, ...rest }) => ({ ...axis, title: { text: title && shortText(title, 48), standoff: 8, font: { size: 13 } }, ...rest });
  if (!figure.querySelector(".downloads")) figure.append(downloads(figure, node));
  return Plotly.react(node, traces, {
    font: { family: getComputedStyle(figure).fontFamily, size: 12.5, color: "#39444f" },
    margin: { l: 8, r: 14, t: 8, b: 8 }, dragmode: false, showlegend: false, hovermode: "closest",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: titled(xaxis ?? {}), yaxis: titled(yaxis ?? {}), ...layout,
  }, { displayModeBar: false, responsive: true });
}

// One chart at a time, so that the page answers in between. `charts` maps a figure's id to what draws it.
let chartsDrawn = Promise.resolve();
function drawInTurn(charts) {
  for (const [id, draw] of Object.entries(charts)) {
    if (byId(id)) chartsDrawn = chartsDrawn.then(() => new Promise(setTimeout)).then(() => draw(id));
  }
}
