// The table of tests: its filter, order and page, all of which the address holds.
"use strict";

const listing = (() => {
  const { columns, constants, ...rest } = dataOf("tests");
  const shown = columns.map(unpacked), count = shown[0].values.length;
  const spread = (column) => ({ ...column, values: new Float64Array(count).fill(column.values[0]) });
  const [numbers, statuses] = shown;
  return { ...rest, columns: shown, filterable: [...shown, ...constants.map(unpacked).map(spread)], numbers, statuses };
})();

const markPlayable = (link) => link.classList.toggle("playable", viewer.canPlay(link.dataset.test));

(() => {
  const PAGE = 20;
  const { columns, numbers, statuses } = listing, everyRow = [...numbers.values.keys()];
  const named = new Map(columns.map((column) => [column.name, column]));
  const table = byId("tests-table"), field = byId("filter-text"), message = byId("filter-message");
  const [previous, next] = ["previous", "next"].map((name) => byId(`tests-${name}`));
  const menus = ["status", "generator"].filter((name) => named.has(name));
  let ordered, rows, page, isWrong;

  const alignment = (column) => (column.labels ? {} : { class: "number" });

  function cell(column, row) {
    const text = cellText(column, row);
    if (column !== numbers) return html("td", alignment(column), column === statuses ? statusMark(text) : text);
    const href = address.linkTo("replay", { test: text, row: listing.rows && String(listing.rows[row]) });
    const link = html("a", { class: "test", href, "data-test": text }, text);
    markPlayable(link);
    return html("td", {}, link);
  }

  function heading(column) {
    const button = html("button", { type: "button" }, column.name);
    const title = html("th", { scope: "col", ...alignment(column) }, button);
    button.onclick = () => {
      const down = title.getAttribute("aria-sort") === "ascending" && "1";
      address.amend({ at: "tests", sort: column.name, down, page: "" });
    };
    return title;
  }

  // The gravest status comes first, unless a column is chosen.
  function sort({ sort: name, down }) {
    const column = named.get(name), order = column ? rowOrder(column, down ? -1 : 1) : (a, b) => statuses.values[a] - statuses.values[b];
    ordered = [...everyRow].sort(order);
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    table.tHead.rows[0].cells[columns.indexOf(column)]?.setAttribute("aria-sort", down ? "descending" : "ascending");
  }

  function filter(view) {
    if (field.value !== (view.filter ?? "")) field.value = view.filter ?? "";
    const chosen = menus.flatMap((name) => {
      const { labels, values } = named.get(name), code = labels.indexOf(view[name]);
      byId(`filter-${name}`).value = labels[code] ?? "";
      return code < 0 ? [] : (row) => values[row] === code;
    });
    try {
      const { holds, sought } = compileFilter(field.value, listing.filterable);
      rows = ordered.filter((row) => chosen.every((is) => is(row)) && holds(row));
      message.textContent = sought.length ? `Looking for the text ${sought.map((word) => `“${word}”`).join(", ")}.` : "";
      isWrong = false;
    } catch (error) {
      if (!(error instanceof FilterError)) throw error;
      [rows, isWrong, message.textContent] = [[], true, error.message];
    }
    message.classList.toggle("wrong", isWrong);
    field.setAttribute("aria-invalid", isWrong);
  }

  function turn(view) {
    const last = Math.max(Math.ceil(rows.length / PAGE), 1), count = (number) => number.toLocaleString("en");
    page = Math.min(Math.max(parseInt(view.page) || 1, 1), last);
    const start = (page - 1) * PAGE, shown = rows.slice(start, start + PAGE), focused = document.activeElement;
    table.tBodies[0].replaceChildren(...shown.map((row) => html("tr", {}, ...columns.map((column) => cell(column, row)))));
    const scope = listing.sampled ? " in the sample" : "";
    byId("tests-count").textContent = isWrong ? "The filter cannot be read."
      : rows.length ? `${count(start + 1)} to ${count(start + shown.length)} of ${count(rows.length)}${scope}` : `No test${scope} matches.`;
    previous.disabled = page === 1;
    next.disabled = page === last;
    if (focused.disabled) (focused === next ? previous : next).focus();
  }

  // Each step feeds the next, so one is done again if its own choices have changed, or an earlier one's.
  const steps = [[sort, "sort", "down"], [filter, "filter", ...menus], [turn, "page"]];
  let painted = null;
  address.watch((view) => {
    const first = steps.findIndex(([, ...names]) => !painted || names.some((name) => (view[name] || "") !== (painted[name] || "")));
    painted = view;
    if (first >= 0) steps.slice(first).forEach(([step]) => step(view));
  });
  address.onArrival("tests", (isNew) => (isNew ? table.querySelector("a.test") : null));

  table.tHead.append(html("tr", {}, ...columns.map(heading)));
  byId("filter-generator").parentElement.hidden = !named.has("generator");
  for (const name of menus) {
    const menu = byId(`filter-${name}`);
    menu.append(option("", "all"), ...named.get(name).labels.map((label) => option(label, label)));
    menu.onchange = () => address.amend({ at: "tests", [name]: menu.value, page: "" });
  }
  field.oninput = () => address.amend({ at: "tests", filter: field.value, page: "" });
  previous.onclick = () => address.amend({ at: "tests", page: String(page - 1) });
  next.onclick = () => address.amend({ at: "tests", page: String(page + 1) });
  document.querySelectorAll("[data-test]").forEach(markPlayable);
})();
