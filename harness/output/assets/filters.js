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

const QUOTED = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/.source;
const NAME = /`(?:[^`]|``)+`|[^\s<>=!]+/.source;
// The clauses of a printed rule: `1 <= name <= 5`, `name in ['a', 'b']`, and `name == 'a'` or another sign.
const CLAUSE = new RegExp(
  `(?<!\\S)(?:and\\s+)?(?:([-\\d.]\\S*) <= )?(${NAME}) (?:in \\[((?:${QUOTED}|[^\\]])*)\\]|(==|<=|>=) (${QUOTED}|\\S+))`, "g");

const unquoted = (text) => (/^(['"]).*\1$/s.test(text) ? text.slice(1, -1).replace(/\\(.)/g, "$1") : text);
const columnNamed = (columns, name) => columns.find((each) => each.name.toLowerCase() === name);

function comparison(column, sign, wanted) {
  const number = asNumber(wanted);
  if (sign in COMPARISONS) return (row) => COMPARISONS[sign](cellNumber(column, row), number);
  const equals = (row) => cellNumber(column, row) === number
    || [cellText(column, row), column.unlabelled?.[column.values[row]]].some((text) => text?.toLowerCase() === wanted);
  return (row) => equals(row) === (sign !== "!=");
}

// Every term must hold: a rule's clause, `name<5`, `name=value`, `name!=value`, or text to find anywhere.
// Quotes keep spaces in.
function parseFilter(query, columns) {
  const clauses = [];
  const rest = query.toLowerCase().replace(CLAUSE, (whole, least, name, list, sign, wanted) => {
    const column = columnNamed(columns, name.replace(/^`(.*)`$/s, "$1").replaceAll("``", "`"));
    if (!column) return whole;
    const values = list?.match(new RegExp(`${QUOTED}|[^\\s,]+`, "g")) ?? [wanted ?? ""];
    const options = values.map((value) => comparison(column, sign ?? "==", unquoted(value)));
    clauses.push((row) => options.some((holds) => holds(row)));
    if (least) clauses.push(comparison(column, ">=", least));
    return "";
  });
  const joined = rest.replace(/\s+(<=|>=|!=|[<>=])\s+/g, "$1").replace(/\s*(<=|>=|!=|[<>=])\s*(?=[-\d.])/g, "$1");
  const terms = (joined.match(/(?:"[^"]*"|\S)+/g) ?? []).filter((term) => term !== "and");
  return clauses.concat(terms.map((term) => {
    const text = term.replace(/"([^"]*)"/g, "$1");
    const [, name, sign, wanted] = text.match(/^(.+?)(<=|>=|!=|[<>=])(.*)$/) ?? [];
    const column = columnNamed(columns, name);
    if (!column) return (row) => columns.some((each) => cellText(each, row).toLowerCase().includes(text));
    return wanted === "" ? () => true : comparison(column, sign, wanted); // it is still being typed
  }));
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
