// One run in the viewer: its title, its film if it has one, and its values.
"use strict";

function makePane(clip, other, end, style, seek) {
  const films = [clip, other].flatMap((each) => each?.film ?? []);
  const parts = clip.film ? [makeStage(clip.film, clip.title, style), makeStrips(clip.film, films, end, seek)] : [];
  const others = new Map(other?.variables ?? clip.variables);
  const changed = clip.variables.filter(([name, text]) => others.has(name) && others.get(name) !== text);
  const list = (pairs) =>
    html("dl", {}, ...pairs.flatMap((pair) => {
      const marks = changed.includes(pair) ? { class: "changed" } : {};
      return [html("dt", marks, pair[0]), html("dd", marks, pair[1])];
    }));
  const differences = changed.map(([name, text]) => `${name} = ${text}`);
  const summary = differences.length ? `Differs in ${differences.slice(0, 3).join(", ")}${differences.length > 3 ? " and more" : ""}`
    : "Scenario and measures";

  const node = html("div", { class: "pane", "data-key": clip.key },
    html("h3", {}, clip.title, statusMark(clip.status), html("span", { class: "quiet" }, clip.film?.conditions ?? "")),
    ...parts.map((part) => part.node),
    Boolean(clip.note) && html("p", { class: "caution" }, clip.note),
    html("details", clip.film ? {} : { open: "" }, html("summary", {}, summary),
      Boolean(clip.command) && shellLine(clip.command),
      html("div", { class: "values" }, list(clip.variables), list(clip.measures))));
  return { node, show: (time, whole) => parts.forEach((part) => part.show(time, whole)) };
}
