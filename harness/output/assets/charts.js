// Pointing at a chart, or touching it, tells the nearest value. With the keyboard, the arrows go through them.
"use strict";

for (const plot of document.querySelectorAll(".plot")) {
  const REACH = 24; // in the picture's own units
  const picture = plot.querySelector("svg"), values = dataOf(plot.parentElement.id); // each is [x, y, text]
  const ring = svg("circle", { r: 6, class: "ring" }), tip = html("output", { class: "tip" });
  let current = 0;

  function show(near) {
    ring.remove();
    tip.remove();
    if (!near.length) return;
    const [x, y] = near[0], { width, height } = picture.viewBox.baseVal;
    picture.append(filled(ring, { cx: x, cy: y }, []));
    tip.textContent = [...new Set(near.map(([, , text]) => text))].join("\n");
    tip.style.cssText = `left: ${100 * x / width}%; top: ${100 * y / height}%; translate: ${-100 * x / width}% calc(-100% - 10px)`;
    plot.append(tip);
  }

  plot.onpointermove = plot.onpointerdown = ({ clientX, clientY }) => {
    const at = new DOMPoint(clientX, clientY).matrixTransform(picture.getScreenCTM().inverse());
    const distances = values.map(([x, y]) => Math.hypot(x - at.x, y - at.y));
    const least = distances.reduce((a, b) => Math.min(a, b), REACH);
    show(values.filter((_, n) => distances[n] === least));
  };
  plot.onpointerleave = ({ pointerType }) => pointerType === "touch" || show([]);
  plot.onblur = () => show([]);
  plot.onkeydown = ({ key }) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
    if (!step || !values.length) return;
    current = tip.isConnected ? (current + step + values.length) % values.length : current;
    show([values[current]]);
  };
}
