// Cells of the table of tests, and conditions on its rows. A column holds numbers, or positions in its labels.
"use strict";

function cellText(column, row) {
  const value = column.values[row];
  if (value === null) return "";
  if (column.labels) return column.labels[value];
  return Math.abs(value) === Number.MAX_VALUE ? `${value < 0 ? "-" : ""}inf` : String(value);
}

const asNumber = (text) => (text.trim() === "" ? NaN : Number(text));
const cellNumber = (column, row) => (column.labels ? asNumber(cellText(column, row)) : column.values[row] ?? NaN);

const COMPARISONS = {
  "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b,
};

// Every term must hold: `name<5`, `name=value`, `name!=value`, or text to find anywhere. Quotes keep spaces in.
function parseFilter(query, columns) {
  const joined = query.replace(/\s+(<=|>=|!=|[<>=])\s+/g, "$1").replace(/\s*(<=|>=|!=|[<>=])\s*(?=[-\d.])/g, "$1");
  const terms = joined.toLowerCase().match(/(?:"[^"]*"|\S)+/g) ?? [];
  return terms.map((term) => {
    const text = term.replace(/"([^"]*)"/g, "$1");
    const [, name, sign, wanted] = text.match(/^(.+?)(<=|>=|!=|[<>=])(.*)$/) ?? [];
    const column = columns.find((each) => each.name.toLowerCase() === name);
    if (!column) return (row) => columns.some((each) => cellText(each, row).toLowerCase().includes(text));
    if (wanted === "") return () => true; // still being typed
    const number = asNumber(wanted);
    if (sign in COMPARISONS) return (row) => COMPARISONS[sign](cellNumber(column, row), number);
    const equals = (row) => cellNumber(column, row) === number || cellText(column, row).toLowerCase() === wanted;
    return (row) => equals(row) === (sign === "=");
  });
}

// The rows in one bin of the map.
function inBin(column, bin) {
  if (bin.labels) return (row) => bin.labels.includes(cellText(column, row));
  return (row) => cellNumber(column, row) >= bin.from && cellNumber(column, row) < bin.below;
}

// Empty cells come last in either direction.
function rowOrder(column, direction) {
  let keys = column.values;
  if (column.labels) {
    const numeric = column.labels.every((label) => !Number.isNaN(asNumber(label)));
    const sorted = [...column.labels].sort(numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare);
    const ranks = new Map(sorted.map((label, rank) => [label, rank]));
    keys = keys.map((value) => (value === null ? null : ranks.get(column.labels[value])));
  }
  return (a, b) => (keys[a] === null) - (keys[b] === null) || direction * (keys[a] - keys[b]) || a - b;
}
