// The columns of the table of tests. One holds numbers, or positions in its labels; an empty cell is NaN.
"use strict";

const plainValue = (value) => (typeof value === "string" ? value : Number(value ?? NaN));

function unpacked({ packed, values, ...column }) {
  if (column.labels) column.meanings = (column.meanings ?? column.labels).map(plainValue);
  if (values) return { ...column, values: new Float64Array(values.map((value) => value ?? NaN)) };
  const text = atob(packed), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return { ...column, values: new Float64Array(bytes.buffer) };
}

function cellText(column, row) {
  const value = column.values[row];
  if (Number.isNaN(value)) return column.texts?.[row] ?? "";
  if (column.labels) return column.labels[value];
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(6))).replace("Infinity", "inf");
}

const asNumber = (text) => (text.trim() === "" ? NaN : Number(text));

// Empty cells come last in either direction.
function rowOrder(column, direction) {
  let keys = column.values;
  if (column.labels) {
    const numeric = column.labels.every((label) => !Number.isNaN(asNumber(label)));
    const sorted = [...column.labels].sort(numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare);
    const ranks = new Map(sorted.map((label, rank) => [label, rank]));
    keys = keys.map((value) => ranks.get(column.labels[value]) ?? NaN);
  }
  return (a, b) => Number.isNaN(keys[a]) - Number.isNaN(keys[b]) || direction * (keys[a] - keys[b]) || a - b;
}
