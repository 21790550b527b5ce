// The view from above. A film holds every shape, pose and camera position; this only paints them.
"use strict";

const EPSILON_S = 1e-3; // a film's times are rounded to this
const momentText = (moment) => `${moment.time_s.toFixed(1)} s · ${moment.text}`;
const momentKind = (moment) => (moment.violation ? "violation" : moment.is_mishap ? "mishap" : "event");

// The frame at or before a time, and how far the time lies towards the next one.
function placeInTime(times, time) {
  let frame = times.findLastIndex((at) => at <= time + 1e-6);
  frame = Math.max(frame, 0);
  const step = times[frame + 1] - times[frame];
  return { frame, share: step > 0 ? Math.max(time - times[frame], 0) / step : 0 };
}

function valueAt(series, { frame, share }) {
  const now = series[frame], next = series[frame + 1] ?? now;
  return now === null ? null : now + (next - now) * share;
}

function makeStage(film, title, { paint, aspect }) {
  const degrees = (radians) => (radians * 180) / Math.PI;
  const paths = (shapes) =>
    shapes.map((shape) =>
      svg("path", { fill: paint[shape.paint], d: shape.polygons.map((corners) => `M${corners.join(" ")}Z`).join("") }));
  const sprites = film.sprites.map((sprite) =>
    svg("g", { "data-name": sprite.name }, svg("title", {}, sprite.name), ...paths(sprite.shapes)));
  const world = svg("g", {}, ...paths(film.scenery), ...sprites);
  const picture = svg("svg", {
    viewBox: `${-aspect / 2} -0.5 ${aspect} 1`, role: "img", "aria-label": `${title}, seen from above`,
    style: `background: ${paint.ground}`,
  }, world);
  const moment = html("span", { class: "moment" }), lastTime = film.time.at(-1);
  const ending = html("span", { class: "ending" }, `The run ended at ${lastTime.toFixed(1)} s`);

  function wholeRoute() {
    const [xs, ys, spans] = film.camera;
    const cos = Math.cos(film.turn), sin = Math.sin(film.turn);
    const extent = (values) => [Math.min(...values), Math.max(...values)];
    const [left, right] = extent(xs.map((x, n) => x * cos + ys[n] * sin));
    const [bottom, top] = extent(xs.map((x, n) => ys[n] * cos - x * sin));
    const along = (left + right) / 2, across = (bottom + top) / 2;
    const span = Math.max(right - left, (top - bottom) * aspect) + Math.max(spans[0], spans.at(-1));
    return [along * cos - across * sin, along * sin + across * cos, span];
  }

  function show(time, whole) {
    const place = placeInTime(film.time, time);
    const told = film.moments.findLast((each) => each.time_s <= time + EPSILON_S);
    moment.textContent = told ? momentText(told) : "";
    moment.className = `moment ${told ? momentKind(told) : ""}`;
    ending.hidden = time < lastTime - EPSILON_S;
    node.classList.toggle("over", time > lastTime + EPSILON_S);
    if (!sprites.length) return;
    const [x, y, span] = whole ? wholeRoute() : film.camera.map((series) => valueAt(series, place));
    const scale = aspect / span;
    world.setAttribute("transform", `scale(${scale} ${-scale}) rotate(${-degrees(film.turn)}) translate(${-x} ${-y})`);
    film.sprites.forEach((sprite, n) => {
      const pose = [sprite.x, sprite.y, sprite.heading].map((series) => valueAt(series, place));
      const hidden = pose.includes(null);
      sprites[n].setAttribute("display", hidden ? "none" : "inline");
      if (!hidden) sprites[n].setAttribute("transform", `translate(${pose[0]} ${pose[1]}) rotate(${degrees(pose[2])})`);
    });
  }

  const node = html("div", { class: sprites.length ? "stage" : "stage bare" }, sprites.length > 0 && picture, moment, ending);
  return { node, show };
}
