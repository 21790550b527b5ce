// The test that the address names, in the viewer. One that the page holds no film of shows its row's values.
"use strict";

(() => {
  const { columns, numbers, statuses, replay } = listing;
  const withRole = (role) => columns.find((column) => column.role === role);
  const isOld = (column) => column.role?.startsWith("old_");
  const [oldStatus, errors] = ["old_status", "error"].map(withRole), missing = byId("replay-missing");
  const atFirst = listing.first ?? viewer.shown()[0];
  const pairs = (chosen, row) => chosen.map((column) => [column.name, cellText(column, row)]).filter(([, text]) => text);
  const variables = columns.filter((column) => column.role === "variable");
  let painted = null;

  function described(key, row) {
    const rest = columns.filter((column) => ![numbers, statuses, errors, ...variables].includes(column) && !isOld(column));
    return {
      key, title: `Test ${cellText(numbers, row)}`, status: cellText(statuses, row), film: null,
      variables: pairs(variables, row), measures: pairs(rest, row), command: replay && `${replay} ${key}`,
      note: (errors && cellText(errors, row)) || (replay && "This page holds no replay of it. The command below runs it again."),
    };
  }

  function describedBefore(key, row) {
    const measures = columns.filter((column) => isOld(column) && column !== oldStatus);
    return {
      key, title: `Test ${cellText(numbers, row)} on the old version`, status: cellText(oldStatus, row), film: null,
      variables: pairs(variables, row), command: "", note: "This page holds no replay of the old run.",
      measures: pairs(measures.map((column) => ({ ...column, name: column.role.slice("old_".length) })), row),
    };
  }

  // Gives the viewer what it lacks of a test, and returns its key with that of its partner; nothing for an unknown test.
  function offered(test, given) {
    const row = numbers.values.findIndex((_, each) => cellText(numbers, each) === test && (!given || listing.rows?.[each] === Number(given)));
    if (row < 0) return viewer.has(test) ? [test, viewer.partnerOf(test)] : [];
    const key = replay ? test : `row ${row}`, before = `${key} before`;
    if (!viewer.has(key)) viewer.offer(described(key, row));
    if (!oldStatus || !cellText(oldStatus, row)) return [key, viewer.partnerOf(key)];
    if (!viewer.has(before)) viewer.offer(describedBefore(before, row));
    return [key, before];
  }

  address.watch((view) => {
    const test = view.test || atFirst, wanted = JSON.stringify([test, view.row || "", view.beside || ""]);
    if (view.at !== "replay") viewer.pause();
    if (wanted === painted) return;
    painted = wanted;
    const [key, partner] = test ? offered(test, view.row) : [];
    missing.hidden = Boolean(key) || !test;
    missing.textContent = `This page does not hold test ${test}.${replay && ` To see it, run: ${replay} ${test}`}`;
    for (const part of document.querySelectorAll("[data-of-test]")) part.hidden = part.dataset.ofTest !== key;
    if (key) viewer.choose(key, view.beside ? offered(view.beside)[0] ?? "" : partner);
    else byId("viewer").hidden = true;
  });

  address.onArrival("replay", (isNew) => {
    if (byId("viewer").hidden) return null;
    if (!viewer.shown().some(viewer.canPlay)) return byId("viewer").querySelector(".pane summary");
    if (isNew && !matchMedia("(prefers-reduced-motion: reduce)").matches) viewer.start();
    return byId("viewer-play");
  });

  byId("viewer-first").addEventListener("change", () => address.amend({ at: "replay", test: viewer.shown()[0], row: "", beside: "" }));
  byId("viewer-second").addEventListener("change", () => {
    const [test, beside] = viewer.shown();
    address.amend({ at: "replay", test, row: "", beside: beside || "nothing" });
  });
})();
