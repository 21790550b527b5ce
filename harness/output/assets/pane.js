// One run in the viewer: its title, its film if it has one, and its values.
"use strict";

// Every variable that matters is named, and comes first.
function differenceText(changed, causes) {
  const matters = causes.flatMap((cause) => changed.filter(([name]) => name === cause));
  const named = [...new Set([...matters, ...changed])].slice(0, Math.max(matters.length, 3));
  const more = changed.length > named.length ? ` and ${changed.length - named.length} more` : "";
  return `Differs in ${named.map(([name, text]) => `${name} = ${text}`).join(", ")}${more}`;
}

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
  const summary = changed.length ? differenceText(changed, style.causes) : "Scenario and measures";

  const node = html("div", { class: "pane", "data-key": clip.key },
    html("h3", {}, clip.title, statusMark(clip.status), html("span", { class: "quiet" }, clip.film?.conditions ?? "")),
    ...parts.map((part) => part.node),
    Boolean(clip.note) && html("p", { class: "caution" }, clip.note),
    html("details", clip.film && (other ?? clip).film ? {} : { open: "" }, html("summary", {}, summary),
      Boolean(clip.command) && shellLine(clip.command),
      html("div", { class: "values" }, list(clip.variables), list(clip.measures)),
      Boolean(clip.footnote) && html("p", { class: "quiet" }, clip.footnote)));
  return { node, show: (time, whole) => parts.forEach((part) => part.show(time, whole)) };
}
