// The player: which runs are shown, and the one clock that they share.
"use strict";

const viewer = (() => {
  const data = dataOf("viewer"), root = byId("viewer");
  for (const shape of data.clips.flatMap((clip) => clip.film?.scenery ?? []))
    shape.polygons = shape.polygons.map((number) => data.polygons[number]);
  const clips = new Map(data.clips.map((clip) => [clip.key, clip]));
  const partners = new Map(Object.entries(data.partners));
  const [first, second, play, slider, clock, jump, speed, whole] =
    ["first", "second", "play", "time", "clock", "jump", "speed", "whole"].map((name) => byId(`viewer-${name}`));
  let panes = [], time = 0, end = 0, violation, frameRequest = null, atPoster = false;

  function show(wanted) {
    time = Math.min(Math.max(wanted, 0), end);
    slider.value = time;
    clock.textContent = `${time.toFixed(1)} s`;
    panes.forEach((pane) => pane.show(time, whole.checked));
  }

  function pause() {
    cancelAnimationFrame(frameRequest);
    frameRequest = null;
    play.textContent = "Play";
  }

  function seek(wanted) {
    pause();
    atPoster = false;
    show(wanted);
  }

  function start() {
    seek(atPoster || time >= end ? 0 : time);
    play.textContent = "Pause";
    let last = null;
    const advance = (now) => {
      // A tab in the background gets no frames, and should go on where it was.
      show(time + Math.min((now - (last ?? now)) / 1000, 0.25) * speed.value);
      last = now;
      if (time < end) frameRequest = requestAnimationFrame(advance);
      else pause();
    };
    frameRequest = requestAnimationFrame(advance);
  }

  function arrange() {
    const shown = [first.value, second.value].flatMap((key) => clips.get(key) ?? []);
    const films = shown.flatMap((clip) => clip.film ?? []);
    end = Math.max(0, ...films.map((film) => film.time.at(-1)));
    violation = films.flatMap((film) => film.moments).find((moment) => moment.violation);
    panes = shown.map((clip, n) => makePane(clip, shown[1 - n], end, data, seek));
    root.querySelector(".panes").replaceChildren(...panes.map((pane) => pane.node));
    root.querySelector(".choosers").hidden = clips.size < 2;
    const sprites = films.flatMap((film) => film.sprites);
    const has = {
      film: films.length, view: sprites.length, ticks: films.some((film) => film.ticks),
      perceived: sprites.some((sprite) => sprite.shapes.some((shape) => shape.paint === "perceived")),
      goal: films.some((film) => film.scenery.some((shape) => shape.paint === "goal")),
    };
    for (const part of root.querySelectorAll("[data-needs]")) part.hidden = !has[part.dataset.needs];
    root.hidden = false;
    slider.max = end;
    jump.disabled = !violation;
    seek(violation?.time_s ?? 0);
    atPoster = true;
  }

  function choose(key, beside = partners.get(key)) {
    first.value = key;
    second.value = clips.has(beside) ? beside : "";
    arrange();
  }

  function offer(clip) {
    clips.set(clip.key, clip);
    for (const menu of [first, second]) menu.append(option(clip.key, `${clip.title}: ${clip.status}`));
  }

  second.append(option("", "Nothing"));
  data.clips.forEach(offer);
  for (const swatch of root.querySelectorAll("[data-paint]")) swatch.style.background = data.paint[swatch.dataset.paint];
  first.onchange = () => choose(first.value);
  second.onchange = arrange;
  play.onclick = () => (frameRequest === null ? start() : pause());
  slider.oninput = () => seek(slider.valueAsNumber);
  jump.onclick = () => seek(violation.time_s);
  whole.onchange = () => show(time);
  if (clips.size) choose(data.clips[0].key);
  return {
    offer, choose, start, pause,
    has: (key) => clips.has(key),
    canPlay: (key) => Boolean(clips.get(key)?.film),
    partnerOf: (key) => partners.get(key),
    shown: () => [first.value, second.value],
  };
})();
