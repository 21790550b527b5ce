// The table of tests: sorting, filtering, pages, and the way from a test's number to the viewer.
"use strict";

const testTable = (() => {
  const PAGE = 20;
  const { columns, variables, replay } = dataOf("tests");
  const named = new Map(columns.map((column) => [column.name, column]));
  const numbers = named.get("test"), everyRow = [...numbers.values.keys()];
  const table = byId("tests-table"), search = byId("filter-text"), chip = byId("filter-region");
  const menus = ["status", "generator"].map((name) => [named.get(name), byId(`filter-${name}`)]);
  const urgency = (row) => ["violation", "error", "invalid", "pass"].indexOf(cellText(named.get("status"), row));
  let ordered = [...everyRow].sort((a, b) => urgency(a) - urgency(b)), rows = ordered, start = 0, region = [];

  const markPlayable = (button) => button.classList.toggle("playable", viewer.canPlay(button.dataset.test));
  const alignment = (column) => (column.labels ? {} : { class: "number" });

  function cell(column, row) {
    const text = cellText(column, row);
    if (column !== numbers) return html("td", alignment(column), column.name === "status" ? statusMark(text) : text);
    const button = html("button", { type: "button", class: "test", "data-test": text, "data-row": row }, text);
    markPlayable(button);
    return html("td", {}, button);
  }

  function turnTo(first) {
    start = first;
    const shown = rows.slice(start, start + PAGE), count = (number) => number.toLocaleString("en");
    table.tBodies[0].replaceChildren(...shown.map((row) => html("tr", {}, ...columns.map((column) => cell(column, row)))));
    byId("tests-count").textContent = rows.length
      ? `${count(start + 1)} to ${count(start + shown.length)} of ${count(rows.length)}` : "No test matches.";
    byId("tests-previous").disabled = start === 0;
    byId("tests-next").disabled = start + PAGE >= rows.length;
  }

  function filter() {
    const chosen = menus.filter(([, menu]) => menu.value !== "");
    const conditions = [
      ...chosen.map(([column, menu]) => (row) => column.values[row] === Number(menu.value)),
      ...region, ...parseFilter(search.value, columns),
    ];
    rows = ordered.filter((row) => conditions.every((holds) => holds(row)));
    chip.hidden = !region.length;
    turnTo(0);
  }

  function heading(column) {
    const button = html("button", { type: "button" }, column.name);
    const title = html("th", { scope: "col", ...alignment(column) }, button);
    button.onclick = () => {
      const descending = title.getAttribute("aria-sort") === "ascending";
      table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
      title.setAttribute("aria-sort", descending ? "descending" : "ascending");
      ordered = [...everyRow].sort(rowOrder(column, descending ? -1 : 1));
      filter();
    };
    return title;
  }

  function describe(key, row) {
    const pairs = (chosen) => chosen.map((column) => [column.name, cellText(column, row)]).filter(([, text]) => text);
    const rest = columns.filter(({ name }) => !variables.includes(name) && !["test", "status", "error"].includes(name));
    const error = named.has("error") ? cellText(named.get("error"), row) : "";
    return {
      key, title: `Test ${cellText(numbers, row)}`, status: cellText(named.get("status"), row), film: null,
      variables: pairs(variables.map((name) => named.get(name))), measures: pairs(rest),
      note: error || (replay ? "This page holds no replay of it. The command below runs it again." : ""),
      command: replay && `${replay} ${key}`,
    };
  }

  // `bins` holds a variable's name and a bin of the map, for each of its axes.
  function showRegion(bins) {
    region = bins.map(([name, bin]) => inBin(named.get(name), bin));
    chip.textContent = `${bins.map(([name, bin]) => `${name}: ${bin.text}`).join(", ")} ✕`;
    search.value = "";
    menus.forEach(([, menu]) => (menu.value = ""));
    filter();
    byId("tests").scrollIntoView();
  }

  table.tHead.append(html("tr", {}, ...columns.map(heading)));
  for (const [column, menu] of menus) {
    menu.append(option("", "all"), ...(column?.labels ?? []).map((label, code) => option(code, label)));
    menu.parentElement.hidden = !column;
    menu.onchange = filter;
  }
  search.oninput = filter;
  chip.onclick = () => {
    region = [];
    filter();
    search.focus();
  };
  byId("tests-previous").onclick = () => turnTo(start - PAGE);
  byId("tests-next").onclick = () => turnTo(start + PAGE);
  document.querySelectorAll("[data-test]").forEach(markPlayable);
  document.addEventListener("click", ({ target }) => {
    const { test, row } = target.dataset;
    if (test === undefined) return;
    // A table of runs may give several tests one number.
    const place = Number(row ?? everyRow.find((each) => cellText(numbers, each) === test));
    const key = replay ? test : `row ${place}`;
    if (!viewer.has(key)) viewer.offer(describe(key, place));
    viewer.choose(key);
    for (const part of document.querySelectorAll("[data-of-test]")) part.hidden = part.dataset.ofTest !== key;
    byId("viewer").scrollIntoView();
    if (viewer.canPlay(key)) viewer.start();
  });
  turnTo(0);
  performance.mark("usable");
  return { showRegion };
})();
