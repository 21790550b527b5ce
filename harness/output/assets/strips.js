// The signals below the view, with a cursor that moves in step with it. Dragging on one scrubs.
"use strict";

// Films that play side by side share their axes, so `everyone` holds them all.
function makeStrips(film, everyone, end, seek) {
  const WIDTH = 1000, HEIGHT = 100, PADDING = 8;
  const across = (time) => (time / (end || 1)) * WIDTH;
  const upright = (time, kind) => svg("path", { class: kind, d: `M${across(time)} 0V${HEIGHT}` });
  const lastTime = film.time.at(-1);
  const digits = (value) => `${Number(value.toPrecision(4))}`;

  const strips = film.strips.map((strip) => {
    const alike = everyone.flatMap((other) => other.strips).filter((other) => other.name === strip.name);
    const known = alike.flatMap((other) => [...other.values, ...(other.perceived ?? []), ...other.levels]);
    // A signal without a unit is the user's own, and may be of any size.
    const largest = Math.max(...known.map(Math.abs), 0);
    const tick = strip.unit || !largest || largest >= 1 ? 1 : 10 ** Math.floor(Math.log10(largest));
    const low = Math.floor(Math.min(0, ...known) / tick) * tick, high = Math.ceil(Math.max(tick, ...known) / tick) * tick;
    const up = (value) => HEIGHT - PADDING - ((value - low) / (high - low)) * (HEIGHT - 2 * PADDING);
    const line = (values, kind) => {
      const step = (value, n) =>
        value === null ? "" : `${(values[n - 1] ?? null) === null ? "M" : "L"}${across(film.time[n])} ${up(value)}`;
      return svg("path", { class: kind, d: values.map(step).join("") });
    };
    const cursor = upright(0, "cursor"), reading = html("output", { "aria-live": "off" }), seen = html("span", { class: "seen" });
    const plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
      svg("path", { class: "zero", d: `M0 ${up(0)}H${WIDTH}` }),
      ...strip.levels.map((level) => svg("path", { class: "level", d: `M0 ${up(level)}H${WIDTH}` })),
      lastTime < end && svg("path", { class: "after", d: `M${across(lastTime)} 0H${WIDTH}V${HEIGHT}H${across(lastTime)}Z` }),
      ...film.moments.map((moment) => upright(moment.time_s, momentKind(moment))),
      strip.perceived && line(strip.perceived, "perceived"), line(strip.values, "actual"), cursor);
    plot.onpointerdown = plot.onpointermove = (event) => {
      const { left, width } = plot.getBoundingClientRect();
      if (event.buttons) seek(((event.clientX - left) / width) * end);
    };
    const node = html("div", { class: "strip", "data-name": strip.name },
      html("div", {}, html("span", {}, strip.name), reading, seen), plot,
      html("span", { class: "limits" }, html("span", {}, digits(high)), html("span", {}, digits(low))));

    function show(time, place) {
      const value = valueAt(strip.values, strip.unit ? place : { ...place, share: 0 }), perceived = strip.perceived && valueAt(strip.perceived, place);
      reading.textContent = value === null ? "–" : strip.unit ? `${value.toFixed(1)} ${strip.unit}` : digits(value);
      if (strip.perceived) seen.textContent = perceived === null ? "not seen" : `seen ${perceived.toFixed(1)}`;
      if (time > lastTime + EPSILON_S) [reading.textContent, seen.textContent] = ["ended", ""];
      cursor.setAttribute("transform", `translate(${across(time)} 0)`);
    }
    return { node, show };
  });

  const dashed = film.strips.some((strip) => strip.perceived) && html("span", {}, "dashed: as seen");
  const axis = html("div", {}, html("span", {}, "0 s"), dashed, html("span", {}, `${end.toFixed(1)} s`));
  const events = [...film.moments, { time_s: lastTime, text: "End" }].map((moment) => {
    const button = html("button", { type: "button", class: momentKind(moment) }, momentText(moment));
    button.onclick = () => seek(moment.time_s);
    return button;
  });
  return {
    node: html("div", {}, ...strips.map((strip) => strip.node), html("div", { class: "strip axis" }, axis),
      html("div", { class: "events", role: "group", "aria-label": "Events" }, ...events)),
    show: (time) => strips.forEach((strip) => strip.show(time, placeInTime(film.time, time))),
  };
}
