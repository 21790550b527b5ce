// Turns a filter into a test of a row, or says what is wrong with it. A misspelt name or value is never just "no match".
"use strict";

const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// A sentence that offers the known word with the most pairs of letters in common, or else a few of all.
function suggestion(word, known) {
  const pairs = (text) => new Set([...` ${folded(text)}`].map((_, at, all) => all[at] + (all[at + 1] ?? " ")));
  const own = pairs(word);
  const likeness = (other) => (2 * [...other].filter((pair) => own.has(pair)).length) / (own.size + other.size);
  const [[best, nearest] = []] = known.map((text) => [likeness(pairs(text)), text]).sort(([a], [b]) => b - a);
  if (best >= 0.5) return `Did you mean '${nearest}'?`;
  return `Choose from: ${known.slice(0, 12).join(", ")}${known.length > 12 ? ", …" : "."}`;
}

// Returns `holds(row)`, and the words that it looks for as text. Throws a FilterError.
function compileFilter(typed, columns) {
  const ORDER = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
  const sought = [], names = columns.map((column) => column.name);
  const refuse = (message) => { throw new FilterError(message); };
  const hasText = (column) => Boolean(column.meanings?.some((meaning) => typeof meaning === "string"));
  const textsOf = (column) => [...new Set([...(column?.labels ?? []), ...(column?.meanings ?? []).filter((m) => typeof m === "string")])];

  function columnNamed(name) {
    const alike = columns.filter((column) => folded(column.name) === folded(name));
    return alike.find((column) => column.name === name) ?? (alike.length === 1 ? alike[0] : undefined);
  }

  const columnOf = ({ name }) => columnNamed(name) ?? refuse(`There is no column '${name}'. ${suggestion(name, names)}`);

  // What a value stands for beside a column: a label is the value that it names.
  function meant(value, column) {
    if (typeof value !== "string" && !hasText(column)) return value;
    const { meanings = [], labels = [] } = column, text = String(value);
    const places = [
      meanings.indexOf(value), labels.indexOf(text),
      ...[meanings, labels].map((own) => own.findIndex((other) => folded(String(other)) === folded(text))),
    ];
    const place = places.find((found) => found >= 0);
    if (place !== undefined) return meanings[place];
    if (!column.labels && !Number.isNaN(asNumber(text))) return asNumber(text);
    return refuse(`${column.name} is never '${text}'. ${column.labels ? suggestion(text, labels) : "It is a number."}`);
  }

  // A word that is no column, beside a column of texts, was meant as one of those.
  function beside(node, subject) {
    const column = subject?.kind === "name" && columnNamed(subject.name);
    if (!column) return node;
    const isWord = node.kind === "name" && !node.isQuoted && column.labels && !columnNamed(node.name);
    if (!isWord && !("value" in node)) return node;
    const value = meant(isWord ? node.name : node.value, column);
    return { kind: typeof value === "string" ? "text" : "number", value };
  }

  function isText(node) {
    if (node.kind === "choice") return node.parts.slice(1).some(isText);
    return node.kind === "text" || (node.kind === "name" && hasText(columnOf(node)));
  }

  const number = (node) => (isText(node) ? refuse("That computes with text. Compare text with ==, != or in.") : value(node));

  function truth(node) {
    const of = number(node);
    return (row) => Math.abs(of(row)) > 0;
  }

  function compared(sign, first, second) {
    const right = beside(second, first), left = beside(first, right);
    const [a, b] = [left, right].map(sign in ORDER ? number : value), order = ORDER[sign];
    return order ? (row) => order(a(row), b(row)) : (row) => (a(row) === b(row)) === (sign === "==");
  }

  function among({ parts: [left, listed], isNegated }) {
    const itemsOf = (node) => (node.kind === "list" ? node.parts : [node]);
    const subjects = itemsOf(left), readers = subjects.map(value);
    const rows = itemsOf(listed).map((row) => itemsOf(row).map((cell, place) => beside(cell, subjects[place])));
    if (rows.some((row) => row.length !== subjects.length || !row.every((cell) => "value" in cell)))
      refuse("After 'in', list plain values: side in ['left', 'right'], or (a, b) in [(1, 2)].");
    const key = (values) => (values.length === 1 ? values[0] : JSON.stringify(values));
    const table = new Set(rows.map((row) => key(row.map((cell) => cell.value))));
    return (row) => table.has(key(readers.map((read) => read(row)))) !== isNegated;
  }

  function called({ name, parts }) {
    const [apply, least, most] = FUNCTIONS.get(name) ?? refuse(`There is no function '${name}'. ${suggestion(name, [...FUNCTIONS.keys()])}`);
    if (parts.length < least || parts.length > most) refuse(`Give ${name} ${least}${most > least ? " or more" : ""} number(s).`);
    const readers = parts.map(number);
    return (row) => apply(...readers.map((read) => read(row)));
  }

  function logical({ kind, parts }, operand) {
    const tests = parts.map(operand);
    if (kind === "not") return (row) => !tests[0](row);
    return kind === "and" ? (row) => tests.every((holds) => holds(row)) : (row) => tests.some((holds) => holds(row));
  }

  // Yes and no are 1 and 0.
  function value(node) {
    const counting = (holds) => (row) => Number(holds(row));
    switch (node.kind) {
      case "number": case "text":
        return () => node.value;
      case "name": {
        const { values, meanings } = columnOf(node);
        return meanings ? (row) => meanings[values[row]] ?? NaN : (row) => values[row];
      }
      case "arithmetic": {
        const [a, b] = node.parts.map(number), apply = ARITHMETIC[node.sign];
        return (row) => apply(a(row), b(row));
      }
      case "comparison": {
        const tests = node.signs.map((sign, place) => compared(sign, node.parts[place], node.parts[place + 1]));
        return counting((row) => tests.every((holds) => holds(row)));
      }
      case "choice": {
        const test = truth(node.parts[0]), [then, otherwise] = node.parts.slice(1).map(value);
        return (row) => (test(row) ? then(row) : otherwise(row));
      }
      case "and": case "or": case "not":
        return counting(logical(node, truth));
      case "among":
        return counting(among(node));
      case "call":
        return called(node);
      default:
        return refuse("A list belongs after 'in'. Write numbers with a decimal point, not a comma.");
    }
  }

  // A word alone is looked for in every column of texts, and as a test's number.
  function search(word) {
    const small = word.toLowerCase(), numbers = columnNamed("test").values, test = asNumber(word);
    const found = columns.filter((column) => column.labels)
      .map(({ labels, values }) => [labels.map((label) => label.toLowerCase().includes(small)), values])
      .filter(([marks]) => marks.includes(true));
    if (!found.length && Number.isNaN(test))
      refuse(`No test has the text '${word}', and no column that name. ${suggestion(word, [...names, ...columns.flatMap(textsOf)])}`);
    sought.push(word);
    return (row) => numbers[row] === test || found.some(([marks, values]) => marks[values[row]]);
  }

  function condition(node) {
    if (["and", "or", "not"].includes(node.kind)) return logical(node, condition);
    if (node.kind === "text" || node.text) return search(node.text ?? node.value);
    if (node.kind === "name" && !node.isQuoted && !columnNamed(node.name)) return search(node.name);
    const isFlag = (own) => own === 0 || own === 1 || Number.isNaN(own);
    const isYesOrNo = node.kind === "name" ? (columnOf(node).meanings ?? columnOf(node).values).every(isFlag)
      : node.kind === "number" ? isFlag(node.value) : !["arithmetic", "call"].includes(node.kind);
    if (isYesOrNo) return truth(node);
    value(node);
    return refuse(`${node.kind === "name" ? node.name : "That"} is a value, not a condition. Compare it with something, or put text to look for in quotes.`);
  }

  // "anywhere" is the rule of a mode that has no region.
  if (["", "anywhere"].includes(typed.trim())) return { holds: () => true, sought };
  try {
    const tree = parseExpression(typed, { labelsOf: (name) => textsOf(columnNamed(name)), isColumn: columnNamed });
    return { holds: condition(tree), sought };
  } catch (error) {
    throw error instanceof RangeError ? new FilterError("The filter is nested too deeply.") : error;
  }
}
